//! Tiled tensor maps. One is only a description, so nothing here looks at the memory that it names.

use crate::{Result, fail};
use anywarp_ptx::tensor_map::ELEMENT_BYTES;
pub use anywarp_ptx::tensor_map::{AXES, TensorMap};

/// Addresses, strides and a box's rows are multiples of this.
const PIECE_BYTES: u64 = 16;

/// What an H100's multiprocessor has of shared memory.
const MOST_BOX_BYTES: u64 = 228 << 10;

/// The number in PTX of each `CUtensorMapDataType`. Three packed types follow.
const ELEMENTS: [u32; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12];
const FIRST_FLOAT: u32 = 6;

/// The arguments of `cuTensorMapEncodeTiled`, with the numbers of its enumerations.
pub struct Tiling<'a> {
    pub data_type: u32,
    pub address: u64,
    pub sizes: &'a [u64],
    pub strides: &'a [u64],
    pub box_sizes: &'a [u32],
    pub steps: &'a [u32],
    pub interleave: u32,
    pub swizzle: u32,
    pub promotion: u32,
    pub fill: u32,
}

pub fn check_rank(rank: u32) -> Result<()> {
    if !(1..=AXES as u32).contains(&rank) {
        fail!(InvalidValue, "a tensor has 1 to {AXES} dimensions, not {rank}");
    }
    Ok(())
}

pub fn check_address(address: u64) -> Result<u64> {
    if !address.is_multiple_of(PIECE_BYTES) {
        fail!(InvalidValue, "the tensor's address {address:#x} is not a multiple of {PIECE_BYTES}");
    }
    Ok(address)
}

fn check_range<T: Copy + Into<u64>>(what: &str, values: &[T], most: u64) -> Result<()> {
    match values.iter().map(|&it| it.into()).find(|it| !(1..=most).contains(it)) {
        Some(value) => fail!(InvalidValue, "{what} of {value} is not between 1 and {most}"),
        None => Ok(()),
    }
}

fn padded<T: Copy + Default, const N: usize>(values: &[T]) -> [T; N] {
    std::array::from_fn(|axis| values.get(axis).copied().unwrap_or_default())
}

impl Tiling<'_> {
    fn check_modes(&self) -> Result<()> {
        if self.interleave != 0 && self.sizes.len() < 3 {
            fail!(InvalidValue, "an interleaved tensor has at least 3 dimensions");
        }
        // Each has so many values that are supported, and so many in all.
        let modes = [
            ("data type", self.data_type, ELEMENTS.len() as u32, 16),
            ("interleaving", self.interleave, 1, 3),
            ("swizzle", self.swizzle, 4, 7),
            ("L2 promotion", self.promotion, 4, 4),
            ("fill", self.fill, 2, 2),
        ];
        for (what, value, supported, known) in modes {
            if value >= known {
                fail!(InvalidValue, "{value} is not a tensor map's {what}");
            } else if value >= supported {
                fail!(NotSupported, "a tensor map whose {what} is {value} is not supported");
            }
        }
        if self.fill != 0 && self.data_type < FIRST_FLOAT {
            fail!(InvalidValue, "only a tensor of floats can be filled with NaN");
        }
        Ok(())
    }

    pub fn encode(&self) -> Result<TensorMap> {
        self.check_modes()?;
        check_range("a size", self.sizes, 1 << 32)?;
        check_range("a box size", self.box_sizes, 256)?;
        check_range("an element stride", self.steps, 8)?;
        let is_bad = |stride: &&u64| !stride.is_multiple_of(PIECE_BYTES) || **stride >= 1 << 40;
        if let Some(stride) = self.strides.iter().find(is_bad) {
            fail!(
                InvalidValue,
                "a stride of {stride} is not a multiple of {PIECE_BYTES} below 2^40"
            );
        }
        let element = ELEMENTS[self.data_type as usize];
        let row = u64::from(self.box_sizes[0] * ELEMENT_BYTES[element as usize]);
        if !row.is_multiple_of(PIECE_BYTES) {
            fail!(InvalidValue, "the box's row of {row} bytes is not a multiple of {PIECE_BYTES}");
        }
        let span = PIECE_BYTES << self.swizzle;
        if self.swizzle != 0 && row > span {
            fail!(
                InvalidValue,
                "the box's row of {row} bytes is longer than its swizzle of {span}"
            );
        }
        let counts = self.box_sizes.iter().zip(self.steps).skip(1);
        let bytes = counts.fold(row, |bytes, (size, &step)| bytes * u64::from(size.div_ceil(step)));
        if bytes > MOST_BOX_BYTES {
            fail!(InvalidValue, "a box of {bytes} bytes does not fit shared memory");
        }
        Ok(TensorMap {
            address: check_address(self.address)?,
            strides: padded(self.strides),
            // No coordinate reaches the difference.
            sizes: padded(self.sizes).map(|size: u64| size.min(u32::MAX.into()) as u32),
            box_sizes: padded(self.box_sizes),
            steps: padded(self.steps),
            last_axis: self.sizes.len() as u32 - 1,
            element,
            swizzle: self.swizzle,
            fill: self.fill,
            ..TensorMap::default()
        })
    }
}
