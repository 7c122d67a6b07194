//! Gives a module's variables their memory and their initial values.

use super::Library;
use crate::memory::{self, Kind};
use crate::{Context, Result, fail};
use anywarp_device::{Command, Fill, Memory, Place, Transfer};
use anywarp_ptx::ir::Space;
use anywarp_ptx::{self as ptx, Variable};
use parking_lot::Mutex;
use std::sync::Arc;

/// One allocation that holds several variables, zeroed.
#[derive(Default)]
pub struct Block {
    memory: Option<Arc<dyn Memory>>,
    start: u64,
    /// The index and address of each variable.
    members: Vec<(usize, u64)>,
    /// The addresses under which `memory` knows them.
    known: Vec<u64>,
}

#[derive(Default)]
pub struct Variables {
    /// The device address of each of the module's variables.
    pub addresses: Vec<u64>,
    pub const_base: u64,
    /// The value of [`ptx::Global::Functions`].
    pub functions: u64,
    _blocks: [Block; 2],
}

impl Block {
    /// Holds the variables with the `wanted` indices: const ones at their offsets, others in turn.
    fn new(
        context: &Context,
        variables: &[Variable],
        kind: Kind,
        wanted: impl IntoIterator<Item = usize>,
    ) -> Result<Self> {
        let (mut end, mut align, mut offsets) = (0u64, 1, Vec::new());
        for (index, variable) in wanted.into_iter().map(|index| (index, &variables[index])) {
            // Programs copy to globals and cast them as freely as they do allocations.
            let own_align = u64::from(variable.align).max(16);
            let offset = match variable.space {
                Space::Const => variable.const_offset.into(),
                _ => end.checked_next_multiple_of(own_align).unwrap_or(u64::MAX),
            };
            (end, align) = (end.max(offset.saturating_add(variable.size)), align.max(own_align));
            offsets.push((index, offset));
        }
        if offsets.is_empty() {
            return Ok(Self::default());
        }
        let is_whole_block =
            kind == Kind::Managed && align <= anywarp_device::ALLOCATION_ALIGNMENT as u64;
        let bytes = if is_whole_block { end.max(1) } else { end.saturating_add(align) } as usize;
        let place = kind.on_device();
        let memory: Arc<dyn Memory> = context.device.backend.allocate(bytes, place)?.into();
        let to = Place::linear(memory.address(), false);
        let zero = Fill { to, pattern: [0; 4], extent: [bytes, 1, 1] };
        // SAFETY: the memory outlives the wait.
        unsafe { context.setup_queue.submit(Command::Fill(zero)) }?;
        context.setup_queue.finish()?;

        let start = memory.address().next_multiple_of(align);
        let members: Vec<_> = offsets.iter().map(|&(index, at)| (index, start + at)).collect();
        let mut known = Vec::new();
        for &(index, address) in members.iter().filter(|(index, _)| variables[*index].size != 0) {
            memory::add_variable(context, &memory, address, variables[index].size as usize, kind);
            known.push(address);
        }
        Ok(Self { memory: Some(memory), start, members, known })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.known.iter().copied().for_each(memory::forget_variable);
        // Only now may another allocation get these addresses.
        self.memory = None;
    }
}

impl Variables {
    pub fn new(library: &Library, module: &ptx::Module, context: &Context) -> Result<Self> {
        let all = module.variables();
        let functions =
            *library.functions.get_or_init(|| function_addresses(module.function_span()));
        let those = |test: fn(&Variable) -> bool| (0..all.len()).filter(move |&it| test(&all[it]));
        let block = |test| Block::new(context, all, Kind::Device, those(test));
        let constants = block(|it| it.space == Space::Const)?;
        let globals = block(|it| it.space != Space::Const && !it.managed)?;
        let mut shared = library.managed.lock();
        // A driver may move only whole blocks, and each variable can be attached by itself.
        let missing = those(|it| it.managed).filter(|_| shared.is_empty());
        let new = missing.map(|index| Block::new(context, all, Kind::Managed, [index]));
        let new = new.collect::<Result<Vec<_>>>()?;

        let mut addresses = vec![0; all.len()];
        for block in [&constants, &globals].into_iter().chain(&*shared).chain(&new) {
            block.members.iter().for_each(|&(index, address)| addresses[index] = address);
        }
        for block in [&constants, &globals].into_iter().chain(&new) {
            for &(index, address) in &block.members {
                let Variable { name, size, .. } = &all[index];
                let value = all[index].initial_value(module, |target| match target {
                    ptx::Global::Variable(index) => addresses[index],
                    _ => functions,
                });
                if value.len() as u64 > *size {
                    fail!(InvalidPtx, "the initialiser of {name} is larger than the variable");
                }
                let (to, from) =
                    (Place::linear(address, false), Place::linear(value.as_ptr() as u64, true));
                if !value.is_empty() {
                    let transfer = Transfer { to, from, extent: [value.len(), 1, 1] };
                    // SAFETY: the value is no longer than its variable.
                    unsafe { context.setup_queue.transfer_now(transfer) }?;
                }
            }
        }
        shared.extend(new);
        Ok(Self {
            addresses,
            const_base: constants.start,
            functions,
            _blocks: [constants, globals],
        })
    }
}

/// Sets aside `span` addresses for a library's functions. No memory lies there, so they only have
/// to differ from those of other libraries that are in use, and may wrap after 2^28 functions.
fn function_addresses(span: u32) -> u64 {
    const FIRST: u32 = 4096;
    static NEXT: Mutex<u32> = Mutex::new(FIRST);
    let mut next = NEXT.lock();
    let start = if next.checked_add(span).is_some() { *next } else { FIRST };
    *next = start + span;
    start.into()
}
