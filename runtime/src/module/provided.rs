//! Memory that a context provides to its kernels, from the first launch that needs it.

use crate::context::Limit;
use crate::{Context, Result};
use anywarp_augment::heap;
use anywarp_device::{Command, Fill, Memory, MemoryKind, Place, Transfer};
use anywarp_ptx::Global;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::LazyLock;

/// Cooperative Groups' headers expect the size, and then a barrier that every launch leaves as good
/// as new. One serves a context, since cooperative launches run one at a time.
const WORKSPACE_BYTES: u32 = 8;

/// By the context's id, each with its size.
type Provided = FxHashMap<(usize, Global), (Box<dyn Memory>, usize)>;

static PROVIDED: LazyLock<Mutex<Provided>> = LazyLock::new(Mutex::default);

pub(super) fn grid_workspace(context: &Context) -> Result<u64> {
    let bytes = WORKSPACE_BYTES as usize;
    provide(context, Global::GridWorkspace, &WORKSPACE_BYTES.to_le_bytes(), bytes, bytes)
}

pub(super) fn heap(context: &Context) -> Result<u64> {
    let layout = heap::Layout::new(context.limit(Limit::HeapBytes));
    let (zeroed, bytes) = (layout.bookkeeping_bytes(), layout.total_bytes());
    provide(context, Global::Heap, &layout.header(), zeroed, bytes)
}

pub(crate) fn has_heap(context: &Context) -> bool {
    PROVIDED.lock().contains_key(&(context.id, Global::Heap))
}

pub(crate) fn containing(address: u64) -> Option<Range<u64>> {
    let all = PROVIDED.lock();
    let mut ranges = all.values().map(|(it, bytes)| it.address()..it.address() + *bytes as u64);
    ranges.find(|range| range.contains(&address))
}

pub(super) fn forget_context(context: &Context) {
    let freed: Vec<_> = PROVIDED.lock().extract_if(|(id, _), _| *id == context.id).collect();
    drop(freed);
}

/// The address of `bytes` that at first hold `header`, and zeros up to `zeroed`.
fn provide(
    context: &Context,
    what: Global,
    header: &[u8],
    zeroed: usize,
    bytes: usize,
) -> Result<u64> {
    let key = (context.id, what);
    if let Some((memory, _)) = PROVIDED.lock().get(&key) {
        return Ok(memory.address());
    }
    let memory = context.device.backend.allocate(bytes, MemoryKind::Device)?;
    let (to, from) =
        (Place::linear(memory.address(), false), Place::linear(header.as_ptr() as u64, true));
    let (fill, queue) =
        (Fill { to, pattern: [0; 4], extent: [zeroed, 1, 1] }, &context.setup_queue);
    // SAFETY: both fit the memory, which outlives the wait.
    unsafe {
        queue.submit(Command::Fill(fill))?;
        queue.transfer_now(Transfer { to, from, extent: [header.len(), 1, 1] })?;
    }
    Ok(PROVIDED.lock().entry(key).or_insert((memory, bytes)).0.address())
}
