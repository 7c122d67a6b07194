//! The machine's GPUs, whether or not a driver has taken them.

use std::fs;
use std::path::{Path, PathBuf};

/// A PCI vendor, and how the classes of its GPUs start, as sysfs gives them.
pub type Pci = (&'static str, &'static [&'static str]);

#[derive(Debug, PartialEq)]
pub struct Card {
    /// On the PCI bus, or else the name of its render node.
    pub address: String,
    pub vendor: &'static str,
    /// The PCI device id.
    pub id: String,
    pub driver: Option<String>,
}

/// The cards of these vendors, each of which has a name.
pub fn find(vendors: &[(&'static str, Pci)]) -> Vec<Card> {
    find_in(Path::new("/sys"), vendors)
}

fn find_in(sysfs: &Path, vendors: &[(&'static str, Pci)]) -> Vec<Card> {
    let entries = |folder| {
        let all = fs::read_dir(sysfs.join(folder)).into_iter().flatten().flatten();
        all.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
    };
    let card = |(address, folder): (String, PathBuf)| {
        let read = |name| Some(fs::read_to_string(folder.join(name)).ok()?.trim().to_owned());
        let maker = read("vendor")?;
        let &(vendor, (_, classes)) = vendors.iter().find(|(_, (id, _))| *id == maker)?;
        read("class").filter(|class| classes.iter().any(|start| class.starts_with(start)))?;
        let driver = fs::read_link(folder.join("driver")).ok();
        let driver = driver.and_then(|link| Some(link.file_name()?.to_string_lossy().into_owned()));
        Some(Card { address, vendor, id: read("device")?, driver })
    };
    let mut cards = Vec::from_iter(entries("bus/pci/devices").filter_map(card));
    // A sandbox may show the render nodes, but not the bus.
    if cards.is_empty() {
        let nodes = entries("class/drm").filter(|(name, _)| name.starts_with("renderD"));
        cards.extend(nodes.map(|(name, node)| (name, node.join("device"))).filter_map(card));
    }
    cards.sort_by(|a, b| a.address.cmp(&b.address));
    cards
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::back_end;

    #[test]
    fn only_gpus_are_listed() {
        let sysfs = tempfile::tempdir().unwrap();
        let bus = sysfs.path().join("bus/pci/devices");
        for (address, class, vendor) in [
            ("0000:03:00.0", "0x030000", "0x1002"),
            ("0000:03:00.1", "0x040300", "0x1002"),
            ("0000:00:0b.0", "0x120000", "0x8086"),
            ("0000:00:02.0", "0x030000", "0x8086"),
        ] {
            let folder = bus.join(address);
            fs::create_dir_all(&folder).unwrap();
            for (name, value) in [("class", class), ("vendor", vendor), ("device", "0x744c")] {
                fs::write(folder.join(name), format!("{value}\n")).unwrap();
            }
        }
        std::os::unix::fs::symlink("../../drivers/amdgpu", bus.join("0000:03:00.0/driver"))
            .unwrap();
        let vendors =
            Vec::from_iter(back_end::ALL.iter().filter_map(|it| Some((it.name, it.pci?))));
        let found = find_in(sysfs.path(), &vendors).into_iter().map(|it| (it.vendor, it.driver));
        assert_eq!(Vec::from_iter(found), [("intel", None), ("amd", Some("amdgpu".into()))]);
    }
}
