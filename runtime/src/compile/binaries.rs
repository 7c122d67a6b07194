//! What a GPU's driver compiles: from the disk cache, or else from a process that runs it.

use super::locate;
use super::process::{Process, Role};
use crate::cache::{BINARIES, Cache};
use crate::{Result, fail, log, settings};
use anywarp_contract::protocol;
use anywarp_device::driver_compiler::{Binaries, Build, Built, DRIVER};
use serde_bytes::ByteBuf;
use std::ffi::OsString;
use std::ptr::NonNull;
use std::sync::{Condvar, LazyLock, Mutex, OnceLock, PoisonError};

pub struct DriverBinaries;

static CACHE: LazyLock<Option<Cache>> = LazyLock::new(Cache::of_user);

static ENVIRONMENT: OnceLock<Vec<(OsString, OsString)>> = OnceLock::new();

/// Threads build side by side, up to one for each core.
struct Processes {
    idle: Vec<Process>,
    busy: usize,
}

static PROCESSES: Mutex<Processes> = Mutex::new(Processes { idle: Vec::new(), busy: 0 });
static FREED: Condvar = Condvar::new();

impl DriverBinaries {
    /// The driver has just read its settings. It must get the same in the other process, whatever
    /// the application does to its environment later.
    pub fn note_environment() -> &'static [(OsString, OsString)] {
        ENVIRONMENT.get_or_init(|| std::env::vars_os().collect())
    }
}

impl Binaries for DriverBinaries {
    fn cached(&self, key: &[u8]) -> Option<Vec<u8>> {
        CACHE.as_ref()?.load(BINARIES, &blake3::hash(key)).map(ByteBuf::into_vec)
    }

    fn build(&self, key: &[u8], build: &Build) -> anywarp_device::Result<Vec<u8>> {
        let binary = in_turn(build).map_err(|it| anywarp_device::Error::Failed(it.to_string()))?;
        log::debug(format_args!("{DRIVER} built a binary of {} bytes", binary.len()));
        CACHE.iter().for_each(|cache| cache.store(BINARIES, &blake3::hash(key), &binary));
        Ok(binary.into_vec())
    }
}

fn in_turn(build: &Build) -> Result<ByteBuf> {
    let most = std::thread::available_parallelism().map_or(1, usize::from);
    let lock = || PROCESSES.lock().unwrap_or_else(PoisonError::into_inner);
    let mut processes =
        FREED.wait_while(lock(), |it| it.busy >= most).unwrap_or_else(PoisonError::into_inner);
    processes.busy += 1;
    let process = processes.idle.pop().filter(Process::is_running);
    drop(processes);

    let outcome = ask(process, build);
    let mut processes = lock();
    processes.busy -= 1;
    FREED.notify_all();
    let (process, binary) = outcome?;
    processes.idle.push(process);
    Ok(binary)
}

/// A driver that has failed may be in any state, so only a success gives the process back.
fn ask(process: Option<Process>, build: &Build) -> Result<(Process, ByteBuf)> {
    let (request, environment) = (protocol::encode(build), DriverBinaries::note_environment());
    let start = |environment| {
        let role = Role::Driver { environment };
        Process::start(&locate::executable(), role, settings::compiler_caps()?)
    };
    let mut process = process.map_or_else(|| start(environment), Ok)?;
    let mut built = process.ask(&request)?;
    let amended = matches!(built, Built::NoDevice(_)).then(|| with_our_cpp_library(environment));
    if let Some(Some(environment)) = &amended {
        process = start(environment)?;
        built = process.ask(&request)?;
    }
    match built {
        Built::Binary(binary) => Ok((process, binary)),
        Built::NoDevice(cause) | Built::Failed(cause) => fail!(Unknown, "{cause}"),
    }
}

/// The driver may need a newer C++ library than the system's, which the compiler's process loads
/// before it. The one in this process is known to suit it.
fn with_our_cpp_library(environment: &[(OsString, OsString)]) -> Option<Vec<(OsString, OsString)>> {
    const SEARCH: &str = "LD_LIBRARY_PATH";
    // SAFETY: the names are C strings, and nothing is loaded or called.
    let function = unsafe {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        let library = NonNull::new(libc::dlopen(c"libstdc++.so.6".as_ptr(), flags))?;
        libc::dlsym(library.as_ptr(), c"_ZSt9terminatev".as_ptr())
    };
    let mut folders: Vec<OsString> =
        vec![anywarp_device::mapped_file(function as usize)?.parent()?.into()];
    let given = environment.iter().filter(|(name, value)| name == SEARCH && !value.is_empty());
    folders.extend(given.map(|(_, value)| value.clone()));
    Some([environment, &[(SEARCH.into(), folders.join(":".as_ref()))]].concat())
}
