//! What anywarp adds to a program between the front end and the compiler. It needs no LLVM, so the
//! application's process can use it.

#![forbid(unsafe_code)]

pub mod checks;
pub mod children;
pub mod clusters;
pub mod conditions;
mod definitions;
pub mod heap;
mod selectors;
pub mod sizes;
pub mod textures;

pub use selectors::{Selection, Selectors};

/// The device functions that anywarp defines for every module. Each may call later ones.
pub const BUILT_IN: &[anywarp_ptx::Library] = &[
    children::DEVICE_RUNTIME,
    heap::ALLOCATOR,
    conditions::SETTER,
    textures::SAMPLING,
    textures::SURFACES,
    clusters::TENSOR_COPIES,
];
