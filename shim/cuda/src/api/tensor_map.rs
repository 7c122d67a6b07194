//! Tensor maps.

use crate::entry::{In, Out};
use anywarp_runtime::driver;
use anywarp_runtime::module::tensor_map::{self, TensorMap, Tiling};

entry_points! {
    fn cuTensorMapEncodeTiled(
        map: Out<TensorMap>, data_type: u32, rank: u32, address: u64, sizes: In<u64>,
        strides: In<u64>, box_sizes: In<u32>, steps: In<u32>, interleave: u32, swizzle: u32,
        promotion: u32, fill: u32,
    ) {
        driver::get()?;
        tensor_map::check_rank(rank)?;
        let (sizes, strides) = (sizes.array(rank)?, strides.array(rank - 1)?);
        let (box_sizes, steps) = (box_sizes.array(rank)?, steps.array(rank)?);
        let tiling = Tiling {
            data_type, address, sizes, strides, box_sizes, steps, interleave, swizzle, promotion, fill,
        };
        map.set(tiling.encode()?)
    }

    fn cuTensorMapReplaceAddress(map: Out<TensorMap>, address: u64) {
        driver::get()?;
        map.field(std::mem::offset_of!(TensorMap, address)).set(tensor_map::check_address(address)?)
    }
}
