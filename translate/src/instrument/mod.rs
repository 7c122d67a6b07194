//! What a developer can ask the compiler to show of its work. See `docs/compiler.md`.

pub mod timers;
pub mod trace;

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Numbers the kernels of this process.
static COMPILED: AtomicUsize = AtomicUsize::new(0);

/// Whether an environment variable is set, to something other than nothing or 0.
pub(crate) fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}

fn create_dump(extension: &str) -> Option<impl FnMut(&[u8]) + use<>> {
    let mut path = std::env::var_os("ANYWARP_DUMP")?;
    if path.as_encoded_bytes().ends_with(b"/") {
        path.push(format!("{}-{}", std::process::id(), COMPILED.load(Relaxed)));
    }
    path.push(format!(".{extension}"));
    let created = File::create(&path);
    let complain = move |error| eprintln!("anywarp: cannot write {}: {error}", path.display());
    let mut file = created.map_err(&complain).ok()?;
    Some(move |bytes: &[u8]| file.write_all(bytes).unwrap_or_else(&complain))
}

/// With `ANYWARP_DUMP=PREFIX`, saves a stage as `PREFIX.<extension>`. In a `FOLDER/`, each kernel
/// gets a prefix of its own.
pub(crate) fn dump<T: AsRef<[u8]>>(extension: &str, contents: impl FnOnce() -> T) {
    if let Some(mut write) = create_dump(extension) {
        write(contents().as_ref());
    }
}

/// Compiles one kernel with the timers and the trace that the environment asks for.
pub(crate) fn as_asked<T>(compile: impl FnOnce() -> T) -> T {
    COMPILED.fetch_add(1, Relaxed);
    let traced = || match create_dump("passes.txt") {
        // Each step is written at once, as the next may be the one that panics.
        Some(mut write) => trace::observe(
            move |step| {
                write(format!("// after {}\n{}\n", step.pass.name(), step.after).as_bytes())
            },
            compile,
        ),
        None => compile(),
    };
    if !is_set("ANYWARP_TIME_PASSES") {
        return traced();
    }
    let (result, times) = timers::measure(traced);
    eprint!("{times}");
    result
}
