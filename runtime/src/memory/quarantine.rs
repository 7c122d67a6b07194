//! In the checking mode, freed memory is held back, so that a later access to it can be told.

use super::{Allocation, Users};
use crate::settings;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// Freed memory is held back up to these amounts, so that its addresses are not used again at once.
const HELD_BYTES: usize = 256 << 20;
const HELD_ALLOCATIONS: usize = 4096;

/// Each with the work that came before the free, the oldest first.
static FREED: Mutex<VecDeque<(Arc<Allocation>, Users)>> = Mutex::new(VecDeque::new());

/// Call it before the allocation is unlisted, since `users` may be running.
pub(super) fn note_free(allocation: &Arc<Allocation>, users: &Users) {
    if !settings::is_checking() {
        return;
    }
    let mut freed = FREED.lock();
    let (mut bytes, mut count) = (freed.iter().map(|it| it.0.bytes).sum::<usize>(), freed.len());
    let mut released = Vec::new();
    while let Some((oldest, _)) = freed.pop_front_if(|(_, users)| {
        (bytes > HELD_BYTES || count >= HELD_ALLOCATIONS) && !are_pending(users)
    }) {
        (bytes, count) = (bytes - oldest.bytes, count - 1);
        released.push(oldest);
    }
    freed.push_back((allocation.clone(), users.clone()));
    drop(freed);
}

/// Gives up what is held back, for an allocation that has found no room. Says whether there was any.
pub(super) fn release_held() -> bool {
    let mut freed = FREED.lock();
    let (pending, released): (VecDeque<_>, _) = freed.drain(..).partition(|it| are_pending(&it.1));
    *freed = pending;
    drop(freed);
    !released.is_empty()
}

fn are_pending(users: &Users) -> bool {
    users.ends.iter().any(|end| !end.has_happened())
}

/// The freed allocations around an address, the latest first, each with whether work that came
/// before its free may still run.
pub(crate) fn freed_around(address: u64) -> Vec<(Range<u64>, bool)> {
    let freed = FREED.lock();
    let around = freed.iter().rev().filter(|(it, _)| it.range().contains(&address));
    around.map(|(it, users)| (it.range(), are_pending(users))).collect()
}
