//! Modules depend on each other in one direction, and no vendor is named above the devices.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The lowest layer first. A module may use only those of earlier layers.
const RUNTIME: &[&str] = &[
    "error nvidia_libraries process thread",
    "handle observer settings",
    "journal objects",
    "log",
    "cache trace",
    "compile quirks",
    "capability discover timeline",
    "driver",
    "context precompile",
    "memory refusal",
    "array check lifecycle stream survey",
    "texture",
    "module",
    "profile values",
    "ipc",
    "event",
    "graph",
    "submit",
    "client",
];

/// The same for the files of `device/src/gpu`.
const GPU: &[&str] = &[
    "native nodes pieces",
    "memory",
    "reports staging transfer",
    "halt stream",
    "dispatch driver event",
    "state",
    "work",
    "queue",
    "device",
];

const VENDORS_WORDS: &str = "amd hip rocm gfx hsa intel spirv opencl xe rocblas rocfft onemkl mkl";

fn in_workspace(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs"))
        .collect()
}

/// A file's code, without its comments and the tests at its end.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
    Vec::from_iter(lines.map(|line| line.split("//").next().unwrap())).join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// The first name of each path after `prefix`: `a` and `d` for `prefix{a::{b, c}, d}`.
fn named_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        let Some(group) = rest.strip_prefix('{') else {
            names.extend(words(rest).next());
            continue;
        };
        let (mut depth, mut start) = (0, 0);
        for (at, mark) in group.match_indices(['{', '}', ',']) {
            if depth == 0 && mark != "{" {
                names.extend(words(&group[start..at]).next());
                start = at + 1;
            }
            depth += i32::from(mark == "{") - i32::from(mark == "}");
            if depth < 0 {
                break;
            }
        }
    }
    names
}

/// What breaks the order in a folder whose own file is `root`, and whose path in the crate is `path`.
fn violations(root: &Path, path: &str, layers: &[&str]) -> BTreeSet<String> {
    let numbered =
        layers.iter().enumerate().flat_map(|(at, all)| words(all).map(move |it| (it, at)));
    let (layer, folder) = (BTreeMap::from_iter(numbered), root.parent().unwrap());
    // Using a name that the root exports is using the module that defines it.
    let (root_code, mut owners) = (code(root), BTreeMap::new());
    for export in root_code.split("use ").skip(1) {
        let mut names = words(export.split(';').next().unwrap());
        let module = names.next().unwrap();
        owners.extend(names.map(|name| (name, module)));
    }
    let mut found = BTreeSet::new();
    for file in sources(folder).iter().filter(|file| *file != root) {
        let relative = file.strip_prefix(folder).unwrap();
        let module = words(relative.to_str().unwrap()).next().unwrap();
        let Some(own) = layer.get(module) else {
            found.insert(format!("{module} has no layer"));
            continue;
        };
        let depth = relative.components().count() - usize::from(relative.ends_with("mod.rs"));
        let code = code(file);
        for name in [path, &"super::".repeat(depth)].iter().flat_map(|it| named_after(&code, it)) {
            let used = owners.get(name).copied().unwrap_or(name);
            if used != module && layer.get(used).is_some_and(|theirs| theirs >= own) {
                found.insert(format!("{} uses {used}", relative.display()));
            }
        }
    }
    found
}

#[test]
fn the_runtimes_modules_use_only_lower_layers() {
    let found = violations(&in_workspace("runtime/src/lib.rs"), "crate::", RUNTIME);
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_gpu_files_use_only_lower_layers() {
    let found = violations(&in_workspace("device/src/gpu/mod.rs"), "crate::gpu::", GPU);
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn every_way_to_use_a_higher_layer_is_found() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("low")).unwrap();
    for (file, text) in [
        ("lib.rs", "pub use high::{Other, Thing};"),
        ("high.rs", "use crate::low::Part;"),
        ("new.rs", ""),
        ("low/mod.rs", "use super::high;"),
        ("low/exported.rs", "use crate::{low::{a, b}, Thing};"),
        ("low/inline.rs", "fn f() { crate::high::g() }"),
        ("low/innocent.rs", "use super::high; use crate::low::{a, high}; // crate::high"),
    ] {
        fs::write(folder.path().join(file), text).unwrap();
    }
    let found = violations(&folder.path().join("lib.rs"), "crate::", &["low", "high"]);
    let uses = ["exported", "inline", "mod"].map(|file| format!("low/{file}.rs uses high"));
    assert_eq!(found, uses.into_iter().chain(["new has no layer".into()]).collect());
}

#[test]
fn no_vendor_is_named_above_the_devices() {
    let mut found = BTreeSet::new();
    for file in ["runtime/src", "shim/cuda/src"].map(in_workspace).iter().flat_map(|it| sources(it))
    {
        // `HipStream`, `HIP_STREAM` and `gfx1100` all count, and `Membership` does not.
        let (mut spaced, mut previous) = (String::new(), ' ');
        for letter in code(&file).replace("OpenCl", "Opencl").replace("OpenCL", "Opencl").chars() {
            spaced.extend((letter.is_uppercase() && previous.is_lowercase()).then_some(' '));
            spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
            previous = letter;
        }
        let named = words(&spaced).filter(|word| words(VENDORS_WORDS).any(|it| it == *word));
        found.extend(named.map(|word| format!("{}: {word}", file.display())));
    }
    assert!(found.is_empty(), "{found:#?}");
}
