//! Finding devices, and what they are.

use crate::entry::{TextIn, TextOut, export, give};
use crate::session::{Device, Handle, Session};
use anywarp_abi::nvml::*;
use anywarp_abi::{padded, parse_pci_address};
use anywarp_common::Out;
use std::ffi::{c_int, c_uint};

type Fabric = nvmlGpuFabricInfo_v2_t;

/// Before version 3 the structure ended here.
type OlderPci = [u8; std::mem::offset_of!(nvmlPciInfo_t, busId)];

fn pci(device: &Device) -> nvmlPciInfo_t {
    let [domain, bus, device] = device.description.pci_address;
    let text = |digits: usize| format!("{domain:0digits$X}:{bus:02X}:{device:02X}.0");
    let (busIdLegacy, busId) = (padded(&text(4)), padded(&text(8)));
    nvmlPciInfo_t { busIdLegacy, busId, domain, bus, device, ..Default::default() }
}

fn lacks(function: &std::ffi::CStr, handle: Handle) -> crate::entry::Result<()> {
    Device::get(function, handle).and(Err(Status::NOT_SUPPORTED))
}

export! {
    fn nvmlDeviceGetCount | nvmlDeviceGetCount_v2(count: Out<c_uint>) |function| {
        give(count, Session::get(function)?.count()? as c_uint)
    }

    fn nvmlDeviceGetHandleByIndex | nvmlDeviceGetHandleByIndex_v2(
        index: c_uint, handle: Out<Handle>,
    ) |function| {
        give(handle, Session::get(function)?.device(index as usize)?.handle())
    }

    fn nvmlDeviceGetHandleByUUID(text: TextIn, handle: Out<Handle>) |function| {
        let (session, uuid) = (Session::get(function)?, text.get()?);
        give(handle, session.find(|device| device.uuid().eq_ignore_ascii_case(uuid))?.handle())
    }

    fn nvmlDeviceGetHandleByPciBusId | nvmlDeviceGetHandleByPciBusId_v2(
        text: TextIn, handle: Out<Handle>,
    ) |function| {
        let session = Session::get(function)?;
        let address = parse_pci_address(text.get()?).ok_or(Status::INVALID_ARGUMENT)?;
        give(handle, session.find(|device| device.description.pci_address == address)?.handle())
    }

    fn nvmlDeviceGetIndex(handle: Handle, index: Out<c_uint>) |function| {
        give(index, Device::get(function, handle)?.index as c_uint)
    }

    fn nvmlDeviceGetName(handle: Handle, text: TextOut, room: c_uint) |function| {
        let name = Device::get(function, handle)?.description.name;
        text.set(room, &name.as_bytes()[..name.len().min(NVML_DEVICE_NAME_V2_BUFFER_SIZE as usize - 1)])
    }

    fn nvmlDeviceGetUUID(handle: Handle, text: TextOut, room: c_uint) |function| {
        text.set(room, Device::get(function, handle)?.uuid().as_bytes())
    }

    fn nvmlDeviceGetPciInfo | nvmlDeviceGetPciInfo_v2(handle: Handle, info: Out<OlderPci>) |function| {
        let newest = pci(&Device::get(function, handle)?);
        // SAFETY: the start of the structure has no padding.
        give(info, unsafe { std::mem::transmute_copy(&newest) })
    }

    fn nvmlDeviceGetPciInfo_v3(handle: Handle, info: Out<nvmlPciInfo_t>) |function| {
        give(info, pci(&Device::get(function, handle)?))
    }

    fn nvmlDeviceGetCudaComputeCapability(
        handle: Handle, major: Out<c_int>, minor: Out<c_int>,
    ) |function| {
        let capability = Device::get(function, handle)?.ask(|it, _| it.capability())? as c_int;
        give(major, capability / 10)?;
        give(minor, capability % 10)
    }

    fn nvmlDeviceGetComputeMode(handle: Handle, mode: Out<c_int>) |function| {
        Device::get(function, handle)?;
        give(mode, NVML_COMPUTEMODE_DEFAULT)
    }

    fn nvmlDeviceIsMigDeviceHandle(handle: Handle, answer: Out<c_uint>) |function| {
        Device::get(function, handle)?;
        give(answer, 0)
    }

    // PyTorch fails unless this succeeds, with a state that says there is no fabric.
    fn nvmlDeviceGetGpuFabricInfoV(handle: Handle, info: *mut Fabric) |function| {
        Device::get(function, handle)?;
        // SAFETY: the program has set the first field, which holds the size of its structure.
        let version = *unsafe { info.cast::<c_uint>().as_ref() }.ok_or(Status::INVALID_ARGUMENT)?;
        if (version as usize & 0xff_ffff) < size_of::<Fabric>() {
            return Err(Status::ARGUMENT_VERSION_MISMATCH);
        }
        // SAFETY: the structure is large enough.
        unsafe { info.write(Fabric { version, ..Fabric::default() }) };
        Ok(())
    }

    // These are the answers of any GPU without MIG or NVLink, so they are not logged.
    fn nvmlDeviceGetMigMode(handle: Handle, _current: usize, _pending: usize) |function| {
        lacks(function, handle)
    }

    fn nvmlDeviceGetNvLinkState | nvmlDeviceGetNvLinkRemoteDeviceType
        | nvmlDeviceGetNvLinkRemotePciInfo_v2(handle: Handle, _link: c_uint, _to: usize) |function| {
        lacks(function, handle)
    }

    fn nvmlDeviceGetNvLinkCapability(
        handle: Handle, _link: c_uint, _capability: c_int, _to: usize,
    ) |function| {
        lacks(function, handle)
    }
}
