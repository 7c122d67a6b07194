//! What the quirks need of the library: a constructor, and two of PyTorch's symbols.

use anywarp_runtime::quirks::{self, Loaded, Switch};
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        quirks::apply_at_start();
    }
    construct
};

type Getter = unsafe extern "C" fn(*const c_void) -> bool;

/// PyTorch asks two getters before it chooses cuDNN for anything, and otherwise uses its own
/// kernels. No environment variable does the same, so a preloaded libcuda stands in front of them.
macro_rules! cudnn_getter {
    ($name:ident, $symbol:literal) => {
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn $name(context: *const c_void) -> bool {
            static PYTORCHS: OnceLock<Option<Getter>> = OnceLock::new();
            let find = || hidden_by($name, concat!($symbol, "\0"));
            // SAFETY: PyTorch's own getter takes what its caller gave us.
            !is_cudnn_off() && PYTORCHS.get_or_init(find).is_none_or(|it| unsafe { it(context) })
        }
    };
}

// Convolutions, batch norm, RNNs, CTC loss and grid sampling.
cudnn_getter!(cudnn_is_enabled, "_ZNK2at7Context16userEnabledCuDNNEv");
cudnn_getter!(cudnn_attention_is_enabled, "_ZNK2at7Context19userEnabledCuDNNSDPEv");

/// A script may ask before it uses CUDA.
fn is_cudnn_off() -> bool {
    if !Switch::NoCudnn.is_on() {
        quirks::apply_to_new_files();
    }
    Switch::NoCudnn.is_on()
}

/// `RTLD_NEXT` would not find it, since Python loads PyTorch with `RTLD_LOCAL`.
fn hidden_by(ours: Getter, symbol: &str) -> Option<Getter> {
    let symbol = CStr::from_bytes_with_nul(symbol.as_bytes()).ok()?;
    let mut found = Loaded::all().into_iter().filter_map(|file| file.symbol(symbol));
    let theirs = found.find(|address| address.as_ptr() != ours as *mut c_void)?;
    // SAFETY: the name says what type the function has.
    Some(unsafe { std::mem::transmute::<*mut c_void, Getter>(theirs.as_ptr()) })
}
