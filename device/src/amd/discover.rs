//! Finds ROCm and its GPUs, or says what is wrong and what to do about it.

use super::environment::{ALL_DEVICES, AllVisible};
use super::hip::{self, Api};
use super::kfd::{NODE as KFD, open as open_kfd};
use super::{Gpu, faults, folders, properties};
use crate::back_end::{Found, Host, Unavailable, is_integrated};
use crate::gpu::device::GpuDevice;
use crate::gpu::{halt, nodes};
use libloading::Library;
use std::ffi::c_int;
use std::io::ErrorKind;
use std::path::Path;

/// Newest first. The last two are there to name the version that is not supported.
const NAMES: [&str; 4] =
    ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];

const SUPPORTED: &str = "ROCm 6.3 or later";

/// What takes the place of the kernel driver's node under WSL.
const DXG: &str = "/dev/dxg";

/// Whether [`discover`] could find anything. It loads nothing.
pub fn has_kernel_driver() -> bool {
    !open_kfd().is_err_and(|error| error.kind() == ErrorKind::NotFound) || Path::new(DXG).exists()
}

pub fn discover(Host { notify, .. }: Host) -> Result<Found, Unavailable> {
    let _environment = AllVisible::new();
    let api = open()?;
    let mut count = 0;
    // SAFETY: the calls take what their declarations say.
    let status = unsafe {
        match api.hipInit(0) {
            hip::hipSuccess => api.hipGetDeviceCount(&mut count),
            failure => failure,
        }
    };
    if status != hip::hipSuccess || count < 1 {
        return Err(why_no_gpu(api, status));
    }
    halt::watch_for_exit();
    faults::watch(notify, api.major_version());
    let mut found = Found { devices: Vec::new(), unusable: Vec::new() };
    for index in 0..count {
        match properties::read(api, index) {
            Ok(properties) => {
                found.devices.push(GpuDevice::boxed(Gpu::new(api, index, properties, notify)));
            }
            Err(cause) if found.unusable.contains(&cause) => {}
            Err(cause) => found.unusable.push(cause),
        }
    }
    if found.devices.is_empty() {
        return Err(Unavailable::Unusable(found.unusable.join("; ")));
    }
    // Programs spread their work evenly, so an integrated GPU would hold a card back.
    if !found.is_integrated() {
        found.devices.retain(|device| !is_integrated(&**device));
    }
    Ok(found)
}

fn open() -> Result<&'static Api, Unavailable> {
    let mut broken = None;
    for path in
        folders::of_libraries().iter().flat_map(|folder| NAMES.map(|name| folder.join(name)))
    {
        // SAFETY: this runs the initialisers of the HIP runtime that the user installed.
        match unsafe { Library::new(&path) } {
            Ok(library) => return bind(library, &path).map_err(Unavailable::Unusable),
            Err(error) => {
                let (cause, absent) =
                    (error.to_string(), format!("{}: cannot open", path.display()));
                if !cause.starts_with(&absent) {
                    broken.get_or_insert(format!("cannot load {}: {cause}", path.display()));
                }
            }
        }
    }
    Err(match broken {
        Some(cause) => Unavailable::Unusable(format!(
            "{cause}; repair the ROCm installation, or set ROCM_PATH to another"
        )),
        None => Unavailable::Absent(format!(
            "ROCm's HIP runtime (libamdhip64.so) is not in ROCM_PATH, the library path or \
             /opt/rocm; install {SUPPORTED}, or set ROCM_PATH to its folder"
        )),
    })
}

fn bind(library: Library, path: &Path) -> Result<&'static Api, String> {
    let advice = format!("install {SUPPORTED}, or set ROCM_PATH to its folder");
    // HIP starts threads, so it must stay loaded even if it is refused.
    // SAFETY: the library is loaded already.
    std::mem::forget(unsafe { Library::new(path) });
    let mut version = 0;
    // SAFETY: every version of HIP has this function, with this type.
    unsafe {
        type GetVersion = unsafe extern "C" fn(*mut c_int) -> hip::hipError_t;
        if let Ok(get_version) = library.get::<GetVersion>(b"hipRuntimeGetVersion") {
            get_version(&mut version);
        }
    }
    // Old versions do not answer on a machine without a GPU. They then lack functions, below.
    let (major, minor) = (version / 10_000_000, version / 100_000 % 100);
    if version != 0 && !((6, 3)..(8, 0)).contains(&(major, minor)) {
        // ROCm's own number has parted from HIP's: ROCm 10 has HIP 7.
        let verdict = match major {
            ..8 => format!("too old; {advice}"),
            _ => "too new; use a newer anywarp, or set ROCM_PATH to a ROCm with HIP 7".into(),
        };
        return Err(format!("{} is HIP {major}.{minor}, which is {verdict}", path.display()));
    }
    // SAFETY: the declarations hold for the versions that pass the check above.
    match unsafe { Api::from_library(library) } {
        Ok(api) => Ok(Box::leak(Box::new(api))),
        Err(error) => Err(format!("{} is too old ({error}); {advice}", path.display())),
    }
}

/// HIP gives the same answer for every cause.
fn why_no_gpu(api: &Api, status: hip::hipError_t) -> Unavailable {
    let filter = ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]
        .into_iter()
        .find(|name| std::env::var_os(name).is_some_and(|value| value != *ALL_DEVICES));
    let absent = |cause: &str| Unavailable::Absent(format!("ROCm finds no AMD GPU: {cause}"));
    match open_kfd().map_err(|error| error.kind()) {
        Err(ErrorKind::PermissionDenied) => return Unavailable::denied(KFD),
        Err(ErrorKind::NotFound) => {
            return absent(&format!(
                "{KFD} does not exist; load the amdgpu kernel driver, or start the container \
                 with `--device {KFD} --device /dev/dri`"
            ));
        }
        _ => {}
    }
    if let Some(name) = filter {
        return absent(&format!("{name} may hide it; unset that variable"));
    }
    if let Some(node) = nodes::render_nodes().find(|node| nodes::is_forbidden(node)) {
        return Unavailable::denied(&node.to_string_lossy());
    }
    match (status, api.check("hipInit", status)) {
        (hip::hipErrorNoDevice | hip::hipErrorInvalidDevice, _) | (_, Ok(())) => match driven() {
            Some(processor) => Unavailable::Unusable(format!(
                "ROCm does not support, or cannot reach, this machine's {processor}; install a \
                 ROCm whose `rocminfo` lists it, and in a container pass `--device /dev/dri`"
            )),
            None => absent("the amdgpu kernel driver has none; `sudo dmesg` may say why"),
        },
        (_, Err(error)) => Unavailable::Unusable(format!(
            "{error}; check that `rocminfo` runs, and that the amdgpu driver suits this ROCm"
        )),
    }
}

/// The `gfx...` name of the first GPU that the kernel driver has.
fn driven() -> Option<String> {
    let read = |node| {
        std::fs::read_to_string(format!("/sys/class/kfd/kfd/topology/nodes/{node}/properties")).ok()
    };
    let version = (0u32..).map_while(read).find_map(|properties| {
        let text = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "))?;
        text.parse::<u32>().ok().filter(|&version| version != 0)
    })?;
    Some(format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100))
}
