//! Lets a value share the place of the variable that it is loaded from, or stored to.
//!
//! ```text
//! a = x; b = a + a; y = b        becomes        y = x + x
//! ```

use super::slots::Life;
use super::steps::{Action, Body, Kind, Place, Step, Storage};

struct Copy {
    step: usize,
    to: usize,
    from: usize,
    /// The next step that writes the variable.
    next_write: usize,
}

/// The copies of a whole value from a variable, or else to one, in order.
fn copies(steps: &[Step], storages: &[Storage], kinds: [Kind; 2]) -> Vec<Copy> {
    let (mut next_write, mut copies) = (vec![usize::MAX; storages.len()], Vec::new());
    for (step, it) in steps.iter().enumerate().rev() {
        let Some(to) = it.result.and_then(Place::storage) else { continue };
        if let Action::Copy { bytes } = it.action
            && let Some(from) = it.operands[0].storage()
            && [to, from].map(|it| storages[it]) == kinds.map(|kind| Storage { bytes, kind })
        {
            let variable = if kinds[0] == Kind::Variable { to } else { from };
            copies.push(Copy { step, to, from, next_write: next_write[variable] });
        }
        next_write[to] = step;
    }
    copies.reverse();
    copies
}

pub fn remove(body: &mut Body, storages: &[Storage], lives: &[Life]) {
    let mut homes = Vec::from_iter(0..storages.len());
    for Copy { step, to, from, next_write } in
        copies(&body.steps, storages, [Kind::Value, Kind::Variable])
    {
        if lives[to].only_write == Some(step) && lives[to].last <= next_write {
            homes[to] = from;
        }
    }
    rename(&mut body.steps, &homes);

    let stores = copies(&body.steps, storages, [Kind::Variable, Kind::Value]);
    let mut stores = stores.into_iter().peekable();
    // The last step so far that has needed each variable, and the start of this block.
    let (mut busy, mut block) = (vec![0; storages.len()], 0);
    for (index, step) in body.steps.iter().enumerate() {
        if matches!(step.action, Action::Label(_)) {
            block = index;
        }
        if let Some(Copy { to, from, next_write, .. }) = stores.next_if(|it| it.step == index)
            && lives[from].only_write.is_some_and(|it| it >= block.max(busy[to]))
            && lives[from].last <= next_write
            && homes[from] == from
        {
            (homes[from], busy[to]) = (to, lives[from].last);
        }
        step.places().filter_map(Place::storage).for_each(|it| busy[it] = busy[it].max(index));
    }
    rename(&mut body.steps, &homes);
    let is_idle =
        |it: &Step| matches!(it.action, Action::Copy { .. }) && it.result == Some(it.operands[0]);
    body.steps.retain(|it| !is_idle(it));
}

fn rename(steps: &mut [Step], homes: &[usize]) {
    for place in steps.iter_mut().flat_map(Step::places_mut) {
        if let Place::Stored { storage, .. } = place {
            *storage = homes[*storage as usize] as u32;
        }
    }
}
