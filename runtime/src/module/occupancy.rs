//! How many blocks of a kernel a multiprocessor keeps resident, and what its threads use.
//!
//! A GPU answers from the kernel's code, which is compiled for a shape of block. A query gives only
//! the number of threads, so it compiles the shapes that a launch may have. Where it does not
//! compile, it gives what holds for any code, so that a grid of that size is resident all the same.

use super::key::Key;
use super::{Description, Function, Kernel, Preferences};
use crate::{DeviceSlot, Result, fail, refusal};
use anywarp_device::Code;
use anywarp_ptx::ir::{Consistency, ControlOp, MemoryOp, Op, Program, Space, Special};
use std::sync::atomic::Ordering::Relaxed;

/// A search goes down through the sizes a warp at a time, and only these are compiled for it.
const SEARCHED_SIZES: [u32; 3] = [512, 256, 128];

/// A kernel of more instructions takes many seconds to compile, and a program such as Blender asks
/// about dozens that it never launches. It would use every register in any case.
const MOST_INSTRUCTIONS: usize = 50_000;

/// What decides the shapes that a query compiles.
#[derive(Clone, Copy, Default)]
pub(super) struct Habits {
    /// Whether its threads ask for their row or slice.
    has_rows: bool,
    /// Whether a block could wait for another, so that too high an answer would hang it.
    pub may_wait: bool,
    /// False only if it has none.
    may_loop: bool,
    instructions: usize,
}

impl Habits {
    pub fn of(program: &Program) -> Self {
        let mut habits = Self::default();
        for instruction in program.functions.iter().flat_map(|it| it.instructions()) {
            habits.instructions += 1;
            match instruction.op {
                Op::Control(ControlOp::Special(Special::ThreadId(1..))) => habits.has_rows = true,
                Op::Memory(MemoryOp::Fence(..)) => habits.may_wait = true,
                Op::Memory(MemoryOp::Atomic(it)) => habits.may_wait |= it.space != Space::Shared,
                Op::Memory(MemoryOp::Load(it)) if it.space != Space::Shared => {
                    habits.may_wait |=
                        !matches!(it.consistency, Consistency::Weak | Consistency::ReadOnly)
                }
                _ => {}
            }
        }
        let mut blocks = program.functions.iter().flat_map(|it| it.blocks.iter().enumerate());
        habits.may_loop = blocks.any(|(index, block)| {
            block.terminator.successors().iter().any(|next| next.index() <= index)
        });
        habits
    }
}

impl Description {
    /// Whether it could wait in a loop for another kernel, or for the host.
    pub(crate) fn may_poll(&self) -> bool {
        self.habits().may_wait && self.habits().may_loop
    }

    /// The blocks of this size whose code stands for a launch's. None does if parameters select it.
    fn likely_blocks(&self, threads: u32) -> Vec<[u32; 3]> {
        let Habits { has_rows, may_wait, instructions, .. } = self.habits();
        let row = [threads, 1, 1];
        match self.required_block {
            _ if !self.selectors.is_empty() || instructions > MOST_INSTRUCTIONS => Vec::new(),
            Some(block) => {
                Vec::from_iter((block.iter().product::<u32>() == threads).then_some(block))
            }
            None if has_rows && may_wait && threads.is_multiple_of(16) => {
                vec![row, [8, threads / 16, 2]]
            }
            None if has_rows && threads.is_multiple_of(32) => vec![[32, threads / 32, 1]],
            None => vec![row],
        }
    }
}

impl Kernel {
    /// The registers and the bytes of local memory of a thread: the most in the code that the device
    /// has so far, or else what the PTX suggests.
    pub fn usage(&self, device: &DeviceSlot) -> Result<[u32; 2]> {
        let description = self.description()?;
        let each = self.compiled_for(device).into_iter().filter_map(|(block, code)| {
            let threads = block.iter().product();
            let footprint = code.footprint(threads, 0)?;
            let registers = footprint.registers.clamp(1, super::registers::most(threads));
            Some([registers, footprint.local_bytes])
        });
        let most = each.reduce(|[a, b], [c, d]| [a.max(c), b.max(d)]);
        Ok(most.unwrap_or_else(|| [description.registers(), description.local_bytes]))
    }
}

impl Function {
    /// As [`Kernel::usage`]. Libraries ask this of kernels that they never launch, so it compiles
    /// only one whose PTX fixes its block, as that of a compiler at run time does.
    pub fn usage(&self) -> Result<[u32; 2]> {
        let description = self.kernel.description()?;
        if description.required_block.is_some() {
            self.compiled_occupancy(&description, description.max_threads, 0)?;
        }
        self.kernel.usage(self.module.context.device)
    }

