//! What every GPU adds to a launch: its reports, its slab, and its grid in pieces.

use super::memory::Allocation;
use super::native::Gpu;
use super::pieces;
use super::reports::Channel;
use super::stream::Stream;
use crate::{Error, Launch, MAX_SHARED_BYTES, Memory, MemoryKind, Monitor, Result, Workspace};
use anywarp_contract::Variant;
use anywarp_contract::gpu::{Dispatch, SLAB_ALIGNMENT};
use anywarp_contract::launch::Header;
use smallvec::SmallVec;
use std::sync::Once;

/// A stream's slab has room for this many of the largest blocks on each multiprocessor.
const SLABS_PER_MULTIPROCESSOR: u32 = 4;

/// What a kernel's code needs for one launch.
pub struct Needs {
    pub variant: Variant,
    pub reports: bool,
    /// In a work-group.
    pub work_items: u32,
    /// Fixed and dynamic.
    pub shared_bytes: u32,
    /// The most of those that the code can have on the chip.
    pub room: u32,
}

impl Needs {
    /// See [`crate::Code::variant_needed`].
    pub fn other_variant(&self, header: &Header) -> Option<Variant> {
        match self.variant {
            Variant::Slab => None,
            _ if self.shared_bytes > self.room => Some(Variant::Slab),
            Variant::Plain if header.grid[0].checked_mul(self.work_items).is_none() => {
                Some(Variant::Pieces)
            }
            _ => None,
        }
    }
}

pub fn header(launch: &Launch) -> Header {
    assert!(size_of_val(launch.arguments.as_slice()) >= size_of::<Header>());
    // SAFETY: an argument block starts with a header.
    unsafe { launch.arguments.as_ptr().cast::<Header>().read() }
}

/// The address of the stream's slab, and how many blocks of `stride` bytes it holds.
fn use_slab(gpu: &'static dyn Gpu, stream: &mut Stream, stride: u32) -> Result<(u64, usize)> {
    let blocks = SLABS_PER_MULTIPROCESSOR * gpu.properties().multiprocessors;
    let bytes = blocks.saturating_mul(MAX_SHARED_BYTES + SLAB_ALIGNMENT);
    let slab = match stream.slab.take() {
        Some(slab) => slab,
        None => Allocation::new(gpu, bytes as usize + SLAB_ALIGNMENT as usize, MemoryKind::Device)
            .map_err(|error| error.or_no_room("shared memory beyond the GPU's own"))?,
    };
    let start = stream.slab.insert(slab).address().next_multiple_of(SLAB_ALIGNMENT.into());
    Ok((start, (bytes / stride) as usize))
}

/// The address of the stream's workspace.
fn use_workspace(stream: &mut Stream, zeros: usize) -> Result<u64> {
    let bytes = Workspace::bytes(stream.gpu.properties()) + Workspace::ALIGNMENT;
    let memory = match stream.workspace.take() {
        Some(memory) => memory,
        None => Allocation::new(stream.gpu, bytes, MemoryKind::Device)
            .map_err(|error| error.or_no_room("what the blocks of a cluster share"))?,
    };
    let start =
        stream.workspace.insert(memory).address().next_multiple_of(Workspace::ALIGNMENT as u64);
    if !stream.has_zeros {
        // SAFETY: the stream keeps the memory.
        unsafe { stream.native.fill(start, &[0; 4], zeros / 4) }?;
        stream.has_zeros = true;
    }
    Ok(start)
}

/// Has `queue` launch each piece of the grid. It gets the stream, the argument block with its
/// [`Dispatch`], and the piece's size in work-groups.
pub fn in_pieces(
    launch: &Launch,
    needs: &Needs,
    stream: &mut Stream,
    monitor: &Monitor,
    mut queue: impl FnMut(&mut Stream, &mut [u128], [u32; 3]) -> Result<()>,
) -> Result<()> {
    let (gpu, name) = (stream.gpu, &launch.name);
    if let Some(variant) = needs.other_variant(&header(launch)) {
        return Err(Error::Failed(format!("this launch of {name} needs its {variant:?} variant")));
    }

    let mut dispatch = Dispatch::default();
    if needs.reports {
        Channel::prepare(&mut stream.channel, gpu, stream.native, monitor, name, &mut dispatch)?;
    }
    let (mut stride, mut most_blocks) = (0, usize::MAX);
    if needs.variant == Variant::Slab {
        let (asked, has) = (needs.shared_bytes, needs.room);
        if asked > MAX_SHARED_BYTES + SLAB_ALIGNMENT {
            return Err(Error::Unsupported(format!("a block with {asked} bytes of shared memory")));
        }
        static SAID: Once = Once::new();
        SAID.call_once(|| {
            gpu.notify(format_args!(
                "kernel {name} needs {asked} bytes of shared memory and the GPU has room for {has}, \
                 so such kernels keep the rest in global memory, which is slower"
            ))
        });
        stride = asked.saturating_sub(has).max(has / 2).next_multiple_of(SLAB_ALIGNMENT);
        (dispatch.slab, most_blocks) = use_slab(gpu, stream, stride)?;
    }
    // Drivers count a grid's width in work-items, in 32 bits.
    let grid = launch.grid.map(|size| size as usize);
    let piece = pieces::largest(grid, (u32::MAX / needs.work_items) as usize, most_blocks);
    let row_stride = stride * piece[0] as u32;
    dispatch.slab_strides = [stride, row_stride, row_stride * piece[1] as u32];

    let mut arguments = SmallVec::<[u128; 32]>::from_slice(&launch.arguments);
    if let Some(workspace) = launch.workspace {
        workspace.announce(use_workspace(stream, workspace.zeros)?, &mut arguments);
    }
    arguments.resize(arguments.len() + size_of::<Dispatch>().div_ceil(size_of::<u128>()), 0);
    for (first, extent) in pieces::of(grid, piece) {
        let [first_block, groups] = [first, extent].map(|it| it.map(|number| number as u32));
        let end = arguments[launch.arguments.len()..].as_mut_ptr().cast::<Dispatch>();
        // SAFETY: the arguments end with room for this.
        unsafe { end.write(Dispatch { first_block, ..dispatch }) };
        queue(stream, &mut arguments, groups).map_err(|error| match error {
            Error::Failed(cause) => Error::Failed(format!("cannot launch kernel {name}: {cause}")),
            other => other,
        })?;
    }
    Ok(())
}
