//! A task whose tall operand has so few lines that packing the wide one would not pay.

use super::ahead::CACHE_LINE;
use super::arithmetic::is_safe_from_flushing;
use super::finish::Sums;
use super::pack::Packed;
use super::streams::Streams;
use super::task::{Flushed, Room, TURNING_BYTES, Task};

/// With several passes over the wide operand, each takes this much of it while it is in the cache.
const PASS_BYTES: usize = 16 << 10;

pub unsafe fn run(task: &Task, room: &mut Room) -> Result<(), Flushed> {
    let Task { kernels, wide, tall, depth, .. } = *task;
    let sums_pitch = task.sums_pitch();
    let pitch =
        ((depth.div_ceil(kernels.group) * kernels.word).div_ceil(CACHE_LINE) | 1) * CACHE_LINE;
    let rows = if tall.is_along { tall.lines } else { tall.lines.next_multiple_of(kernels.lanes) };
    let [small, sums, turning] = room.parts([rows * pitch, tall.lines * sums_pitch, TURNING_BYTES]);
    sums.write_bytes(0, tall.lines * sums_pitch);

    let loops = if wide.is_along { kernels.along } else { kernels.across };
    let passes = tall.lines.div_ceil(loops.len());
    let count = tall.lines.div_ceil(passes);
    let lanes = match passes {
        1 => wide.lines,
        _ => (PASS_BYTES / (depth * wide.bytes)).max(1).next_multiple_of(kernels.lanes),
    };
    for first in (0..wide.depth).step_by(depth) {
        let (slice, to) =
            (tall.depths(first, depth), Packed { start: small, pitch, is_along: true, flip: 0 });
        let tall_exponent = (kernels.pack)(&slice, &to);
        for lane in (0..wide.lines).step_by(lanes) {
            let large = wide.lines(lane, lanes).depths(first, depth);
            for line in (0..tall.lines).step_by(count) {
                let sums = sums.add(line * sums_pitch + lane * kernels.word);
                let streams = Streams {
                    large,
                    small: small.add(line * pitch),
                    small_pitch: pitch,
                    sums,
                    sums_pitch,
                };
                let wide_exponent = loops[count.min(tall.lines - line) - 1](&streams);
                if !is_safe_from_flushing([wide_exponent, tall_exponent]) {
                    return Err(Flushed(0));
                }
            }
        }
        for line in (0..tall.lines).filter(|_| kernels.flip != 0) {
            let bytes =
                std::slice::from_raw_parts(small.add(line * pitch).cast::<i8>(), slice.depth);
            let excess = 128 * bytes.iter().map(|&it| i32::from(it)).sum::<i32>();
            let sums =
                std::slice::from_raw_parts_mut(sums.add(line * sums_pitch).cast(), wide.lines);
            sums.iter_mut().for_each(|sum: &mut i32| *sum = sum.wrapping_sub(excess));
        }
    }
    let shape = [wide.lines, tall.lines];
    task.store(Sums { start: sums, pitch: sums_pitch, place: [0, 0], shape }, turning);
    Ok(())
}
