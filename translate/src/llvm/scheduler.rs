//! Turns LLVM's instruction scheduler off for one compilation. Its only switch is the whole process's.

use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::{PoisonError, RwLock};

static OPTIONS: RwLock<()> = RwLock::new(());

thread_local! {
    static KEEPS_ORDER: Cell<bool> = const { Cell::new(false) };
}

/// Calls `compile`, whose instructions stay in the IR's order if `keeps_order`.
pub fn with_order<T>(keeps_order: bool, compile: impl FnOnce() -> T) -> T {
    let before = KEEPS_ORDER.replace(keeps_order);
    let result = compile();
    KEEPS_ORDER.set(before);
    result
}

/// Calls `generate` with the switch as this thread wants it.
pub(super) fn switched<T>(generate: impl FnOnce() -> T) -> T {
    if !KEEPS_ORDER.get() {
        let _shared = OPTIONS.read().unwrap_or_else(PoisonError::into_inner);
        return generate();
    }
    let _alone = OPTIONS.write().unwrap_or_else(PoisonError::into_inner);
    let set = |option: &'static CStr| {
        let words = [c"anywarp", option].map(CStr::as_ptr);
        // SAFETY: the strings are static, and no other thread generates code meanwhile.
        unsafe { LLVMParseCommandLineOptions(2, words.as_ptr(), c"".as_ptr()) }
    };
    set(c"-enable-misched=false");
    let result = generate();
    set(c"-enable-misched=true");
    result
}
