//! Memory whose addresses and pages are obtained apart, and joined at will.

use crate::{Device, Memory, Result};
use std::os::fd::OwnedFd;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    None,
    Read,
    ReadWrite,
}

pub trait VirtualMemory: Send + Sync {
    /// The sizes of pages, and the addresses at which they are mapped, are multiples of this.
    fn granularity(&self) -> usize;

    /// Addresses with nothing behind them, at `hint` if that is free. `alignment` is a power of two.
    fn reserve(&self, bytes: usize, alignment: usize, hint: u64) -> Result<Box<dyn Memory>>;

    fn create(&self, bytes: usize) -> Result<Arc<dyn Pages>>;

    /// As [`Self::create`], for pages that are never exported.
    fn create_private(&self, bytes: usize) -> Result<Arc<dyn Pages>> {
        self.create(bytes)
    }

    /// The pages that some process exported, or `None` if the file is anything else.
    fn import(&self, file: OwnedFd) -> Option<Arc<dyn Pages>>;
}

/// Memory without an address.
pub trait Pages: Send + Sync {
    fn bytes(&self) -> usize;

    /// The mapping starts with no access, and keeps the pages.
    ///
    /// # Safety
    /// The addresses are reserved and hold no other mapping, for as long as this one lives.
    unsafe fn map(
        self: Arc<Self>,
        address: u64,
        offset: usize,
        bytes: usize,
    ) -> Result<Arc<dyn Mapping>>;

    fn export(&self) -> Result<OwnedFd>;
}

/// Dropping one leaves its addresses reserved.
pub trait Mapping: Memory {
    /// Sets the access of the pages' own device, or of one that reaches it. Commands that need
    /// more have run.
    fn protect(&self, device: &dyn Device, access: Access) -> Result<()>;
}
