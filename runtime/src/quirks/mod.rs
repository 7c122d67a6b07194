//! What known applications need in order to run here. Other programs get none of it.

mod environment;
mod flags;
mod loaded;
mod table;

pub use flags::with_flags;
use loaded::Loaded;

use crate::{log, settings};
use std::ffi::{CStr, OsString, c_char};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs};
use table::{CAPABILITIES, Capability, Key, QUIRKS, Quirk, Remedy};

/// The variable that `--no-quirks` sets.
pub const OFF: &str = "ANYWARP_NO_QUIRKS";

/// A change in what libcuda itself does. It holds for the rest of the process.
#[derive(Clone, Copy, Debug)]
pub enum Switch {
    /// Streams that synchronise with the legacy one also run in the order of submission.
    OrderedStreams,
    /// `stat` finds the file of NVIDIA's kernel driver.
    DriverFile,
}

static SWITCHES: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

impl Switch {
    pub fn is_on(self) -> bool {
        SWITCHES[self as usize].load(Relaxed)
    }
}

/// For when libcuda is loaded, which under a preload is before any program's `main`.
pub fn apply_at_start() {
    if loaded::has_global(c"Py_Initialize") && !settings::is_set(OFF) {
        QUIRKS.iter().filter(|it| matches!(it.key, Key::Python)).for_each(Quirk::apply);
    }
}

/// Looks at the files that were loaded since the last call. It costs little if there are none.
pub fn apply_to_new_files() {
    loaded::for_each_new(|file| {
        if let Some(constants) = (!settings::is_set(OFF)).then(|| file.constants()).flatten() {
            QUIRKS.iter().filter(|it| it.key.fits(file, &constants)).for_each(Quirk::apply);
        }
    });
}

/// The compute capability at which the application in this file takes its PTX, if it is a known one.
pub(crate) fn capability_of(file: &Path) -> Option<u32> {
    let (folder, name) = (file.parent()?.file_name().unwrap_or_default(), file.file_name()?);
    let path = format!("{}/{}", folder.display(), name.display()).to_lowercase();
    let fits = |quirk: &&Capability| {
        quirk.paths.iter().any(|word| path.contains(word))
            && loaded::constants(file, &[])
                .is_some_and(|it| memchr::memmem::find(&it, quirk.text.as_bytes()).is_some())
    };
    let Capability { application, capability, .. } =
        CAPABILITIES.iter().filter(|_| !settings::is_set(OFF)).find(fits)?;
    log::info(format_args!("quirk for {application}: capability {capability}"));
    Some(*capability)
}

impl Key {
    fn fits(&self, file: &Loaded, constants: &[u8]) -> bool {
        let holds = |text: &str| memchr::memmem::find(constants, text.as_bytes()).is_some();
        match *self {
            Self::Text(text) => holds(text),
            Self::TextBefore(text, function, fixed) => {
                holds(text) && version(file, function).is_none_or(|version| version < fixed)
            }
            Self::Python => false,
        }
    }
}

fn version(file: &Loaded, function: &CStr) -> Option<[u32; 3]> {
    // SAFETY: the table names a function that takes nothing and returns a C string.
    let text = unsafe {
        let function: extern "C" fn() -> *const c_char =
            std::mem::transmute(file.symbol(function)?);
        CStr::from_ptr(function().as_ref()?)
    };
    let numbers: Result<Vec<u32>, _> = text.to_str().ok()?.split('.').map(str::parse).collect();
    numbers.ok()?.try_into().ok()
}

impl Quirk {
    fn apply(&self) {
        let set = |name: &str, value: &dyn Fn() -> Option<OsString>| {
            if let Some(value) = env::var_os(name).is_none().then(value).flatten() {
                environment::add(name, &value);
                log::info(format_args!(
                    "quirk for {}: {name}={}",
                    self.application,
                    value.display()
                ));
            }
        };
        for remedy in self.remedies {
            match *remedy {
                Remedy::Set(name, value) => set(name, &|| Some(value.into())),
                Remedy::Cache(name, framework) => set(name, &|| Some(framework.folder()?.into())),
                Remedy::CondaFile { name, package, file } => {
                    set(name, &|| Some(conda_environment(package)?.join(file).into()));
                }
                Remedy::Turn(switch) => {
                    if !SWITCHES[switch as usize].swap(true, Relaxed) {
                        log::info(format_args!("quirk for {}: {switch:?}", self.application));
                    }
                }
            }
        }
    }
}

/// The environment in whose `bin` the program lies, if it has `package`.
fn conda_environment(package: &str) -> Option<PathBuf> {
    let prefix = env::current_exe().ok()?.ancestors().nth(2)?.to_owned();
    let mut records = fs::read_dir(prefix.join("conda-meta")).ok()?.flatten();
    // A record is named PACKAGE-VERSION-BUILD.json.
    let has_package =
        records.any(|it| it.file_name().to_string_lossy().rsplitn(3, '-').nth(2) == Some(package));
    has_package.then_some(prefix)
}
