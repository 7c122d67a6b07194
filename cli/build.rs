use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // The runtime keys its cache of compiled kernels on the compiler's build id.
    println!("cargo::rustc-link-arg-bins=-Wl,--build-id");
    list_own_ptx()
}

/// For `anywarp precompile`, which compiles the libraries' kernels without loading the libraries.
fn list_own_ptx() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../kernels");
    let (mut paths, mut lines) = (vec![Path::new("../kernels").canonicalize()?], Vec::new());
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| entry.map(|it| paths.push(it.path())))?;
        } else if path.extension().is_some_and(|it| it == "ptx") {
            lines.push(format!("include_str!({path:?}),\n"));
        }
    }
    lines.sort();
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(folder.join("own_ptx.rs"), format!("[\n{}]", lines.concat()))
}