    /// `None` if no code is compiled for this, or the device cannot tell.
    fn compiled_occupancy(
        &self,
        kernel: &Description,
        threads: u32,
        dynamic: u32,
    ) -> Result<Option<u32>> {
        let context = &self.module.context;
        let device = context.device.properties();
        if device.board.is_none() || kernel.static_shared_bytes + dynamic > device.shared_bytes {
            return Ok(None);
        }
        let blocks_of = |block| {
            let code = self.kernel.variant(context.device, &Key::plain(context, kernel, block));
            let code = code.inspect_err(|error| {
                if self.kernel.library.is_registered {
                    refusal::note_query(self.kernel.handle, &self.kernel.name, error);
                }
            });
            Ok(code?.footprint(threads, dynamic).map(|it| it.blocks.max(1)))
        };
        let each = kernel.likely_blocks(threads).into_iter().map(blocks_of);
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().min().flatten())
    }

    /// How many such blocks one multiprocessor keeps resident; 0 if one cannot be launched.
    pub fn occupancy(&self, threads: u32, dynamic_shared_bytes: usize) -> Result<u32> {
        // The runtime's header searches for the best block by asking this of each size in turn.
        let previous = self.last_asked.swap(threads, Relaxed);
        let is_step = threads.is_multiple_of(32) && previous.div_ceil(32) == threads / 32 + 1;
        self.occupancy_under(self.shared_limit()?, threads, dynamic_shared_bytes, is_step)
    }

    /// The same, never as a step of a search.
    fn exact_occupancy(&self, threads: u32, dynamic_shared_bytes: usize) -> Result<u32> {
        self.occupancy_under(self.shared_limit()?, threads, dynamic_shared_bytes, false)
    }

    /// The same for a launch. If its blocks may wait for each other, its own code has the last word.
    pub(super) fn occupancy_of(&self, code: &dyn Code, threads: u32, dynamic: u32) -> Result<u32> {
        let may_wait = self.kernel.description()?.habits().may_wait;
        let own = code.footprint(threads, dynamic).filter(|_| may_wait);
        let promised = self.exact_occupancy(threads, dynamic as usize)?;
        Ok(own.map_or(promised, |it| promised.min(it.blocks.max(1))))
    }

    fn shared_limit(&self) -> Result<u32> {
        Ok(self.preferences().dynamic_shared_limit(&*self.kernel.description()?))
    }

    /// `limit` is the most dynamic shared memory that a block may have.
    fn occupancy_under(
        &self,
        limit: u32,
        threads: u32,
        dynamic_shared_bytes: usize,
        is_step: bool,
    ) -> Result<u32> {
        if threads == 0 {
            fail!(InvalidValue, "a block needs at least one thread");
        }
        let description = self.kernel.description()?;
        let device = self.module.context.device.properties();
        if threads > description.max_threads || dynamic_shared_bytes > limit as usize {
            return Ok(0);
        }
        let dynamic = dynamic_shared_bytes as u32;
        let compiled = match is_step && !SEARCHED_SIZES.contains(&threads) {
            true => None,
            false => self.compiled_occupancy(&description, threads, dynamic)?,
        };
        Ok(compiled.unwrap_or(device.occupancy(threads, description.static_shared_bytes + dynamic)))
    }

    /// The grid and block sizes that keep the most threads resident. A `limit` of 0 is none.
    pub fn best_shape(&self, limit: u32, shared_for: impl Fn(u32) -> usize) -> Result<(u32, u32)> {
        let description = self.kernel.description()?;
        // NVIDIA's search is not bound by a limit of shared memory that the program has lowered.
        let [own, default] = [self.preferences(), Preferences::default()]
            .map(|it| it.dynamic_shared_limit(&description));
        let device = self.module.context.device.properties();
        let allowed = description.max_threads;
        let largest = if limit == 0 { allowed } else { allowed.min(limit) };
        let (mut best_blocks, mut best_threads) = (0, 0);
        for warps in (1..=largest.div_ceil(32)).rev() {
            let threads = largest.min(32 * warps);
            let (shared, is_step) = (shared_for(threads), threads != largest);
            let blocks = self.occupancy_under(own.max(default), threads, shared, is_step)?;
            if blocks * threads > best_blocks * best_threads {
                (best_blocks, best_threads) = (blocks, threads);
            }
            if best_blocks * best_threads == device.resident_threads {
                break;
            }
        }
        Ok((best_blocks * device.multiprocessors, best_threads))
    }

    /// The most dynamic shared memory for each of `blocks` blocks on one multiprocessor.
    pub fn available_shared(&self, blocks: u32, threads: u32) -> Result<usize> {
        if blocks == 0 || blocks > self.exact_occupancy(threads, 0)? {
            fail!(
                InvalidValue,
                "a multiprocessor cannot hold {blocks} blocks of {threads} threads"
            );
        }
        let description = self.kernel.description()?;
        let share = self.module.context.device.properties().shared_bytes_for_each(blocks);
        let limit = self.shared_limit()?;
        Ok(limit.min(share.saturating_sub(description.static_shared_bytes)) as usize)
    }
}
