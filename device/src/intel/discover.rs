//! Chooses the devices, or says what is wrong and what to do about it.

use super::opencl::*;
use super::properties::{self, Description};
use super::{Driver, Gpu, Kind, cache_controls, drivers, queue};
use crate::back_end::{Found, Host, Unavailable};
use crate::gpu::device::GpuDevice;
use crate::gpu::nodes;
use crate::{Result, setting};
use std::path::{Path, PathBuf};

pub const INTELS_PCI_VENDOR: &str = "0x8086";

/// Where managed memory is while kernels use it.
const MANAGED: &str = "ANYWARP_INTEL_MANAGED";

/// One platform's devices.
struct Offer {
    platform: Platform,
    usable: Vec<(cl_device_id, Description)>,
    unusable: Vec<String>,
}

/// The devices that the user has asked for.
pub fn chosen(host: Host) -> std::result::Result<Found, Unavailable> {
    if let Some(other) = setting(MANAGED).filter(|it| it != "host" && it != "gpu") {
        return Err(Unavailable::BadSetting(format!("{MANAGED} is `{other}`, not gpu or host")));
    }
    match setting("ANYWARP_INTEL_TYPE").as_deref() {
        None | Some("gpu") => discover(Kind::Gpu, host),
        Some("cpu") => discover(Kind::Cpu, host),
        Some(other) => {
            Err(Unavailable::BadSetting(format!("ANYWARP_INTEL_TYPE is `{other}`, not gpu or cpu")))
        }
    }
}

/// Takes the devices of one platform, since only those can share memory and events. Intel's driver
/// has a platform for each family of GPUs, and one of discrete GPUs is preferred.
pub fn discover(kind: Kind, host: Host) -> std::result::Result<Found, Unavailable> {
    let offers: Vec<_> =
        drivers::platforms(kind)?.into_iter().map(|it| offer(it, kind, host)).collect();
    let causes: Vec<_> = offers.iter().flat_map(|offer| offer.unusable.clone()).collect();
    let is_integrated = |offer: &Offer| offer.usable.iter().all(|(_, it)| it.is_integrated);
    match offers.into_iter().filter(|offer| !offer.usable.is_empty()).min_by_key(is_integrated) {
        Some(offer) => start(offer, host).map_err(|error| {
            Unavailable::Unusable(format!(
                "{error}; check that `clinfo` runs, or {}",
                kind.advice()
            ))
        }),
        None if causes.is_empty() => Err(why_no_device(kind)),
        None => Err(Unavailable::Unusable(causes.join("; "))),
    }
}

fn offer(platform: Platform, kind: Kind, host: Host) -> Offer {
    let wanted = if kind == Kind::Gpu { CL_DEVICE_TYPE_GPU } else { CL_DEVICE_TYPE_CPU };
    let mut offer = Offer { platform, usable: Vec::new(), unusable: Vec::new() };
    for device in platform.devices(wanted) {
        let description = properties::read(platform, device, kind);
        match description.and_then(|it| cache_controls::check(platform, &it, host).map(|()| it)) {
            Ok(description) => offer.usable.push((device, description)),
            Err(cause) if offer.unusable.contains(&cause) => {}
            Err(cause) => offer.unusable.push(cause),
        }
    }
    offer
}

fn start(Offer { platform, usable, unusable }: Offer, host: Host) -> Result<Found> {
    let devices: Vec<_> = usable.iter().map(|(device, _)| *device).collect();
    // SAFETY: the devices are the platform's.
    let context = unsafe { platform.context(&devices) }?;
    queue::watch_for_exit();
    let (usm, visible_gpus) = (SharedMemory::of(platform), devices.len().into());
    let driver = Driver { platform, context: Handle(context), usm, visible_gpus };
    let driver = &*Box::leak(Box::new(driver));
    let gpus = usable.into_iter().map(|(device, mut description)| {
        // Only memory that stays with the host is open to every system call.
        let is_needed = !description.abilities.allows_host_atomics;
        description.abilities.migrates &= setting(MANAGED).map_or(is_needed, |it| it == "gpu");
        GpuDevice::boxed(Gpu::new(driver, device, description, host))
    });
    Ok(Found { devices: gpus.collect(), unusable })
}

fn intel_nodes() -> impl Iterator<Item = PathBuf> {
    nodes::render_nodes().filter(|node| {
        let folder = Path::new("/sys/class/drm").join(node.file_name().unwrap_or_default());
        let vendor = std::fs::read_to_string(folder.join("device/vendor"));
        vendor.is_ok_and(|vendor| vendor.trim() == INTELS_PCI_VENDOR)
    })
}

/// The driver gives the same answer for every cause.
fn why_no_device(kind: Kind) -> Unavailable {
    if kind == Kind::Cpu {
        return Unavailable::Absent("Intel's CPU runtime does not support this processor".into());
    }
    if let Some(node) = intel_nodes().find(|node| nodes::is_forbidden(node)) {
        return Unavailable::denied(&node.to_string_lossy());
    }
    let cause = match intel_nodes().next() {
        _ if std::env::var_os("ZE_AFFINITY_MASK").is_some() => {
            "ZE_AFFINITY_MASK may hide it; unset that variable".into()
        }
        Some(node) => format!("it may not know the one at {}; {}", node.display(), kind.advice()),
        None => "/dev/dri has none; load the i915 or xe kernel driver, or start the container \
                 with `--device /dev/dri`"
            .into(),
    };
    Unavailable::Absent(format!("Intel's OpenCL driver finds no GPU: {cause}"))
}
