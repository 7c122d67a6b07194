//! Chooses the compute capability. Programs read it before they hand over any code, and their host
//! code must agree with the PTX that is then loaded, so it comes from the files that are mapped.

use crate::nvidia_libraries::is_nvidias;
use crate::{Result, log, quirks, settings};
use anywarp_ptx::image::lowest_capability;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(crate) fn of_process() -> Result<u32> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let files = own_code(&maps);
    if let Some(capability) = files.iter().find_map(|file| quirks::capability_of(file)) {
        return settings::capability_or(|| capability);
    }
    settings::capability_for(|| {
        let need = |path| Some((lowest_capability(File::open(path).ok()?).ok()??, path));
        let (target, path) = files.into_iter().filter_map(need).max()?;
        log::debug(format_args!("the PTX of {} needs compute_{target}", path.display()));
        Some(target)
    })
}

/// The files with executable mappings, NVIDIA's libraries aside.
fn own_code(maps: &[u8]) -> BTreeSet<&Path> {
    fn executable(line: &[u8]) -> Option<&Path> {
        let permissions = line.split(|&byte| byte == b' ').nth(1)?;
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        permissions.contains(&b'x').then(|| Path::new(OsStr::from_bytes(path)))
    }
    let files = maps.split(|&byte| byte == b'\n').filter_map(executable);
    files.filter(|path| !is_nvidias(path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_programs_own_code_counts() {
        let maps = b"1000-2000 r-xp 00000000 08:01 11    /opt/my app/program\n\
            2000-3000 r--s 00000000 08:01 12    /opt/model.gguf\n\
            3000-4000 r-xp 00000000 08:01 13    /usr/lib/libcurand.so.10.3\n\
            4000-5000 r-xp 00000000 08:01 14    /libcudart/libcudf.so\n\
            5000-6000 r-xp 00000000 00:00 0     [vdso]\n";
        let expected = ["/libcudart/libcudf.so", "/opt/my app/program"].map(Path::new);
        assert_eq!(own_code(maps), expected.into());
    }
}
