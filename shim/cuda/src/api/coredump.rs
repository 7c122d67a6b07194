//! The settings of core dumps. A dump holds the state of NVIDIA's hardware for NVIDIA's debugger,
//! so none can be turned on. The other settings are reported back.

use crate::entry::{In, Out};
use anywarp_abi::cuda::*;
use anywarp_runtime::{Context, Result, fail};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

const MAX_TEXT_BYTES: usize = 1024;

/// A context's key for its own settings, in the storage that ends with it.
static KEY: u8 = 0;

/// By a context's id, or `None` for the process.
type Settings = BTreeMap<(Option<usize>, CUcoredumpSettings), Vec<u8>>;
static SETTINGS: Mutex<Settings> = Mutex::new(BTreeMap::new());

fn settings() -> std::sync::MutexGuard<'static, Settings> {
    SETTINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn default(which: CUcoredumpSettings) -> Result<Vec<u8>> {
    let path = |start| {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        format!("{start}.cuda.{}.{}\0", host.trim(), std::process::id()).into_bytes()
    };
    Ok(match which {
        CU_COREDUMP_ENABLE_ON_EXCEPTION
        | CU_COREDUMP_ENABLE_USER_TRIGGER
        | CU_COREDUMP_LIGHTWEIGHT => vec![0],
        CU_COREDUMP_TRIGGER_HOST => vec![1],
        CU_COREDUMP_FILE => path("core"),
        CU_COREDUMP_PIPE => path("corepipe"),
        CU_COREDUMP_GENERATION_FLAGS => vec![0; 4],
        _ => fail!(InvalidValue, "{which} is not a setting of core dumps"),
    })
}

fn is_text(which: CUcoredumpSettings) -> bool {
    matches!(which, CU_COREDUMP_FILE | CU_COREDUMP_PIPE)
}

fn get(
    owner: Option<usize>,
    which: CUcoredumpSettings,
    to: Out<u8>,
    room: Out<usize>,
) -> Result<()> {
    let given = [owner, None].iter().find_map(|&it| settings().get(&(it, which)).cloned());
    let value = given.map_or_else(|| default(which), Ok)?;
    if !to.is_wanted() {
        return room.set(value.len());
    }
    if room.read()? < value.len() {
        fail!(InvalidValue, "the setting needs {} bytes", value.len());
    }
    to.set_all(value.len(), value)
}

fn set(
    owner: Option<usize>,
    which: CUcoredumpSettings,
    from: In<u8>,
    size: Out<usize>,
) -> Result<()> {
    let most = if is_text(which) { MAX_TEXT_BYTES } else { default(which)?.len() };
    if from.optional().is_none() {
        return size.set(most);
    }
    let value = match from.list(size.read()?.min(most))? {
        text if is_text(which) => {
            text.iter().copied().take_while(|&it| it != 0).chain([0]).collect()
        }
        bytes => bytes.to_vec(),
    };
    if value.len() > most || !is_text(which) && value.len() < most {
        fail!(InvalidValue, "the setting has {most} bytes, or if it is a text at most as many");
    }
    if matches!(which, CU_COREDUMP_ENABLE_ON_EXCEPTION | CU_COREDUMP_ENABLE_USER_TRIGGER)
        && value != [0]
    {
        fail!(NotSupported, "core dumps for NVIDIA's debugger are not supported");
    }
    settings().insert((owner, which), value);
    Ok(())
}

entry_points! {
    fn cuCoredumpGetAttribute(which: CUcoredumpSettings, value: Out<u8>, size: Out<usize>) {
        get(Some(Context::current()?.id), which, value, size)
    }

    fn cuCoredumpGetAttributeGlobal(which: CUcoredumpSettings, value: Out<u8>, size: Out<usize>) {
        get(None, which, value, size)
    }

    fn cuCoredumpSetAttribute(which: CUcoredumpSettings, value: In<u8>, size: Out<usize>) {
        extern "C" fn forget(_context: usize, _key: usize, id: usize) {
            settings().retain(|(owner, _), _| *owner != Some(id));
        }
        let context = Context::current()?;
        if matches!(which, CU_COREDUMP_ENABLE_USER_TRIGGER | CU_COREDUMP_PIPE) {
            fail!(NotPermitted, "a core dump's trigger is set for the whole process");
        }
        context.store((&raw const KEY).addr(), context.id, Some(forget));
        set(Some(context.id), which, value, size)
    }

    fn cuCoredumpSetAttributeGlobal(which: CUcoredumpSettings, value: In<u8>, size: Out<usize>) {
        set(None, which, value, size)
    }
}
