//! Contended atomics in each kind of memory.

use crate::check::Check;
use crate::session::{Place, Session, compare};
use anyhow::Result;

const PTX: &str = include_str!("../../kernels/selftest/atomics.ptx");
const BLOCK: u32 = 256;
const BLOCKS: u32 = 16;
const CELLS: usize = 10;

pub fn checks() -> Vec<Check> {
    let places =
        [("device", Place::Device), ("managed", Place::Managed), ("pinned", Place::Pinned)];
    let check =
        |(name, place)| Check::plain(format!("atomics/{name}"), move |it| in_grid(it, place));
    places.into_iter().map(check).chain([Check::plain("atomics/shared", in_block)]).collect()
}

/// In the order of `contend_for`.
fn expected(threads: u32) -> [u64; CELLS] {
    let (count, last) = (u64::from(threads), threads - 1);
    let sum = count * (count - 1) / 2;
    [
        sum,
        sum << 24,
        (threads as f32).to_bits().into(),
        (sum as f64).to_bits(),
        last.into(),
        last.wrapping_neg().into(),
        (1 << 31) - 1,
        (0..count).fold(0, |bits, thread| bits ^ thread.pow(3)),
        count % 100,
        count / 8 * 3,
    ]
}

fn in_grid(session: &Session, place: Place) -> Result<()> {
    let (cells, expected) = (session.place(place, &[0u64; CELLS])?, expected(BLOCKS * BLOCK));
    // SAFETY: the kernel touches only the cells.
    unsafe { session.run(PTX, c"contend", [BLOCKS, BLOCK], &[cells]) }?;
    match place {
        Place::Device => session.expect(cells, &expected),
        // SAFETY: the host may read such memory, and the device is idle.
        _ => compare(&unsafe { *(cells as *const [u64; CELLS]) }, &expected),
    }
}

fn in_block(session: &Session) -> Result<()> {
    let cells = session.place(Place::Device, &[0u64; CELLS])?;
    // SAFETY: the kernel touches only the cells.
    unsafe { session.run(PTX, c"contend_in_block", [1, BLOCK], &[cells]) }?;
    session.expect(cells, &expected(BLOCK))
}
