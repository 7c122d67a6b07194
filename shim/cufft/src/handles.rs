//! Handles are numbers that are never reused, so a stale one is simply not found.

use crate::Result;
use anywarp_common::fail;
use anywarp_core::lock;
use anywarp_fft::Plan;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

pub type Handle = c_int;

#[derive(Default)]
pub struct Entry {
    pub stream: usize,
    /// Whether the program will give the work area.
    pub is_manual: bool,
    /// Those of `cufftProperty` that have been set. None changes a result.
    pub properties: BTreeMap<c_int, i64>,
    pub plan: Option<Plan>,
}

struct Table {
    last: Handle,
    live: BTreeMap<Handle, Arc<Mutex<Entry>>>,
}

static TABLE: Mutex<Table> = Mutex::new(Table { last: 0, live: BTreeMap::new() });

pub fn add(entry: Entry) -> Handle {
    let mut table = lock(&TABLE);
    // Only after two thousand million plans does a number come again.
    let after = |handle: &Handle| Some(handle.checked_add(1).unwrap_or(1));
    let mut candidates = std::iter::successors(after(&table.last), after);
    let handle = candidates.find(|it| !table.live.contains_key(it)).expect("the list is endless");
    table.last = handle;
    table.live.insert(handle, Arc::new(entry.into()));
    handle
}

fn unknown<T>(handle: Handle) -> Result<T> {
    fail!(INVALID_PLAN, "{handle} is not a live cuFFT plan: it was destroyed, or never made")
}

pub fn with<T>(handle: Handle, action: impl FnOnce(&mut Entry) -> Result<T>) -> Result<T> {
    let Some(entry) = lock(&TABLE).live.get(&handle).cloned() else { return unknown(handle) };
    action(&mut lock(&entry))
}

/// The action also gets the plan's stream.
pub fn with_plan<T>(
    handle: Handle,
    action: impl FnOnce(&mut Plan, usize) -> Result<T>,
) -> Result<T> {
    with(handle, |entry| match &mut entry.plan {
        Some(plan) => action(plan, entry.stream),
        None => fail!(INVALID_PLAN, "handle {handle} has no plan yet: make one with cufftMakePlan"),
    })
}

pub fn destroy(handle: Handle) -> Result<()> {
    // NVIDIA's library takes -1 for no plan.
    if handle == -1 {
        return Ok(());
    }
    // It is dropped after the lock, since freeing its memory waits for the device.
    let removed = lock(&TABLE).live.remove(&handle);
    removed.map_or_else(|| unknown(handle), |_| Ok(()))
}
