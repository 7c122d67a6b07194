//! Bounds on what a file may ask for, so that a hostile one is refused before it uses up time or
//! memory. `docs/limits.md` lists them.

/// The text of one source file, also once it is decompressed.
pub const UNIT_BYTES: u64 = 512 << 20;

/// The functions and variables of a module.
pub const ITEMS: usize = 1 << 20;

/// Those of them that are not valid PTX. Recovering from one may read the rest of the text.
pub const BROKEN_ITEMS: usize = 100;

/// The addresses of variables in a module's initialisers, with four for one of 32 bits.
pub const RELOCATIONS: usize = 1 << 22;

/// The instructions and blocks of a kernel and the functions that it reaches.
pub const INSTRUCTIONS: usize = 2_000_000;

/// The registers that those use. A range such as `%r<N>` counts only for the members that are named.
pub const REGISTERS: usize = 1 << 22;

/// Braces within braces, in a function. ptxas gives up before this.
pub const NESTING: usize = 2048;

/// Declarations such as `%r<N>` in the scopes that are open.
pub const RANGES: usize = 4096;

/// The names of one such declaration, unless they are registers.
pub const RANGE_VARIABLES: u64 = 1024;
