use super::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

struct Chunk(u64);

impl Memory for Chunk {
    fn address(&self) -> u64 {
        self.0
    }
}

/// Happens when its stream's count of finished steps passes `step`.
struct Point {
    finished: Arc<AtomicUsize>,
    step: usize,
}

impl Event for Point {
    fn has_happened(&self) -> bool {
        self.finished.load(Relaxed) > self.step
    }

    fn milliseconds_until(&self, _: &dyn Event) -> anywarp_device::Result<f32> {
        unreachable!("a pool times nothing")
    }

    fn wait(&self) {
        unreachable!("a pool never waits")
    }
}

#[test]
fn no_byte_is_handed_out_while_another_stream_may_use_it() {
    const CHUNK: usize = 64;
    let (mut spare, mut live, mut seed) = (Spare::default(), Vec::new(), 1u64);
    let mut random = |bound: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % bound
    };
    let finished: [Arc<AtomicUsize>; 3] = Default::default();
    // For each byte, the stream and step of its last free; `None` while it is allocated.
    let mut frees: Vec<Option<(usize, usize)>> = Vec::new();
    finished.iter().for_each(|count| count.store(1, Relaxed));
    for step in 1..20_000usize {
        let stream = random(3);
        if random(4) == 0 {
            finished[stream].fetch_max(step.saturating_sub(random(20)), Relaxed);
        } else if live.len() > random(40) {
            let (start, bytes): (usize, usize) = live.swap_remove(random(live.len()));
            let end = Arc::new(Point { finished: finished[stream].clone(), step });
            spare.put(start as u64, bytes, Users { stream: Some(stream), ends: vec![end] });
            frees[start..][..bytes].fill(Some((stream, step)));
        } else {
            let bytes = 1 + random(CHUNK);
            let is_safe = |users: &Users| users.are_done() || users.stream == Some(stream);
            spare.poll(2);
            let found = spare.take(bytes, Some(stream)).or_else(|| spare.scrape(bytes, is_safe));
            let piece = found.unwrap_or_else(|| {
                spare.add_chunk(Arc::new(Chunk(frees.len() as u64)), CHUNK, Users::default());
                frees.extend([Some((0, 0)); CHUNK]);
                spare.take(bytes, None).unwrap()
            });
            let start = piece.start as usize;
            assert!(start + bytes <= piece.chunk.address() as usize + CHUNK);
            for byte in &mut frees[start..][..bytes] {
                let (user, freed) = byte.take().expect("the byte is free");
                assert!(user == stream || finished[user].load(Relaxed) > freed);
            }
            live.push((start, bytes));
        }
    }
    assert!(frees.len() < 64 * CHUNK, "{} bytes serve at most 40 pieces", frees.len());
    finished.iter().for_each(|count| count.store(usize::MAX, Relaxed));
    live.iter().for_each(|&(start, bytes)| spare.put(start as u64, bytes, Users::default()));
    spare.poll(usize::MAX);
    let released = std::iter::from_fn(|| spare.release(CHUNK));
    assert_eq!(released.count() * CHUNK, frees.len());
}

#[test]
fn a_stream_reaches_across_its_own_frees_and_idle_memory() {
    let (mut spare, finished) = (Spare::default(), Arc::<AtomicUsize>::default());
    let busy = |stream| {
        let end = Arc::new(Point { finished: finished.clone(), step: stream });
        Users { stream: Some(stream), ends: vec![end] }
    };
    spare.add_chunk(Arc::new(Chunk(0)), 40, Users::default());
    spare.take(40, None).unwrap();
    for (start, users) in [(0, busy(0)), (10, busy(1)), (20, Users::default()), (30, busy(2))] {
        spare.put(start, 10, users);
    }
    assert!(spare.take(30, Some(1)).is_none());
    finished.store(1, Relaxed);
    spare.poll(usize::MAX);
    assert!(spare.take(30, Some(2)).is_none());
    assert_eq!(spare.take(30, Some(1)).map(|piece| piece.start), Some(0));
    assert!(spare.take(20, Some(2)).is_none());
}
