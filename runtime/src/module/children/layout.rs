//! The host's side of `kernels/children/mailbox.h`: a header, the records, and then the facts.

use crate::Handle;
use crate::module::Shape;
use anywarp_device::Place;

/// The size of the header and of a record, and the alignment of both.
pub const UNIT: usize = 64;

/// What a copy or a set takes.
pub const COPY_BYTES: usize = 3 * UNIT;

/// The header's counters, which start at zero for each grid. The room for records follows them.
pub const COUNTER_BYTES: usize = 40;
pub const CAPACITY_OFFSET: usize = 48;

/// In the order of `Cause` in `kernels/children/errors.h`.
const CAUSES: [&str; 20] = [
    "the function is not a kernel of its module",
    "anywarp cannot read the kernel that it asks about",
    "the grid or the block is empty, or more than the device or the kernel allows",
    "a launch has more dynamic shared memory than the kernel's MAX_DYNAMIC_SHARED_SIZE_BYTES",
    "a buffer of parameters has the wrong size, is used twice, or is not from cudaGetParameterBuffer",
    "too many launches are pending (cudaLimitDevRuntimePendingLaunchCount sets how many may be)",
    "pending launches have filled their memory (cudaLimitDevRuntimePendingLaunchCount sets its size)",
    "the stream was not made in a kernel",
    "the event was not made in a kernel",
    "the flags are not valid: a stream needs cudaStreamNonBlocking, an event cudaEventDisableTiming",
    "the tail and fire-and-forget streams take no events",
    "a kernel can only copy from the device to the device",
    "the rows or slices of a copy or a set exceed their pitch",
    "a copy or a set names null, an array, or local or shared memory",
    "there is no such device",
    "the limit is not supported",
    "a pointer is null, or a number is out of range",
    "a graph can only be launched into one of the three streams for graphs",
    "the graph is not instantiated for the device and uploaded, or the kernel is in no graph",
    "a graph can launch itself only once, and only as a tail launch",
];

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

fn wide(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]))
}

/// What a grid has left in the header.
pub struct Counters {
    pub used_bytes: u64,
    /// A bit for each cause for which a call has failed.
    pub causes: u32,
    pub are_zero: bool,
}

impl Counters {
    pub fn read(header: &[u8]) -> Self {
        let are_zero = header[..COUNTER_BYTES].iter().all(|&byte| byte == 0);
        Self { used_bytes: wide(header, 8), causes: word(header, 32), are_zero }
    }
}

pub fn causes(bits: u32) -> impl Iterator<Item = &'static str> {
    (0..).zip(CAUSES).filter(move |(bit, _)| bits >> bit & 1 != 0).map(|(_, cause)| cause)
}

pub enum Request {
    Launch { kernel: u32, shape: Shape, params: Box<[u8]> },
    Copy { to: Place, from: Place, extent: [usize; 3] },
    Set { to: Place, value: u8, extent: [usize; 3] },
    Graph { handle: Handle, is_tail: bool },
}

/// The committed records, in the order in which they must run. `None` if a stray store has damaged them.
pub fn requests(mut bytes: &[u8]) -> Option<Vec<Request>> {
    let mut found = Vec::new();
    while bytes.len() >= UNIT && word(bytes, 0) != 0 {
        let (record, rest) = bytes.split_at_checked(word(bytes, 0) as usize)?;
        let (head, payload) = record.split_at_checked(UNIT)?;
        bytes = rest;
        let field = |index: usize| word(head, 4 * index);
        let (kind, order, is_tail) = (field(1), field(2), field(3));
        let numbers = |first: usize| [0, 1, 2].map(|it| wide(payload, 8 * (first + it)) as usize);
        let place = |first| {
            let [address, row_pitch, slice_pitch] = numbers(first);
            Place { address: address as u64, row_pitch, slice_pitch, on_host: false }
        };
        let request = match (kind, record.len()) {
            (0, _) => continue,
            (1, _) => {
                let (grid, block) = ([6, 7, 8].map(field), [9, 10, 11].map(field));
                let shape = Shape {
                    grid,
                    block,
                    dynamic_shared_bytes: field(5),
                    cooperative: false,
                    cluster: None,
                };
                Request::Launch { kernel: field(4), shape, params: payload.into() }
            }
            (2, COPY_BYTES) => Request::Copy { to: place(0), from: place(3), extent: numbers(6) },
            (3, COPY_BYTES) => {
                Request::Set { to: place(0), value: place(3).address as u8, extent: numbers(6) }
            }
            (4, _) => Request::Graph { handle: wide(head, 48) as Handle, is_tail: is_tail != 0 },
            _ => return None,
        };
        found.push(((is_tail, order), request));
    }
    found.sort_by_key(|(place, _)| *place);
    Some(found.into_iter().map(|(_, request)| request).collect())
}
