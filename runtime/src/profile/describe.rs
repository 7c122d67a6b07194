//! Work, as the observer is told of it.

use crate::Context;
use crate::memory::{self, CheckedCopy, CheckedSet, Kind};
use crate::module::{Prepared, Shape};
use anywarp_device::observer::{Kernel, Memory, What};
use anywarp_device::{Command, Place};

#[cold]
pub fn kernel(prepared: &Prepared) -> What {
    let (kernel, device) = (&prepared.function.kernel, prepared.function.module.context.device);
    let Shape { grid, block, dynamic_shared_bytes, cooperative, .. } = prepared.shape;
    let [registers, local_bytes] = kernel.usage(device).unwrap_or_default();
    What::Kernel(Kernel {
        name: kernel.name.clone(),
        grid,
        block,
        is_cooperative: cooperative,
        static_shared_bytes: kernel.description().map_or(0, |it| it.static_shared_bytes),
        dynamic_shared_bytes,
        registers,
        local_bytes,
    })
}

/// `None` for any other command.
pub fn outside(command: &Command) -> Option<What> {
    if let Command::Outside(work) = command { Some(What::Outside(work.name)) } else { None }
}

#[cold]
pub fn copy(copy: &CheckedCopy, is_async: bool) -> What {
    let [to, from] = [copy.transfer.to, copy.transfer.from].map(memory_at);
    What::Copy { to, from, bytes: copy.extent.iter().product(), is_async }
}

#[cold]
pub fn set(set: &CheckedSet, is_async: bool) -> What {
    let value = u32::from_le_bytes(set.fill.pattern) >> (32 - 8 * set.element_bytes);
    let bytes = set.fill.extent.iter().product();
    What::Set { to: memory_at(set.fill.to), value, bytes, is_async }
}

fn memory_at(place: Place) -> Memory {
    let Some(allocation) = memory::find(place.address) else { return Memory::Pageable };
    match allocation.kind {
        Kind::Pinned(_) | Kind::Registered(_) => Memory::Pinned,
        Kind::Managed => Memory::Managed,
        Kind::Device => Memory::Device {
            ordinal: allocation.ordinal,
            context: Context::find(allocation.context).map_or(0, |context| context.id),
        },
    }
}
