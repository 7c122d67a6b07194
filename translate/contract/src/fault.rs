//! Why compiled code ends a launch. Each cause is a bit, as lanes of one warp may have several.

/// Set with every cause but [`ASSERTION`].
pub const TRAP: u32 = 1;
pub const STACK_OVERFLOW: u32 = 2;
pub const FOREIGN_FUNCTION: u32 = 4;
pub const STARVATION: u32 = 8;
pub const ASSERTION: u32 = 16;
pub const BAD_HANDLE: u32 = 32;
pub const OUTSIDE_SURFACE: u32 = 64;

/// Above every combination.
pub const END: u32 = 128;
