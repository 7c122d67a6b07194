//! Memory that a context provides to its kernels, from the first launch that needs it.

use super::mailboxes::Mailboxes;
use super::{Context, Limit};
use crate::Result;
use anywarp_augment::heap;
use anywarp_contract::texture::{Descriptor, SLOTS};
use anywarp_device::{Command, Fill, Memory, MemoryKind, Place, Transfer};
use anywarp_ptx::LOCK_BYTES;
use parking_lot::Mutex;
use std::ops::Range;

/// Cooperative Groups' headers expect the size, and then a barrier that every launch leaves as good
/// as new. One serves a context, since cooperative launches run one at a time.
const WORKSPACE_BYTES: u32 = 8;

/// With its size.
type Region = Mutex<Option<(Box<dyn Memory>, usize)>>;

#[derive(Default)]
pub(super) struct Provided {
    locks: Region,
    grid_workspace: Region,
    heap: Region,
    descriptors: Region,
    pub mailboxes: Mailboxes,
}

impl Provided {
    pub fn close(&self) {
        drop(
            [&self.locks, &self.grid_workspace, &self.heap, &self.descriptors]
                .map(|region| region.lock().take()),
        );
        self.mailboxes.close();
    }
}

fn range(region: &Region) -> Option<Range<u64>> {
    region.lock().as_ref().map(|(memory, bytes)| memory.address()..memory.address() + *bytes as u64)
}

impl Context {
    pub(crate) fn locks(&self) -> Result<u64> {
        self.provide(&self.provided.locks, &[0], LOCK_BYTES, LOCK_BYTES)
    }

    pub(crate) fn grid_workspace(&self) -> Result<u64> {
        let (header, bytes) = (WORKSPACE_BYTES.to_le_bytes(), WORKSPACE_BYTES as usize);
        self.provide(&self.provided.grid_workspace, &header, bytes, bytes)
    }

    pub(crate) fn heap(&self) -> Result<u64> {
        let layout = heap::Layout::new(self.limit(Limit::HeapBytes));
        let (zeroed, bytes) = (layout.bookkeeping_bytes(), layout.total_bytes());
        self.provide(&self.provided.heap, &layout.header(), zeroed, bytes)
    }

    pub(super) fn descriptor_table(&self) -> Result<u64> {
        let bytes = SLOTS * Descriptor::BYTES;
        self.provide(&self.provided.descriptors, &[0; 4], bytes, bytes)
    }

    pub(super) fn has_heap(&self) -> bool {
        range(&self.provided.heap).is_some()
    }

    pub(crate) fn provided_around(&self, address: u64) -> Option<Range<u64>> {
        let Provided { locks, grid_workspace, heap, descriptors, mailboxes } = &self.provided;
        [locks, grid_workspace, heap, descriptors]
            .into_iter()
            .filter_map(range)
            .chain(mailboxes.around(address))
            .find(|it| it.contains(&address))
    }

    /// The address of `bytes` that at first hold `header`, and zeros up to `zeroed`.
    fn provide(&self, region: &Region, header: &[u8], zeroed: usize, bytes: usize) -> Result<u64> {
        if let Some(range) = range(region) {
            return Ok(range.start);
        }
        let memory = self.device.backend.allocate(bytes, MemoryKind::Device)?;
        let (to, from) =
            (Place::linear(memory.address(), false), Place::linear(header.as_ptr() as u64, true));
        let fill = Fill { to, pattern: [0; 4], extent: [zeroed, 1, 1] };
        // SAFETY: both fit the memory, which outlives the wait.
        unsafe {
            self.setup_queue.submit(Command::Fill(fill))?;
            self.setup_queue.transfer_now(Transfer { to, from, extent: [header.len(), 1, 1] })?;
        }
        Ok(region.lock().get_or_insert((memory, bytes)).0.address())
    }
}
