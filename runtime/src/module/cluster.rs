//! A launch's cluster: whether its shape is allowed, and how its blocks are arranged on the device.

use super::{Description, Function, MAX_BLOCK_THREADS, Shape};
use crate::{Result, fail};
use anywarp_augment::clusters::{self, Arrangement, Layout, SpreadParams};
use anywarp_contract::launch::{Header, MAX_VARIABLE_ALIGNMENT};
use anywarp_device::{MAX_SHARED_BYTES, Workspace};
use std::mem::offset_of;

/// The most blocks in a cluster, and the most if the kernel allows a size that is not portable.
const PORTABLE_BLOCKS: u32 = 8;
const MOST_BLOCKS: u32 = 16;

fn volume(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

fn show([x, y, z]: [u32; 3]) -> String {
    format!("{x}x{y}x{z}")
}

impl Function {
    /// From the kernel's directive, or else from the attributes that the program has set.
    fn required_cluster(&self, kernel: &Description) -> Option<[u32; 3]> {
        let set = self.preferences().cluster.map(|size| size.unwrap_or(0));
        kernel.cluster.required.or((set != [0; 3]).then_some(set))
    }

    fn most_cluster_blocks(&self, kernel: &Description) -> u32 {
        let is_allowed = self.preferences().allows_large_clusters == Some(true);
        let most = if is_allowed { MOST_BLOCKS } else { PORTABLE_BLOCKS };
        kernel.cluster.most_blocks.map_or(most, |own| own.min(most))
    }

    /// The cluster of a launch that names `given`.
    fn cluster(&self, kernel: &Description, given: Option<[u32; 3]>) -> Result<Option<[u32; 3]>> {
        let (name, required) = (&self.kernel.name, self.required_cluster(kernel));
        let Some(shape) = given.or(required) else {
            if kernel.cluster.is_explicit {
                fail!(InvalidClusterSize, "kernel {name} needs the shape of a cluster");
            }
            return Ok(None);
        };
        if let Some(required) = required.filter(|&required| required != shape) {
            let (shape, required) = (show(shape), show(required));
            fail!(
                InvalidClusterSize,
                "kernel {name} has a cluster of {shape}, but requires {required}"
            );
        }
        let most = self.most_cluster_blocks(kernel);
        if !(1..=most.into()).contains(&volume(shape)) {
            let shape = show(shape);
            fail!(
                InvalidClusterSize,
                "kernel {name} has a cluster of {shape}, but allows 1 to {most} blocks"
            );
        }
        Ok(Some(shape))
    }

    /// `None` if the device cannot run so many such blocks together.
    fn arrangement(
        &self,
        kernel: &Description,
        launch: &Shape,
        blocks: u32,
    ) -> Option<Arrangement> {
        let (usage, device) = (kernel.cluster_usage, self.module.context.device);
        if !usage.meets && !usage.maps {
            return Some(Arrangement::Apart);
        }
        let (threads, stride) =
            (volume(launch.block) as u32, usage.stride(launch.dynamic_shared_bytes));
        let (properties, shared) = (device.properties(), blocks.saturating_mul(stride));
        let can_fuse = threads.is_multiple_of(32)
            && threads * blocks <= MAX_BLOCK_THREADS
            && shared.saturating_add(usage.barrier_bytes(blocks)) <= properties.shared_bytes
            && !usage.has_rich_barriers
            && !launch.cooperative;
        if blocks == 1 || can_fuse {
            return Some(Arrangement::Fused { stride: if blocks == 1 { 0 } else { stride } });
        }
        // A slab would have the grid launched in pieces, which may end within a cluster.
        let relocates = usage.maps || stride >= properties.shared_bytes;
        let each = properties.occupancy(threads, if relocates { 0 } else { stride });
        // Intel's CPU runtime may run one block at a time, whatever cores it reports.
        let fits = device.backend.holds_waiting_blocks()
            || properties.board.is_some() && blocks <= each * properties.multiprocessors;
        fits.then_some(Arrangement::Spread { stride: relocates.then_some(stride) })
    }

    /// Checks a launch's cluster. Gives its grid in blocks, and its layout if the code depends on one.
    pub(super) fn arrange(
        &self,
        kernel: &Description,
        launch: &Shape,
    ) -> Result<([u32; 3], Option<Layout>)> {
        let (name, usage, mut grid) = (&self.kernel.name, kernel.cluster_usage, launch.grid);
        let shared =
            usage.stride(launch.dynamic_shared_bytes).saturating_add(usage.barrier_bytes(1));
        if (usage.meets || usage.maps) && shared > MAX_SHARED_BYTES + MAX_VARIABLE_ALIGNMENT {
            fail!(
                NotSupported,
                "kernel {name} has too much shared memory, at its alignment, for a cluster"
            );
        }
        let Some(shape) = self.cluster(kernel, launch.cluster)? else { return Ok((grid, None)) };
        if kernel.cluster.grid_counts_clusters {
            grid = [0, 1, 2].map(|axis| grid[axis].saturating_mul(shape[axis]));
        }
        if (0..3).any(|axis| {
            !grid[axis].is_multiple_of(shape[axis]) || grid[axis] > super::MAX_GRID[axis]
        }) {
            let (grid, shape) = (show(grid), show(shape));
            fail!(
                InvalidClusterSize,
                "kernel {name} has a grid of {grid}, which clusters of {shape} do not make up"
            );
        }
        let blocks = volume(shape) as u32;
        let Some(arrangement) = self.arrangement(kernel, launch, blocks) else {
            fail!(
                InvalidClusterSize,
                "kernel {name}: the device cannot run a cluster of {blocks} such blocks at once"
            );
        };
        // Tickets have 32 bits, and so has a driver's count of a grid's width, in waves of up to 64 lanes.
        let width = u64::from(grid[0]) * 2 * volume(launch.block).next_multiple_of(32);
        if matches!(arrangement, Arrangement::Spread { .. })
            && volume(grid).max(width) > u32::MAX.into()
        {
            fail!(
                NotSupported,
                "kernel {name}: a grid of {} is too large for such clusters",
                show(grid)
            );
        }
        Ok((grid, usage.depends.then_some(Layout { shape, arrangement })))
    }

    /// How many of a launch's clusters the device keeps resident. Without a cluster, each block is one.
    pub fn resident_clusters(&self, launch: &Shape) -> Result<u32> {
        let kernel = self.kernel.description()?;
        let blocks = self.cluster(&kernel, launch.cluster)?.map_or(1, |it| volume(it) as u32);
        self.resident_clusters_of(&kernel, launch, blocks)
    }

    /// The most blocks that a cluster of this launch could have.
    pub fn largest_cluster(&self, launch: &Shape) -> Result<u32> {
        let kernel = self.kernel.description()?;
        if let Some(required) = self.required_cluster(&kernel) {
            return Ok(volume(required).min(u32::MAX.into()) as u32);
        }
        for blocks in (1..=self.most_cluster_blocks(&kernel)).rev() {
            if self.resident_clusters_of(&kernel, launch, blocks)? > 0 {
                return Ok(blocks);
            }
        }
        Ok(0)
    }

    fn resident_clusters_of(
        &self,
        kernel: &Description,
        launch: &Shape,
        blocks: u32,
    ) -> Result<u32> {
        let (threads, dynamic) =
            (volume(launch.block).min(u32::MAX.into()) as u32, launch.dynamic_shared_bytes);
        let (each, device) =
            (self.occupancy(threads, dynamic as usize)?, self.module.context.device.properties());
        let all = |each: u32| each * device.multiprocessors;
        // The code of a cluster that meets is not that which the query compiles, so this holds for any.
        Ok(match (each > 0).then(|| self.arrangement(kernel, launch, blocks)).flatten() {
            None => 0,
            Some(_) if blocks == 1 => all(each),
            Some(Arrangement::Apart) => (all(each) / blocks).max(1),
            Some(Arrangement::Fused { stride }) => {
                let shared = blocks * stride + kernel.cluster_usage.barrier_bytes(blocks);
                all(device.occupancy(blocks * threads, shared))
            }
            Some(Arrangement::Spread { .. }) => {
                let shared = kernel.static_shared_bytes + dynamic;
                (all(each.min(device.occupancy(threads, shared))) / blocks).max(1)
            }
        })
    }
}

/// The bytes that a layout adds to the parameters.
pub(super) fn further_bytes(layout: Option<Layout>, kernel: &Description) -> usize {
    match layout.map(|it| it.arrangement) {
        Some(Arrangement::Spread { .. }) => {
            (SpreadParams::offset(kernel.param_bytes) - kernel.param_bytes) as usize
                + size_of::<SpreadParams>()
        }
        _ => 0,
    }
}

/// Makes a launch what the device is to run. `arguments` ends with the further parameters.
pub(super) fn adapt(
    layout: Layout,
    function: &Function,
    header: &mut Header,
    arguments: &mut [u8],
) -> Option<Workspace> {
    match layout.arrangement {
        Arrangement::Apart => None,
        Arrangement::Fused { .. } => {
            header.grid = [0, 1, 2].map(|axis| header.grid[axis] / layout.shape[axis]);
            header.block[2] *= layout.blocks();
            None
        }
        Arrangement::Spread { stride } => {
            let room = Workspace::bytes(function.module.context.device.properties()) as u32;
            let each = layout.blocks() * stride.unwrap_or(0);
            let slots = ((room - clusters::CONTROL_BYTES) / each.max(1)).min(clusters::MOST_SLOTS);
            let start = arguments.len() - size_of::<SpreadParams>();
            let fields = [
                (offset_of!(SpreadParams, slots), slots),
                (offset_of!(SpreadParams, dynamic_shared_bytes), header.dynamic_shared_bytes),
            ];
            for (offset, value) in fields {
                arguments[start + offset..][..4].copy_from_slice(&value.to_le_bytes());
            }
            // The checks take the size of a block's memory from the header.
            if stride.is_some() && !crate::settings::is_checking() {
                header.dynamic_shared_bytes = 0;
            }
            let offset = start + offset_of!(SpreadParams, workspace);
            Some(Workspace { offset, zeros: clusters::CONTROL_BYTES as usize })
        }
    }
}
