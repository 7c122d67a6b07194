//! `ANYWARP_RECORD`: the kernels that a run launched, for `anywarp precompile`. Users keep these
//! files, so a line holds only facts about the program, and none about this build.

use super::Kernel;
use super::key::Key;
use crate::{driver, log};
use anywarp_contract::{DEFAULT_STACK_BYTES, Variant};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

pub const FORMAT: u32 = 1;

/// One line of JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Launched {
    pub format: u32,
    pub kernel: String,
    /// The program or library that holds its PTX. Code made at run time has none.
    pub file: Option<String>,
    /// What chose among a fatbin's PTX: 86 for 8.6.
    pub capability: u32,
    pub block: [u32; 3],
    /// The values of its selectors, by their offsets among the parameters.
    pub parameters: BTreeMap<usize, u32>,
    pub variant: Variant,
    /// The program's limit for a thread's stack, if that mattered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<u32>,
    /// Whether it is one of anywarp's, which each build has its own text for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own: bool,
    /// Names PTX that the record itself holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// That module's units, in one of the lines that name it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ptx: Vec<String>,
}

/// Where a library's PTX can be found again. It is looked up only while launches are recorded.
#[derive(Default)]
pub(super) struct Origin {
    pub file: Option<PathBuf>,
    /// Set if the record must hold the PTX: to its name, once a line has it.
    pub module: Option<OnceLock<String>>,
}

/// Absolute, since the program may change its folder.
static PATH: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::path::absolute(std::env::var_os("ANYWARP_RECORD")?).ok());

pub(super) fn is_on() -> bool {
    PATH.is_some()
}

/// Adds the line for a kernel that has just got its code.
pub(super) fn note(kernel: &Kernel, key: &Key) {
    let (Some(path), Ok(driver)) = (&*PATH, driver::get()) else { return };
    let (library, mut ptx) = (&kernel.library, Vec::new());
    let name_module = || {
        ptx = library.ptx().map(|it| it.units().to_vec()).unwrap_or_default();
        blake3::hash(ptx.join("\0").as_bytes()).to_hex()[..32].to_owned()
    };
    let module = library.origin.module.as_ref().map(|it| it.get_or_init(name_module).clone());
    let launched = Launched {
        format: FORMAT,
        kernel: kernel.name.to_string(),
        file: library.origin.file.as_ref().map(|file| file.to_string_lossy().into_owned()),
        capability: driver.capability,
        block: key.block,
        parameters: key.selection.values(),
        variant: key.variant,
        stack: (key.stack_bytes != DEFAULT_STACK_BYTES).then_some(key.stack_bytes / 2),
        own: library.is_own,
        module,
        ptx,
    };
    let line = serde_json::to_string(&launched).expect("it is plain data") + "\n";
    if let Err(cause) = append(path, &line) {
        log::error(format_args!("cannot write {}: {cause}", path.display()));
    }
}

/// Adds lines in one write, as other processes may be adding theirs. The file may have been cut, or
/// saved as UTF-16. One that is no record is left as it is.
pub fn append(path: &Path, lines: &str) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    let length = file.metadata()?.len();
    if length == 0 {
        return file.write_all(lines.as_bytes());
    }
    let reader = File::open(path)?;
    let read = |at: u64, most: u64| {
        let mut bytes = vec![0; most.min(length - at) as usize];
        reader.read_exact_at(&mut bytes, at).map(|()| bytes)
    };
    let head = read(0, 256)?;
    let is_padding = |it: &&u8| it.is_ascii_whitespace() || b"\0\xef\xbb\xbf\xfe\xff".contains(it);
    if head.iter().find(|byte| !is_padding(byte)).is_some_and(|&byte| byte != b'{') {
        return Err(io::Error::other("it exists, and is no record of launches"));
    }
    let encode = |text: &str| match head[..] {
        [0xff, 0xfe, ..] => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xfe, 0xff, ..] => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => Vec::from(text),
    };
    let (mut bytes, newline) = (Vec::new(), encode("\n"));
    let unit = newline.len() as u64;
    if length % unit != 0 || read(length - unit, unit)? != newline {
        bytes.resize((length % unit) as usize, 0);
        bytes.extend(newline);
    }
    bytes.extend(encode(lines));
    file.write_all(&bytes)
}
