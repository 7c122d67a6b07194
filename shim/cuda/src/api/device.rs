//! Devices and their attributes.

use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_abi::parse_pci_address;
use anywarp_runtime::driver::{self, device};
use anywarp_runtime::module::{
    BLOCK_REGISTERS, DEFAULT_SHARED_BYTES, MAX_BLOCK, MAX_BLOCK_THREADS, MAX_GRID,
};
use anywarp_runtime::{DeviceSlot, Result, Status, fail};
use std::ffi::c_char;

pub(super) fn attribute(attribute: CUdevice_attribute, device: &DeviceSlot) -> Result<i32> {
    // Room for the attributes of runtimes newer than our headers.
    const LAST: CUdevice_attribute = 255;
    let (properties, capability) = (device.properties(), driver::get()?.capability);
    if let Some(limit) = super::texture_limits::limit(attribute) {
        return Ok(limit as i32);
    }
    let board = properties.board;
    let pci_fact = |name| board.and_then(|it| it.pci_fact(name));
    let pci_id =
        |high, low| (pci_fact(high).unwrap_or(0) << 16 | pci_fact(low).unwrap_or(0)) as u32;
    let value = match attribute {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => capability / 10,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => capability % 10,
        CU_DEVICE_ATTRIBUTE_WARP_SIZE => 32,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK => MAX_BLOCK_THREADS,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X..=CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => {
            MAX_BLOCK[(attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X) as usize]
        }
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X..=CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => {
            MAX_GRID[(attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X) as usize]
        }
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => properties.multiprocessors,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => properties.resident_threads,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR => properties.resident_blocks,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK => DEFAULT_SHARED_BYTES,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => properties.shared_bytes,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => {
            properties.resident_shared_bytes
        }
        CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY => 65536,
        CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK
        | CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR => BLOCK_REGISTERS,
        CU_DEVICE_ATTRIBUTE_MAX_PITCH => i32::MAX as u32,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE => properties.cache_bytes,
        // Programs divide by these or align to them, so they cannot be zero.
        CU_DEVICE_ATTRIBUTE_CLOCK_RATE => properties.clock_khz,
        CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE => {
            board.map_or(properties.clock_khz, |board| board.memory_clock_khz)
        }
        CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH => {
            board.map_or(64, |board| board.memory_bus_bits)
        }
        // A CPU's vectors hold half as many `f64`.
        CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO => {
            board.map_or(2, |it| it.f64_ratio)
        }
        CU_DEVICE_ATTRIBUTE_INTEGRATED => board.is_some_and(|it| it.is_integrated).into(),
        CU_DEVICE_ATTRIBUTE_ECC_ENABLED => board.is_some_and(|it| it.has_ecc).into(),
        // Copies in both directions run beside kernels.
        CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT => 2,
        CU_DEVICE_ATTRIBUTE_GPU_PCI_DEVICE_ID => pci_id("device", "vendor"),
        CU_DEVICE_ATTRIBUTE_GPU_PCI_SUBSYSTEM_ID => pci_id("subsystem_device", "subsystem_vendor"),
        CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID => device.pci_address()[0],
        CU_DEVICE_ATTRIBUTE_PCI_BUS_ID => device.pci_address()[1],
        CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID => device.pci_address()[2],
        CU_DEVICE_ATTRIBUTE_GPU_OVERLAP
        | CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS
        | CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING
        | CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY
        | CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY
        | CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_HOST_MEMORY_POOLS_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_HOST_NUMA_MEMORY_POOLS_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_MEM_OPS_V1
            ..=CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR_V1
        | CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS
        | CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR
        | CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT => 1,
        CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED => device.has_virtual_memory().into(),
        // Programs take the first for all of IPC. A file descriptor is the handle type 1.
        CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES => device.shares_memory().into(),
        CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE => device.persisting_bytes(),
        CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE => super::attributes::MAX_WINDOW_BYTES,
        CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS
        | CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM => properties.coherent.into(),
        CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED => properties.registers_memory.into(),
        CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH => device.launches_cooperatively().into(),
        CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH | CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED => {
            (capability >= 90).into()
        }
        CU_DEVICE_ATTRIBUTE_NUMA_ID => return Ok(-1),
        CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID => return Ok(pci_fact("numa_node").unwrap_or(-1)),
        // Every other attribute claims a feature, or a limit of one, that anywarp lacks.
        _ if (1..=LAST).contains(&attribute) => 0,
        _ => fail!(InvalidValue, "{attribute} is not a device attribute"),
    };
    Ok(value as i32)
}

