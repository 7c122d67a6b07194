//! The interface between compiled CPU code and the device that runs it.
//!
//! A kernel is one function, `extern "C" fn(*mut Block)`. Each warp has a frame, a [`Warp`] followed
//! by the registers that outlive a wait, and can stop at numbered points and resume there.

use serde::{Deserialize, Serialize};
use std::ffi::c_char;

pub const LANES: usize = 32;

/// The most shared memory that a block can have.
pub const SHARED_BYTES: u32 = 99 * 1024;

/// How far before and after shared memory code may read (and ignore), to load whole vectors.
pub const SHARED_SLACK: usize = 4096;

/// Position-independent code and constants, to be mapped at a page boundary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    #[serde(with = "serde_bytes")]
    pub code: Vec<u8>,
    /// The offset of the kernel's function in `code`.
    pub entry: u32,
    pub threads: u32,
    /// The distance between two warps' frames: a multiple of 64.
    pub frame_bytes: u32,
    /// What [`Block::arguments`] must be aligned to.
    pub argument_align: u32,
    pub schedule: Schedule,
    /// Where in [`Block::arguments`] the words lie that decide the way of every thread, if the
    /// kernel may have [an unrolled form](crate::Tier::Unrolled).
    pub sizes: Option<Vec<u32>>,
}

/// The values of [`Image::sizes`], and then zeros.
pub type Sizes = [u32; 6];

/// The function of an unrolled form. It runs `count` blocks, at least one, from [`Block::id`] on
/// along x, and returns how many it has run. It stops before a block that needs the usual form.
pub type UnrolledEntry = unsafe extern "C" fn(*mut Block, count: u32) -> u32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Schedule {
    /// One call runs the whole block: the warps run one after another, each up to the next barrier.
    Rounds,
    /// One call runs the lanes `Warp::resume_lanes` of `Block::warp` from `Warp::resume_point`,
    /// until each has exited or parked. The device decides who runs next.
    Parking {
        /// For each point, the frame offsets of the `u64` slots in use there that hold one value
        /// for all running lanes. They are saved when lanes park, and lanes that parked apart may
        /// resume together if theirs are equal. Point 0 is the kernel's start.
        scalars: Vec<Vec<u32>>,
        /// How much of a frame is not local memory.
        register_bytes: u32,
    },
}

/// What the running block knows.
#[repr(C)]
pub struct Block {
    /// See [`crate::launch`].
    pub arguments: *const u8,
    /// This and the first warp's frame are aligned to [`crate::launch::MAX_VARIABLE_ALIGNMENT`].
    pub shared: *mut u8,
    pub frames: *mut u8,
    pub id: [u32; 3],
    pub worker: u32,
    /// The warp to run, under [`Schedule::Parking`].
    pub warp: u32,
    /// Set by the code, which then returns at once: to the bits of [`crate::fault`].
    pub trapped: u32,
    /// The size of the workers' last caches together, or `u64::MAX` if unknown. A launch that moves
    /// more stores past them.
    pub cache_bytes: u64,
    pub helpers: Helpers,
}

/// What compiled code can ask of the host.
#[repr(C)]
pub struct Helpers {
    /// Parks `lanes` of the running warp at `point`, for a [`Wait`].
    pub park: unsafe extern "C" fn(*mut Block, *mut Warp, point: u32, lanes: u32, wait: u32),
    pub printf:
        unsafe extern "C" fn(*mut Block, format: *const c_char, arguments: *const u8) -> i32,
    /// `thread` is the linear index in the block.
    pub assert_failed: unsafe extern "C" fn(
        *mut Block,
        thread: u32,
        message: *const c_char,
        file: *const c_char,
        line: u32,
        function: *const c_char,
    ),
    pub nanoseconds: extern "C" fn() -> u64,
    /// The code traps if this returns anything but 0.
    pub check: unsafe extern "C" fn(*mut Block, *const Accesses) -> u32,
}

/// What a checked kernel's lanes are about to access.
#[repr(C)]
pub struct Accesses {
    /// Offsets are extended by their sign.
    pub addresses: [u64; LANES],
    /// Where the warp's local memory and the kernel's parameters start.
    pub local: u64,
    pub parameters: u64,
    /// For each lane.
    pub local_bytes: u32,
    pub parameter_bytes: u32,
    pub lanes: u32,
    /// The linear index in the block of lane 0.
    pub first_thread: u32,
    pub site: u32,
    pub bytes: u32,
    pub region: Region,
}

#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Region {
    Generic,
    Global,
    Shared,
    Local,
    Constant,
    Parameters,
}

/// Why lanes park.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// They may be spinning on memory: let others run.
    Yield,
    /// For the lanes in their `Warp::members`, with whom they trade their `Warp::offered`.
    Members,
    /// At barrier `Warp::barrier`.
    Barrier,
    /// They arrive at the barrier and go on.
    Arrive,
}

/// The start of a warp's frame.
#[repr(C, align(64))]
pub struct Warp {
    /// For [`Wait::Members`]: what each parking lane gives to the others.
    pub offered: [u32; LANES],
    /// For [`Wait::Members`]: whom each parking lane waits for.
    pub members: [u32; LANES],
    /// After [`Wait::Members`]: what the lanes in `arrived` offered.
    pub received: [u32; LANES],
    pub arrived: u32,
    pub resume_point: u32,
    pub resume_lanes: u32,
    /// The lanes that had not exited when this call began, under [`Schedule::Parking`].
    pub alive: u32,
    /// For a barrier: its number, and its thread count or 0 for the whole block.
    pub barrier: u32,
    pub barrier_threads: u32,
    /// For a barrier: the parking lanes whose predicate is true.
    pub votes: u32,
    /// After a barrier: how many threads arrived with a true predicate, and how many with a false one.
    pub true_votes: u32,
    pub false_votes: u32,
}
