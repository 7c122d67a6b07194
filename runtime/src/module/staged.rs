//! CUDA's first way to launch, in which the block and the arguments are set on the function first.

use super::{Function, MAX_BLOCK, MAX_BLOCK_THREADS, Shape};
use crate::{Result, fail};
use anywarp_device::MAX_SHARED_BYTES;

/// CUDA's limit for all the parameters of a kernel.
const MAX_PARAM_BYTES: usize = 32764;

#[derive(Clone, Default)]
pub struct StagedLaunch {
    block: [u32; 3],
    dynamic_shared_bytes: u32,
    params: Vec<u8>,
    param_bytes: usize,
}

impl StagedLaunch {
    pub fn set_block(&mut self, block @ [x, y, z]: [u32; 3]) -> Result<()> {
        let fits = block.iter().zip(MAX_BLOCK).all(|(size, limit)| (1..=limit).contains(size));
        if !fits || x * y * z > MAX_BLOCK_THREADS {
            fail!(InvalidValue, "a block cannot be {x}x{y}x{z}");
        }
        self.block = block;
        Ok(())
    }

    pub fn set_shared_bytes(&mut self, bytes: u32) -> Result<()> {
        if bytes > MAX_SHARED_BYTES {
            fail!(InvalidValue, "a block cannot have {bytes} bytes of shared memory");
        }
        self.dynamic_shared_bytes = bytes;
        Ok(())
    }

    pub fn set_param(&mut self, offset: usize, value: &[u8]) -> Result<()> {
        self.reserve(offset.saturating_add(value.len()))?;
        self.params[offset..][..value.len()].copy_from_slice(value);
        Ok(())
    }

    pub fn set_param_bytes(&mut self, bytes: usize) -> Result<()> {
        self.reserve(bytes).map(|()| self.param_bytes = bytes)
    }

    fn reserve(&mut self, bytes: usize) -> Result<()> {
        if bytes > MAX_PARAM_BYTES {
            fail!(InvalidValue, "a kernel's parameters cannot exceed {MAX_PARAM_BYTES} bytes");
        }
        self.params.resize(bytes.max(self.params.len()), 0);
        Ok(())
    }
}

impl Function {
    pub fn stage(&self, change: impl FnOnce(&mut StagedLaunch) -> Result<()>) -> Result<()> {
        change(&mut self.staged.lock())
    }

    /// The shape and the parameter block of the launch that has been set up.
    pub fn staged(&self, grid: [u32; 3]) -> (Shape, Vec<u8>) {
        let launch = self.staged.lock();
        let StagedLaunch { block, dynamic_shared_bytes, ref params, param_bytes } = *launch;
        let shape = Shape { grid, block, dynamic_shared_bytes, cooperative: false, cluster: None };
        (shape, params[..param_bytes].into())
    }
}
