//! Advice about managed memory, which is kept to be reported back, and passed on where it helps.

use super::{Allocation, Kind, containing};
use crate::{Result, driver, fail};
use anywarp_device::{Advice, Command, Prefetch, Scope};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    Device(usize),
    Host,
    Numa(i32),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    ReadMostly,
    Preferred,
    Prefetched,
    AccessedBy(Site),
}

#[derive(Default)]
pub struct Hints {
    /// Whether every copy and set without `Async` must wait.
    pub synchronous: AtomicBool,
    /// What holds from a page of the allocation to the topic's next entry.
    changes: Mutex<BTreeMap<(Topic, u64), Option<Site>>>,
}

/// Some pages of managed memory.
pub struct Managed {
    allocation: Arc<Allocation>,
    pages: Range<u64>,
}

fn value_at(
    changes: &BTreeMap<(Topic, u64), Option<Site>>,
    topic: Topic,
    page: u64,
) -> Option<Site> {
    *changes.range((topic, 0)..=(topic, page)).next_back()?.1
}

impl Allocation {
    /// Turning it on also waits for the copies and sets that have returned early.
    pub fn set_synchronous(&self, on: bool) -> Result<()> {
        if !self.hints.synchronous.swap(on, Relaxed) && on {
            self.users()?.iter().try_for_each(|context| context.timelines.finish())?;
        }
        Ok(())
    }
}

impl Managed {
    pub fn around(address: u64, bytes: usize) -> Result<Self> {
        driver::get()?;
        let allocation = containing(address, bytes)?;
        if allocation.kind != Kind::Managed {
            fail!(InvalidValue, "{address:#x} is not managed memory");
        }
        let offset = address - allocation.start;
        Ok(Self { allocation, pages: offset / PAGE..(offset + bytes as u64).div_ceil(PAGE) })
    }

    /// The pages' address and size, as far as they are the allocation's. `None` if they are none.
    fn extent(&self) -> Option<(u64, usize)> {
        let size = self.allocation.bytes as u64;
        let [start, end] = [self.pages.start, self.pages.end].map(|page| size.min(page * PAGE));
        (start < end).then_some((self.allocation.start + start, (end - start) as usize))
    }

    /// Notes a prefetch, and gives what a queue has to do for it.
    pub(crate) fn prefetch(&self, site: Site) -> Result<Option<Prefetch>> {
        self.note(Topic::Prefetched, Some(site));
        let to = match site {
            Site::Device(ordinal) => Some(&*driver::device(ordinal as i32)?.backend),
            Site::Host | Site::Numa(_) => None,
        };
        Ok(self.extent().map(|(address, bytes)| Prefetch { address, bytes, to }))
    }

    /// What a queue has to do to attach the whole allocation.
    pub(crate) fn attachment(&self, scope: Scope) -> Command {
        Command::Attach { address: self.allocation.start, bytes: self.allocation.bytes, scope }
    }

    /// Attaches a new allocation to the host.
    pub fn make_for_host(&self) -> Result<()> {
        let Allocation { start, bytes, ordinal, .. } = *self.allocation;
        Ok(driver::device(ordinal as i32)?.backend.advise(start, bytes, Advice::MadeForHost)?)
    }

    /// For a topic that is only on or off, any site means on.
    pub fn advise(&self, topic: Topic, value: Option<Site>) -> Result<()> {
        self.note(topic, value);
        let Some((address, bytes)) = self.extent().filter(|_| topic == Topic::Preferred) else {
            return Ok(());
        };
        let advice = Advice::PreferHost(matches!(value, Some(Site::Host | Site::Numa(_))));
        Ok(driver::device(self.allocation.ordinal as i32)?
            .backend
            .advise(address, bytes, advice)?)
    }

    fn note(&self, topic: Topic, value: Option<Site>) {
        let (mut changes, Range { start, end }) =
            (self.allocation.hints.changes.lock(), self.pages.clone());
        let after = value_at(&changes, topic, end);
        changes.extract_if((topic, start)..(topic, end), |_, _| true).for_each(drop);
        changes.insert((topic, start), value);
        changes.insert((topic, end), after);
    }

    /// The value, if all the pages share it.
    pub fn get(&self, topic: Topic) -> Option<Site> {
        let (changes, Range { start, end }) =
            (self.allocation.hints.changes.lock(), self.pages.clone());
        let first = value_at(&changes, topic, start);
        first.filter(|_| changes.range((topic, start)..(topic, end)).all(|(_, it)| *it == first))
    }
}
