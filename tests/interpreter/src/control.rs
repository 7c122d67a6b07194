//! Special registers and failed assertions.

use super::memory::Spaces;
use super::{Fault, Launch};
use anywarp_ptx::ir::{Special, WARP_SIZE};

/// Which thread is running, and when.
pub struct Identity<'a> {
    pub launch: &'a Launch,
    pub launch_id: u64,
    pub block: [u32; 3],
    /// The thread's linear index in its block.
    pub thread: u32,
    /// Both clocks count the interpreter's steps.
    pub steps: u64,
}

impl Identity<'_> {
    pub fn special(&self, special: Special) -> u64 {
        u64::from(match special {
            Special::ThreadId(axis) => {
                coordinates(self.thread.into(), self.launch.block)[usize::from(axis)]
            }
            Special::BlockSize(axis) => self.launch.block[usize::from(axis)],
            Special::BlockId(axis) => self.block[usize::from(axis)],
            Special::GridSize(axis) => self.launch.grid[usize::from(axis)],
            Special::LaneId => self.thread % WARP_SIZE,
            Special::WarpId => self.thread / WARP_SIZE,
            Special::MultiprocessorId => 0,
            Special::MultiprocessorCount => 1,
            Special::DynamicSharedBytes => self.launch.dynamic_shared_bytes,
            Special::Clock | Special::Timer => return self.steps,
            Special::LaunchId => return self.launch_id,
        })
    }
}

/// The place of the `index`-th element of `shape`, where x varies fastest.
pub fn coordinates(index: u64, shape: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = shape.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}

/// The fault for `__assertfail`, unless reading its strings raises another.
pub fn failed_assertion(spaces: &mut Spaces, src: &[u64]) -> Result<Fault, Fault> {
    let mut text = |address| {
        spaces.string(address, usize::MAX).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let (message, file, function) = (text(src[0])?, text(src[1])?, text(src[3])?);
    Ok(Fault::Assert { message, file, line: src[2] as u32, function })
}
