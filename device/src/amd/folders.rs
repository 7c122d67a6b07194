//! Where ROCm keeps its libraries.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// In the order to try. An empty path makes the dynamic loader search.
pub fn of_libraries() -> Vec<PathBuf> {
    let chosen = env::var_os("ROCM_PATH").filter(|root| !root.is_empty()).map(PathBuf::from);
    search_order(chosen.as_deref(), Path::new("/opt"))
}

fn search_order(chosen: Option<&Path>, opt: &Path) -> Vec<PathBuf> {
    let chosen = chosen.into_iter().flat_map(of_installation);
    let usual = versions(opt, "rocm").into_iter().flat_map(|root| of_installation(&root));
    chosen.chain([PathBuf::new()]).chain(usual).collect()
}

/// From 7.14 on a release lies in `core-X.Y`, and `lib` may be missing.
fn of_installation(root: &Path) -> Vec<PathBuf> {
    let cores = versions(root, "core").into_iter().map(|core| core.join("lib"));
    [root.join("lib"), root.join("lib64")].into_iter().chain(cores).collect()
}

/// The folder `name`, which is the system's choice, and then each `name-VERSION`, newest first.
fn versions(parent: &Path, name: &str) -> Vec<PathBuf> {
    let versioned = |entry: fs::DirEntry| {
        let own = entry.file_name().into_string().ok()?;
        let numbers = own.strip_prefix(name)?.strip_prefix('-')?.split('.');
        let version: Option<Vec<u32>> = numbers.map(|number| number.parse().ok()).collect();
        Some((Reverse(version?), entry.path()))
    };
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let mut found = Vec::from_iter(entries.filter_map(versioned));
    found.sort();
    let plain = Some(parent.join(name)).filter(|folder| folder.exists());
    plain.into_iter().chain(found.into_iter().map(|(_, folder)| folder)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_choice_comes_first_and_newer_releases_before_older() {
        let opt = tempfile::tempdir().unwrap();
        let expected = [
            "mine/core-7.14/lib",
            "rocm/core/lib",
            "rocm/core-10.2/lib",
            "rocm/core-7.14/lib",
            "rocm-6.10.0/lib",
            "rocm-6.4.1/lib",
        ]
        .map(|folder| opt.path().join(folder));
        expected.iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        fs::create_dir_all(opt.path().join("rocm-examples/lib")).unwrap();
        let mut found = search_order(Some(&opt.path().join("mine")), opt.path());
        found.retain(|folder| folder.exists());
        assert_eq!(found, expected);
    }
}
