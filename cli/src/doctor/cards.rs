//! The GPUs on the PCI bus, whether or not a driver has taken them.

use anywarp_runtime::back_end;
use serde::Serialize;
use std::{fs, path::Path};

/// Listed too, though no back end runs on it: its name, its vendor and its classes.
const NVIDIA: (&str, (&str, &[&str])) = ("nvidia", ("0x10de", &["0x03", "0x12"]));

#[derive(Debug, PartialEq, Serialize)]
pub struct Card {
    pub address: String,
    pub vendor: &'static str,
    /// The PCI device id.
    pub id: String,
    pub driver: Option<String>,
}

pub fn find(devices: &Path) -> Vec<Card> {
    let known = back_end::ALL.iter().filter_map(|it| Some((it.name, it.pci?))).chain([NVIDIA]);
    let card = |entry: fs::DirEntry| {
        let read = |name| Some(fs::read_to_string(entry.path().join(name)).ok()?.trim().to_owned());
        let (maker, class) = (read("vendor")?, read("class")?);
        let (vendor, _) = known.clone().find(|(_, (id, classes))| {
            *id == maker && classes.iter().any(|start| class.starts_with(start))
        })?;
        let driver = fs::read_link(entry.path().join("driver")).ok();
        let driver = driver.and_then(|link| Some(link.file_name()?.to_string_lossy().into_owned()));
        Some(Card {
            address: entry.file_name().into_string().ok()?,
            vendor,
            id: read("device")?,
            driver,
        })
    };
    let mut cards: Vec<Card> =
        fs::read_dir(devices).into_iter().flatten().flatten().filter_map(card).collect();
    cards.sort_by(|a, b| a.address.cmp(&b.address));
    cards
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gpus_are_listed() {
        let bus = tempfile::tempdir().unwrap();
        for (address, class, vendor) in [
            ("0000:03:00.0", "0x030000", "0x1002"),
            ("0000:03:00.1", "0x040300", "0x1002"),
            ("0000:00:0b.0", "0x120000", "0x8086"),
            ("0000:00:02.0", "0x030000", "0x8086"),
        ] {
            let folder = bus.path().join(address);
            fs::create_dir(&folder).unwrap();
            for (name, value) in [("class", class), ("vendor", vendor), ("device", "0x744c")] {
                fs::write(folder.join(name), format!("{value}\n")).unwrap();
            }
        }
        std::os::unix::fs::symlink("../../drivers/amdgpu", bus.path().join("0000:03:00.0/driver"))
            .unwrap();
        let found = Vec::from_iter(find(bus.path()).into_iter().map(|it| (it.vendor, it.driver)));
        assert_eq!(found, [("intel", None), ("amd", Some("amdgpu".into()))]);
    }
}
