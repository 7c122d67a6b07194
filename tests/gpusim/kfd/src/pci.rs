//! The PCI bus and the render nodes, as sysfs shows them.

use crate::{fail, machine::MACHINE, store};
use std::{collections::BTreeMap, env, path::PathBuf, sync::LazyLock};

/// Devices besides the simulated GPUs, each as `VENDOR:CLASS` in hexadecimal, with commas between.
/// The class `render` makes a render node whose device is not on the bus.
const SETTING: &str = "ANYWARP_GPUSIM_PCI";

/// Stands for `/sys`.
pub static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let setting = env::var(SETTING).unwrap_or_default();
    let simulated = MACHINE.gpus.iter().map(|_| "1002:0300");
    // Both folders must exist even if they list nothing.
    let mut files = BTreeMap::from(
        ["bus/pci/devices/none", "class/drm/version"].map(|it| (it.to_owned(), String::new())),
    );
    for (index, device) in simulated.chain(setting.split_terminator(',')).enumerate() {
        let (vendor, class, folder) = match device.split_once(':') {
            Some((vendor, "render")) => {
                (vendor, "0300", format!("class/drm/renderD{}/device", 128 + index))
            }
            Some((vendor, class)) => {
                (vendor, class, format!("bus/pci/devices/0000:{:02x}:00.0", index + 1))
            }
            None => {
                fail(format!("{SETTING} has `{device}`: give a vendor and a class, as 8086:0300"))
            }
        };
        let class = format!("{class}00");
        for (name, value) in [("vendor", vendor), ("class", &class), ("device", "7fff")] {
            files.insert(format!("{folder}/{name}"), format!("0x{value}\n"));
        }
    }
    store::tree("sysfs", &files)
});
