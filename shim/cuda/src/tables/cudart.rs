//! The tables that NVIDIA's cudart needs. Their layouts are known from the ZLUDA project's
//! description of them (`dark_api` in github.com/vosen/ZLUDA).

use super::handshake;
use crate::entry::Out;
use crate::{api, exports};
use anywarp_abi::cuda::{CUdevice, CUresult};
use anywarp_runtime::module::{Image, Module};
use anywarp_runtime::{Context, Handle, Status, StorageDestructor, current, driver};
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;

pub type Slot = *const c_void;

/// Function pointers. In most tables the first slot is the table's size instead.
pub struct Table<const N: usize>(pub [Slot; N]);

// SAFETY: a table is never written, and points only to functions.
unsafe impl<const N: usize> Sync for Table<N> {}

impl<const N: usize> Table<N> {
    pub const fn sized() -> Self {
        Self([unknown_slot as Slot; N]).with(0, size_of::<Self>() as Slot)
    }

    pub const fn with(mut self, index: usize, slot: Slot) -> Self {
        self.0[index] = slot;
        self
    }

    pub fn address(&'static self) -> Slot {
        self.0.as_ptr().cast()
    }
}

pub static RUNTIME: Table<13> = Table::sized()
    .with(1, load_module as Slot)
    .with(2, primary_context as Slot)
    .with(6, load_module as Slot)
    .with(7, nothing as Slot)
    .with(12, nothing as Slot);
pub static CONTEXT_STORAGE: Table<4> =
    Table([store as Slot, unstore as Slot, stored as Slot, unknown_slot as Slot]);
pub static CONTEXT_CHECKS: Table<4> =
    Table::sized().with(2, check_context as Slot).with(3, nothing as Slot);
pub static HANDSHAKE: Table<3> = Table::sized().with(1, shake_hands as Slot);
pub static UNUSED: Table<16> = Table::sized();

extern "C" fn unknown_slot() -> CUresult {
    static LOGGED: AtomicBool = AtomicBool::new(false);
    exports::unsupported("an undocumented function from cuGetExportTable", &LOGGED)
}

/// For notices that need no action, and questions whose answer is no.
pub extern "C" fn nothing() -> u32 {
    0
}

/// cudart looks here to learn whether it must start again.
fn active(handle: Handle) -> Result<std::sync::Arc<Context>, Status> {
    Context::find(if handle == 0 { current::handle() } else { handle })
        .ok_or(Status::InvalidContext)
}

entry_points! {
    // cudart 11 loads here what the program has registered. It passes slot 6 three more arguments,
    // which were seen to be null.
    fn load_module(module: Out<Handle>, wrapper: *const u8) {
        // SAFETY: the wrapper is part of the program.
        module.fill(|| unsafe { Module::load(Image::Preserved(wrapper), false) })
    }

    // Does not retain it.
    fn primary_context(context: Out<Handle>, ordinal: CUdevice) {
        context.set(driver::device(ordinal)?.primary_handle)
    }

    fn store(context: Handle, key: usize, value: usize, destructor: Option<StorageDestructor>) {
        api::context_or_current(context).map(|context| context.store(key, value, destructor))
    }

    fn unstore(context: Handle, key: usize) {
        active(context)?.unstore(key);
        Ok(())
    }

    fn stored(value: Out<usize>, context: Handle, key: usize) {
        value.set(active(context)?.stored(key).ok_or(Status::InvalidHandle)?)
    }

    // cudart takes a special path for a context that has this flag, which none of ours has.
    fn check_context(_context: Handle, flag: Out<u32>) {
        flag.set(0)
    }

    fn shake_hands(version: u32, seconds: u64, answer: Out<[u8; 16]>) {
        let addresses = [RUNTIME.address(), HANDSHAKE.address(), HANDSHAKE.0[1]];
        answer.set(handshake::answer(version, seconds, addresses.map(|it| it as usize))?)
    }
}
