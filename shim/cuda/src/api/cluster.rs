//! The occupancy of clusters.

use super::launch::configured;
use crate::entry::{In, Out};
use anywarp_abi::cuda::CUlaunchConfig;
use anywarp_runtime::Handle;
use anywarp_runtime::module::Function;

entry_points! {
    fn cuOccupancyMaxActiveClusters(
        clusters: Out<u32>, function: Handle, config: In<CUlaunchConfig>,
    ) {
        // SAFETY: the program vouches for its attributes.
        let shape = unsafe { configured(config.get()?) }?;
        clusters.set(Function::get(function)?.resident_clusters(&shape)?)
    }

    fn cuOccupancyMaxPotentialClusterSize(
        blocks: Out<u32>, function: Handle, config: In<CUlaunchConfig>,
    ) {
        // SAFETY: the program vouches for its attributes.
        let shape = unsafe { configured(config.get()?) }?;
        blocks.set(Function::get(function)?.largest_cluster(&shape)?)
    }
}