entry_points! {
    fn cuDeviceGetCount(count: Out<i32>) {
        count.set(driver::get()?.devices.len() as i32)
    }

    fn cuDeviceGet(handle: Out<CUdevice>, ordinal: i32) {
        device(ordinal).and_then(|_| handle.set(ordinal))
    }

    fn cuDeviceGetName(name: Out<u8>, room: i32, ordinal: CUdevice) {
        name.set_text(room, &device(ordinal)?.properties().name)
    }

    fn cuDeviceGetUuid | cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, ordinal: CUdevice) {
        uuid.set(device(ordinal)?.uuid)
    }

    fn cuDeviceTotalMem_v2(bytes: Out<u64>, ordinal: CUdevice) {
        bytes.set(device(ordinal)?.properties().memory_bytes)
    }

    fn cuDeviceGetAttribute(value: Out<i32>, which: CUdevice_attribute, ordinal: CUdevice) {
        value.set(attribute(which, device(ordinal)?)?)
    }

    fn cuDeviceComputeCapability(major: Out<i32>, minor: Out<i32>, ordinal: CUdevice) {
        major.set(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device(ordinal)?)?)?;
        minor.set(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device(ordinal)?)?)
    }

    fn cuDeviceGetPCIBusId(text: Out<u8>, room: i32, ordinal: CUdevice) {
        let [domain, bus, slot] = device(ordinal)?.pci_address();
        let address = format!("{domain:04x}:{bus:02x}:{slot:02x}.0");
        text.set_text(room, &address)?;
        if room as usize <= address.len() {
            fail!(InvalidValue, "{room} bytes cannot hold the address {address}");
        }
        Ok(())
    }

    fn cuDeviceGetByPCIBusId(ordinal: Out<CUdevice>, text: In<c_char>) {
        let address = parse_pci_address(&text.text()?).ok_or(Status::InvalidValue)?;
        let found = driver::get()?.devices.iter().find(|device| device.pci_address() == address);
        ordinal.set(found.ok_or(Status::InvalidDevice)?.ordinal as CUdevice)
    }

    fn cuDeviceGetProperties(properties: Out<CUdevprop>, ordinal: CUdevice) {
        let get = |which| attribute(which, device(ordinal)?);
        properties.set(CUdevprop {
            maxThreadsPerBlock: MAX_BLOCK_THREADS as i32,
            maxThreadsDim: MAX_BLOCK.map(u32::cast_signed),
            maxGridSize: MAX_GRID.map(u32::cast_signed),
            sharedMemPerBlock: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?,
            totalConstantMemory: get(CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY)?,
            SIMDWidth: get(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
            memPitch: get(CU_DEVICE_ATTRIBUTE_MAX_PITCH)?,
            regsPerBlock: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)?,
            clockRate: get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?,
            textureAlign: get(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)?,
        })
    }

    fn cuDeviceGetExecAffinitySupport(
        supported: Out<i32>, kind: CUexecAffinityType, ordinal: CUdevice,
    ) {
        device(ordinal)?;
        if kind >= CU_EXEC_AFFINITY_TYPE_MAX {
            fail!(InvalidValue, "{kind} is not a kind of execution affinity");
        }
        supported.set(0)
    }
}
