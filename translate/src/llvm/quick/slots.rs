//! Drops the steps whose results nobody reads, and gives each storage its place in the frame.

use super::copies;
use super::forms::Forms;
use super::steps::{Action, Body, Kind, Place, Step, Storage};

pub fn alignment(bytes: u32) -> u32 {
    bytes.next_power_of_two().min(64)
}

pub fn assign(body: &mut Body, storages: &[Storage], forms: &Forms, start: u32) {
    remove_dead(&mut body.steps, storages, forms);
    copies::remove(body, storages, &lives(body, storages));
    let lives = lives(body, storages);
    let mut ending = Vec::from_iter(0..storages.len());
    ending.retain(|&it| storages[it].kind == Kind::Value && lives[it].last > 0);
    ending.sort_unstable_by_key(|&it| lives[it].last);
    let mut ending = ending.into_iter().peekable();

    // Values of one size take turns in the same few places, which then stay in the cache.
    let mut free: [Vec<u32>; 32] = Default::default();
    let class = |storage: usize| storages[storage].bytes.next_power_of_two().ilog2() as usize;
    let (mut offsets, mut end) = (vec![None; storages.len()], start);
    let mut settle = |place: &mut Place, offsets: &mut [Option<u32>], free: &mut [Vec<u32>]| {
        let Place::Stored { storage, offset } = *place else { return };
        let (storage, class) = (storage as usize, class(storage as usize));
        let start = offsets[storage].get_or_insert_with(|| {
            let used = if storages[storage].kind == Kind::Value { free[class].pop() } else { None };
            used.unwrap_or_else(|| {
                end = end.next_multiple_of(alignment(1 << class)) + (1 << class);
                end - (1 << class)
            })
        });
        *place = Place::Frame(*start + offset);
    };
    for place in body.parameters.iter_mut().chain([&mut body.result]) {
        settle(place, &mut offsets, &mut free);
    }
    for (index, step) in body.steps.iter_mut().enumerate() {
        step.places_mut().for_each(|place| settle(place, &mut offsets, &mut free));
        while let Some(storage) = ending.next_if(|&it| lives[it].last == index) {
            free[class(storage)].extend(offsets[storage]);
        }
    }
    body.frame_end = end;
}

fn remove_dead(steps: &mut Vec<Step>, storages: &[Storage], forms: &Forms) {
    let mut is_read = Vec::from_iter(storages.iter().map(|it| it.kind == Kind::Memory));
    let read = |step: &Step| step.operands.clone().into_iter().filter_map(Place::storage);
    for storage in steps.iter().flat_map(read) {
        is_read[storage] |= storages[storage].kind == Kind::Variable;
    }
    let mut needed = Vec::from_iter(steps.iter().rev().map(|step| {
        let is_needed = step.result.and_then(Place::storage).is_none_or(|it| is_read[it])
            || matches!(step.action, Action::Routine(it) if forms[it as usize].has_effects);
        read(step).for_each(|it| is_read[it] |= is_needed);
        is_needed
    }));
    steps.retain(|_| needed.pop() == Some(true));
}

/// When a value is needed, in steps.
#[derive(Clone, Copy, Default)]
pub struct Life {
    /// The last that may run before it is read. 0 if none names it.
    pub last: usize,
    pub only_write: Option<usize>,
}

fn lives(body: &Body, storages: &[Storage]) -> Vec<Life> {
    let mut lives = vec![Life::default(); storages.len()];
    // The blocks of the first and of the last step that name a storage.
    let mut spans = vec![None; storages.len()];
    // For each block, the last jump to it, and that jump's block.
    let (mut jumps, mut block) = (vec![(0, 0); body.blocks], 0);
    for (index, step) in body.steps.iter().enumerate() {
        if let Action::Label(label) = step.action {
            block = label as usize;
        }
        if let Some(target) = step.action.target() {
            jumps[target as usize] = (index, block);
        }
        if let Some(storage) = step.result.and_then(Place::storage) {
            lives[storage].only_write = spans[storage].is_none().then_some(index);
        }
        for storage in step.places().filter_map(Place::storage) {
            spans[storage].get_or_insert([block; 2])[1] = block;
            lives[storage].last = index;
        }
    }
    for ((life, span), storage) in lives.iter_mut().zip(spans).zip(storages) {
        let Some([mut block, mut end]) = span else { continue };
        while block < end && storage.kind == Kind::Value {
            block += 1;
            (life.last, end) = jumps[block].max((life.last, end));
        }
    }
    lives
}
