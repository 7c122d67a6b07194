//! What libcublas and libcublasLt share.

pub mod driver;
pub mod entry;
pub mod handles;
pub mod release;
pub mod trace;
