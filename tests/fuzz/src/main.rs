//! Writes each target's seeds into its own folder within the one that is named.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let root = PathBuf::from(env::args_os().nth(1).ok_or(io::Error::other("name a folder"))?);
    for target in anywarp_fuzz::TARGETS {
        let folder = root.join(target.name);
        fs::create_dir_all(&folder)?;
        for seed in (target.seeds)() {
            fs::write(folder.join(blake3::hash(&seed).to_hex().as_str()), seed)?;
        }
    }
    Ok(())
}
