//! The calls that one of anywarp's libraries makes while it serves a call of the program's. That
//! library writes the one line about a failure, under the name that the program knows.

use std::cell::Cell;
use std::mem::ManuallyDrop;

// Neither has a destructor: `exit` would run it before the exit handlers that still call us.
thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static CAUSE: ManuallyDrop<Cell<Option<String>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

pub fn enter() {
    DEPTH.set(DEPTH.get() + 1);
}

pub fn leave() {
    DEPTH.set(DEPTH.get() - 1);
}

pub fn is_inside() -> bool {
    DEPTH.get() != 0
}

pub fn replace_cause(cause: Option<String>) -> Option<String> {
    CAUSE.with(|kept| kept.replace(cause))
}
