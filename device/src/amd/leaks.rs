//! ROCm never frees some of what it allocates. LeakSanitizer would fail a CUDA program for that.

use std::marker::PhantomData;
use std::sync::LazyLock;

type Switch = extern "C" fn();

/// Those that turn it off and on for the calling thread, if the program has it.
static SWITCHES: LazyLock<Option<[Switch; 2]>> = LazyLock::new(|| {
    let program = libloading::os::unix::Library::this();
    // SAFETY: this is the functions' type, and the sanitizer is never unloaded.
    let find = |name: &[u8]| unsafe { program.get::<Switch>(name) }.ok().map(|symbol| *symbol);
    Some([find(b"__lsan_disable")?, find(b"__lsan_enable")?])
});

/// While it lives, what this thread allocates is no leak.
pub struct Excuse(PhantomData<*const ()>);

impl Excuse {
    pub fn begin() -> Self {
        SWITCHES.inspect(|[disable, _]| disable());
        Self(PhantomData)
    }
}

impl Drop for Excuse {
    fn drop(&mut self) {
        SWITCHES.inspect(|[_, enable]| enable());
    }
}
