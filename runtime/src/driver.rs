//! The process's one driver. It is never torn down, so exit handlers can use it.

use crate::compile::Compiler;
use crate::handle::{self, Handle};
use crate::process::{self, is_exiting, is_forked};
use crate::{Result, Status, capability, fail, log, settings, trace};
use anywarp_device::{Device, Properties, Unavailable};
use std::sync::OnceLock;

pub struct Driver {
    pub devices: Vec<DeviceSlot>,
    /// 86 for 8.6.
    pub capability: u32,
    pub(crate) launch_blocking: bool,
    pub(crate) compiler: Compiler,
}

/// A device as the program sees it.
pub struct DeviceSlot {
    pub ordinal: usize,
    pub uuid: [u8; 16],
    /// The handle of its primary context, whether or not that is active.
    pub primary_handle: Handle,
    pub(crate) backend: Box<dyn Device>,
}

static DRIVER: OnceLock<std::result::Result<Driver, Status>> = OnceLock::new();

pub fn init() -> Result<()> {
    // First, since a child that is forked while another thread starts the driver would wait for it.
    process::watch_for_forks(log::start);
    if is_forked() {
        return get().map(drop);
    }
    let mut failure = None;
    match DRIVER.get_or_init(|| Driver::start().map_err(|error| failure.insert(error).status)) {
        Ok(_) => Ok(()),
        Err(status) => Err(failure.unwrap_or((*status).into())),
    }
}

#[inline]
pub fn get() -> Result<&'static Driver> {
    match DRIVER.get() {
        Some(Ok(driver)) if !is_forked() => Ok(driver),
        _ => why_unusable(),
    }
}

#[cold]
fn why_unusable() -> Result<&'static Driver> {
    match DRIVER.get() {
        // A forked child also runs its parent's exit handlers, and that is no mistake.
        Some(Ok(_)) if is_forked() && is_exiting() => Err(Status::NotInitialized.into()),
        Some(Ok(_)) | None if is_forked() => {
            fail!(NotInitialized, "a process that was forked after cuInit cannot use CUDA")
        }
        // Libraries ask things before `cuInit` to learn whether anyone has called it.
        _ => Err(Status::NotInitialized.into()),
    }
}

pub fn device(ordinal: i32) -> Result<&'static DeviceSlot> {
    let devices = &get()?.devices;
    match usize::try_from(ordinal).ok().and_then(|index| devices.get(index)) {
        Some(device) => Ok(device),
        None => {
            fail!(InvalidDevice, "there is no device {ordinal}: the count is {}", devices.len())
        }
    }
}

/// The devices that a program would see with the present settings, or why there are none.
pub fn list_devices() -> std::result::Result<Vec<Properties>, Unavailable> {
    match &discover()?[..] {
        [] => Err(Unavailable::Absent("CUDA_VISIBLE_DEVICES hides every device".into())),
        devices => Ok(devices.iter().map(|device| device.properties().clone()).collect()),
    }
}

pub(crate) fn discover() -> std::result::Result<Vec<DeviceSlot>, Unavailable> {
    let found = crate::discover::devices()?;
    let uuids: Vec<_> =
        found.iter().enumerate().map(|(index, device)| uuid(index, &**device)).collect();
    let visible = match std::env::var_os("CUDA_VISIBLE_DEVICES") {
        Some(list) => settings::visible_devices(&list.to_string_lossy(), &uuids),
        None => (0..found.len()).collect(),
    };
    let mut found: Vec<_> = found.into_iter().map(Some).collect();
    let slot = |(ordinal, index): (usize, usize)| {
        let (uuid, backend) = (uuids[index], found[index].take()?);
        Some(DeviceSlot { ordinal, uuid, primary_handle: handle::fresh(), backend })
    };
    Ok(visible.into_iter().enumerate().filter_map(slot).collect())
}

fn uuid(index: usize, device: &dyn Device) -> [u8; 16] {
    let hash = blake3::hash(format!("anywarp {index} {}", device.properties().name).as_bytes());
    std::array::from_fn(|index| hash.as_bytes()[index])
}

impl Driver {
    /// The device whose primary context has this handle, active or not.
    pub(crate) fn with_primary(&self, handle: Handle) -> Option<&DeviceSlot> {
        self.devices.iter().find(|device| device.primary_handle == handle)
    }

    fn start() -> Result<Self> {
        let began = std::time::Instant::now();
        let (devices, capability) = (discover()?, capability::of_process()?);
        if devices.is_empty() {
            // The user hid them on purpose.
            return Err(Status::NoDevice.into());
        }
        process::watch_for_exit();
        trace::start(began);
        let launch_blocking = settings::is_set("CUDA_LAUNCH_BLOCKING");
        Ok(Self { devices, capability, launch_blocking, compiler: Compiler::beside_library()? })
    }
}

impl DeviceSlot {
    pub fn properties(&self) -> &Properties {
        self.backend.properties()
    }

    /// The PCI domain, bus and device numbers. The CPU's are made up.
    pub fn pci_address(&self) -> [u32; 3] {
        self.properties().board.map_or([0, self.ordinal as u32 + 1, 0], |board| board.pci_address)
    }

    pub fn free_bytes(&self) -> u64 {
        self.backend.free_bytes()
    }

    pub fn launches_cooperatively(&self) -> bool {
        self.backend.launches_cooperatively()
    }
}
