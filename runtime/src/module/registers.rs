//! The registers that a kernel reports while it has no machine code, and on a CPU, whose code has
//! none for each thread. The count comes from the PTX: the most 32-bit words that it keeps live at
//! once, which is what a register allocator has to hold.

use anywarp_ptx::ir::{Function, Program, Reg, Terminator, Width};

pub const BLOCK_REGISTERS: u32 = 65536;
const THREAD_REGISTERS: u32 = 255;

/// The most with which a block of this size fits, as programs reckon it.
pub(super) fn most(threads: u32) -> u32 {
    // NVIDIA's GPUs hand out registers by 8 for each thread, to 4 warps at a time.
    (BLOCK_REGISTERS / threads.max(1).next_multiple_of(128) / 8 * 8).min(THREAD_REGISTERS)
}

/// As ptxas would spill, the count stays so low that a block of `max_threads` fits.
pub(super) fn count(program: &Program, max_threads: u32) -> u32 {
    let most = most(max_threads);
    let peaks = program.functions.iter().map(|function| peak(function, most).unwrap_or(most));
    peaks.fold(1, u32::max).min(most)
}

/// Predicates have registers of their own.
fn words(width: Width) -> u32 {
    if width == Width::Pred { 0 } else { width.bits().div_ceil(32) }
}

/// Each step of a block, from the last to the first: what it writes, and what it reads.
fn backwards(function: &Function, block: usize) -> impl Iterator<Item = (&[Reg], Vec<Reg>)> {
    let block = &function.blocks[block];
    let results = if block.terminator == Terminator::Return { &*function.results } else { &[] };
    let instructions = block.instructions.iter().rev();
    let steps =
        instructions.map(|it| (&*it.dst, it.src.iter().filter_map(|it| it.reg()).collect()));
    [(&[][..], results.to_vec())].into_iter().chain(steps)
}

/// The registers that are live at the end of each block. It gives up beyond `most` words, which
/// keeps the work linear in the number of blocks.
fn live_out(function: &Function, most: u32) -> Option<Vec<Vec<Reg>>> {
    let (blocks, registers) = (function.blocks.len(), function.registers.len());
    let mut predecessors = vec![Vec::new(); blocks];
    // For each register, the blocks that write it, and those that read it before they do.
    let (mut writers, mut readers) = (vec![Vec::new(); registers], vec![Vec::new(); registers]);
    for (index, block) in function.blocks.iter().enumerate() {
        block
            .terminator
            .successors()
            .iter()
            .for_each(|next| predecessors[next.index()].push(index));
        for (written, read) in backwards(function, index) {
            for reg in written {
                writers[reg.index()].push(index);
                readers[reg.index()].pop_if(|last| *last == index);
            }
            for reg in read {
                let readers = &mut readers[reg.index()];
                readers.pop_if(|last| *last == index);
                readers.push(index);
            }
        }
    }
    let (mut live, mut sums) = (vec![Vec::new(); blocks], vec![0; blocks]);
    for (index, (writers, mut pending)) in writers.iter().zip(readers).enumerate() {
        let (reg, size) = (Reg(index as u32), words(function.registers[index]));
        while let Some(block) = pending.pop().filter(|_| size != 0) {
            for &before in &predecessors[block] {
                if live[before].last() == Some(&reg) {
                    continue;
                }
                live[before].push(reg);
                sums[before] += size;
                if sums[before] > most {
                    return None;
                }
                pending.extend(writers.binary_search(&before).is_err().then_some(before));
            }
        }
    }
    Some(live)
}

/// `None` if it is found to be above `most`.
fn peak(function: &Function, most: u32) -> Option<u32> {
    let size = |reg: Reg| words(function.registers[reg.index()]);
    // For each register, the block in whose scan it is live now.
    let (mut live_in, mut peak) = (vec![None; function.registers.len()], 0);
    for (block, at_end) in live_out(function, most)?.into_iter().enumerate() {
        let mut sum = 0;
        for (written, read) in [(&[][..], at_end)].into_iter().chain(backwards(function, block)) {
            for &reg in written {
                sum -= u32::from(live_in[reg.index()].take() == Some(block)) * size(reg);
            }
            for reg in read {
                sum += u32::from(live_in[reg.index()].replace(block) != Some(block)) * size(reg);
            }
            peak = peak.max(sum);
        }
    }
    Some(peak)
}
