//! The argument block that a kernel receives on every device: a [`Header`], the address of each
//! module variable that the program names, then the kernel's own parameters.

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub multiprocessor_count: u32,
    /// The device address of the module's const space.
    pub const_base: u64,
    /// The size of the module's const space.
    pub const_bytes: u64,
    /// Counts the context's launches.
    pub launch_id: u64,
}

/// The least alignment of the argument block, and of the parameters in it.
pub const ALIGNMENT: usize = 16;

/// The most alignment that a parameter keeps as a generic address. HIP gives arguments this much.
pub const MAX_PARAM_ALIGNMENT: u32 = 128;

/// The same for a shared or a local variable.
pub const MAX_VARIABLE_ALIGNMENT: u32 = 4096;

/// The alignment of the argument block, and of the parameters in it, if one asks for `param_align`.
pub fn alignment(param_align: u32) -> usize {
    ALIGNMENT.max(param_align.min(MAX_PARAM_ALIGNMENT) as usize)
}

/// Where the address of the program's `index`-th module variable lies, as a `u64`.
pub const fn global_offset(index: u32) -> usize {
    size_of::<Header>() + 8 * index as usize
}

/// Where the parameters start, for a program that names `global_count` module variables.
pub fn params_offset(global_count: u32, param_align: u32) -> usize {
    global_offset(global_count).next_multiple_of(alignment(param_align))
}
