//! Chooses the kind of device, as `ANYWARP_DEVICE` says.

use crate::compile::DriverBinaries;
use crate::{Properties, Result, driver, fail, log, settings};
use anywarp_device::cpu::Cpu;
use anywarp_device::{Device, Found, Unavailable, amd, intel};

type Devices = Vec<Box<dyn Device>>;

fn wanted() -> Result<Option<String>> {
    match settings::variable("ANYWARP_DEVICE") {
        name if !settings::is_checking() => Ok(name),
        Some(name) if name == "amd" || name == "intel" => {
            fail!(NoDevice, "kernels can be checked only on the CPU device, not on `{name}`")
        }
        name => Ok(name.filter(|name| name != "auto").or(Some("cpu".into()))),
    }
}

/// The devices, before `CUDA_VISIBLE_DEVICES` picks among them.
pub(crate) fn devices() -> Result<Devices> {
    match wanted()?.as_deref() {
        None | Some("auto") => any_gpus().map_or_else(cpu, Ok),
        Some("cpu") => cpu(),
        Some("amd") => amd::discover(log::error).map(boxed).or_else(|why| fail!(NoDevice, "{why}")),
        Some("intel") => asked_of_intel().map(boxed),
        Some(name) => fail!(NoDevice, "ANYWARP_DEVICE is `{name}`, not auto, cpu, amd or intel"),
    }
}

/// Fails if a program would find no device because of the settings.
pub fn check_device_settings() -> Result<()> {
    match wanted()?.as_deref() {
        // There is always the CPU, and the program itself will mention a GPU that it cannot use.
        None | Some("auto") => cpu().map(drop),
        Some("amd") => amd::discover(log::error).map(drop).or_else(|why| fail!(NoDevice, "{why}")),
        Some("intel") => asked_of_intel().map(drop),
        Some(_) => devices().map(drop),
    }
}

fn cpu() -> Result<Devices> {
    Ok(vec![Box::new(Cpu::new(settings::cpu_level()?, settings::cpu_threads()?, log::error))])
}

/// AMD's GPUs, or else Intel's.
fn any_gpus() -> Option<Devices> {
    let mut causes = Vec::new();
    // Loading ROCm takes a while, which a machine without its driver is spared.
    if amd::has_kernel_driver() {
        match amd::discover(log::error) {
            Ok(found) => return Some(boxed(found)),
            Err(cause) => causes.push(cause),
        }
    }
    let gpus = intel_devices(intel::Kind::Gpu).map(boxed).map_err(|it| causes.push(it)).ok();
    let place = if gpus.is_some() { "Intel's GPUs" } else { "the CPU" };
    for cause in causes {
        let say = if let Unavailable::Absent(_) = cause { log::info } else { log::error };
        say(format_args!("running on {place}, because {cause}"));
    }
    gpus
}

fn intel_devices(kind: intel::Kind) -> std::result::Result<Found<intel::Intel>, Unavailable> {
    let found =
        intel::discover(kind, intel::Host { notify: log::error, binaries: &DriverBinaries })?;
    DriverBinaries::note_environment();
    Ok(found)
}

fn intel_kind() -> Result<intel::Kind> {
    match settings::variable("ANYWARP_INTEL_TYPE").as_deref() {
        None | Some("gpu") => Ok(intel::Kind::Gpu),
        Some("cpu") => Ok(intel::Kind::Cpu),
        Some(other) => fail!(InvalidValue, "ANYWARP_INTEL_TYPE is `{other}`, not gpu or cpu"),
    }
}

fn asked_of_intel() -> Result<Found<intel::Intel>> {
    intel_devices(intel_kind()?).or_else(|why| fail!(NoDevice, "{why}"))
}

fn boxed(found: Found<impl Device + 'static>) -> Devices {
    for cause in &found.unusable {
        log::error(format_args!("a GPU is left out: {cause}"));
    }
    found.gpus.into_iter().map(|gpu| Box::new(gpu) as _).collect()
}

pub struct Missing {
    pub cause: String,
    /// Otherwise the machine simply has no such device, or no driver.
    pub is_broken: bool,
}

/// The devices that a program would see.
pub fn describe_devices() -> std::result::Result<Vec<Properties>, Missing> {
    let found = driver::discover().map_err(|error| {
        let again = match settings::variable("ANYWARP_DEVICE").as_deref() {
            Some("amd") => amd::discover(log::debug).err(),
            Some("intel") => intel_kind().ok().and_then(|kind| intel_devices(kind).err()),
            _ => None,
        };
        Missing {
            cause: error.to_string(),
            is_broken: !matches!(again, Some(Unavailable::Absent(_))),
        }
    })?;
    if found.is_empty() {
        return Err(Missing {
            cause: "CUDA_VISIBLE_DEVICES hides every device".into(),
            is_broken: false,
        });
    }
    Ok(found.iter().map(|device| device.properties().clone()).collect())
}
