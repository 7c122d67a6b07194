//! The verifier of the middle end's IR, which runs after each pass where [`is_on`].

/// Returns a fault unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

mod flow;
mod invariant;
mod well_formed;

pub use invariant::{Invariant, Invariants};

use crate::instrument::{self, trace};
use crate::ir::Body;
use std::sync::LazyLock;

/// What is wrong, and where.
type Checked = Result<(), String>;

/// It is on in a debug build, with `ANYWARP_VERIFY=1`, and while passes are traced or dumped.
pub fn is_on() -> bool {
    static ASKED: LazyLock<bool> = LazyLock::new(|| instrument::is_set("ANYWARP_VERIFY"));
    cfg!(debug_assertions) || *ASKED || trace::is_on()
}

/// Checks the rules that always hold, and then the invariants that the body claims.
pub fn check(kernel: &Body) -> Checked {
    well_formed::check(kernel)?;
    flow::check(kernel)?;
    invariant::check_removed(kernel)
}
