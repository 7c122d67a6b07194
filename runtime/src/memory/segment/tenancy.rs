//! Finds slabs for the segments of one launch.

use super::Segment;
use super::store::{STORE, Slab, Store, are_done};
use crate::memory::{Users, pool};
use crate::{Handle, Result};
use anywarp_device::{Command, Event, Queue, Steer};
use std::collections::BTreeSet;
use std::sync::Arc;

/// A segment can leave less than this of a slab unused. Smaller slabs would need more mappings.
const LARGEST_SLAB: usize = 32 << 20;

/// Free slabs by their device, their size and their handle.
type Offers = BTreeSet<(usize, usize, Handle)>;

/// Holds the segments' memory while a launch is submitted.
pub struct Tenancy<'a> {
    segments: &'a [Arc<Segment>],
    stream: usize,
    end: Option<Arc<dyn Event>>,
}

/// What the stream must do before it uses the segments.
#[derive(Default)]
struct Preparations {
    awaited: Vec<Arc<dyn Event>>,
    moves: Vec<Steer>,
}

impl<'a> Tenancy<'a> {
    /// For the later work of `queue`, which is that of the stream with this id.
    pub(crate) fn begin(
        segments: &'a [Arc<Segment>],
        stream: usize,
        queue: &dyn Queue,
    ) -> Result<Self> {
        let Some(first) = segments.first() else { return Ok(Self { segments, stream, end: None }) };
        super::tidy();
        let hold = |may_wait| STORE.lock().hold(segments, stream, may_wait);
        let Preparations { awaited, moves } = hold(false).or_else(|_| {
            pool::give_back_all(first.view.device);
            hold(true).inspect_err(|_| super::trim(first.view.device.ordinal))
        })?;
        let tenancy = Self { segments, stream, end: None };
        // SAFETY: a wait names no memory.
        awaited.into_iter().try_for_each(|end| unsafe { queue.submit(Command::Wait(end)) })?;
        moves.into_iter().try_for_each(|it| queue.steer(it))?;
        Ok(tenancy)
    }

    /// `end` follows all the work that has been given the segments.
    pub(crate) fn lasts_until(&mut self, end: Arc<dyn Event>) {
        self.end = Some(end);
    }
}

impl Drop for Tenancy<'_> {
    fn drop(&mut self) {
        for segment in self.segments {
            let mut store = STORE.lock();
            if let Some(end) = self.end.clone() {
                let users = Users { stream: Some(self.stream), ends: vec![end] };
                store.tenant(segment.start).users = vec![users];
            }
            store.release(segment.start);
        }
    }
}

impl Slab {
    /// Whether the stream's next work can use it without a wait.
    fn is_ready_for(&self, stream: usize) -> bool {
        self.users.iter().all(|it| it.stream == Some(stream) || are_done(std::slice::from_ref(it)))
    }
}

impl Store {
    /// Holds all of the segments or none. With `may_wait`, slabs that other streams use will do.
    fn hold(
        &mut self,
        all: &[Arc<Segment>],
        stream: usize,
        may_wait: bool,
    ) -> Result<Preparations> {
        let mut claimed = Vec::new();
        let choices = self.choose(all, stream, may_wait, &mut claimed);
        let choices = choices
            .inspect_err(|_| claimed.iter().for_each(|&it| self.slab(it).is_held = false))?;
        let mut preparations = Preparations::default();
        for (segment, slabs) in choices {
            let pages = Vec::from_iter(slabs.iter().map(|&it| self.slab(it).pages.clone()));
            let (view, tenant) = (segment.view.clone(), self.tenant(segment.start));
            // The new slabs are for work that follows the old ones' and so must the move.
            if !tenant.slabs.is_empty() {
                let ends = Vec::from_iter(tenant.users.iter().flat_map(|it| it.ends.clone()));
                preparations.moves.push(Box::new(move |_| {
                    ends.iter().for_each(|end| end.wait());
                    // SAFETY: the earlier work is done, and the later is deferred.
                    unsafe { view.map(&pages) }
                }));
            }
            self.assign(segment.start, slabs);
        }
        all.iter().for_each(|segment| self.tenant(segment.start).holds += 1);
        let own = all.iter().flat_map(|it| self.tenant(it.start).users.clone()).collect::<Vec<_>>();
        let users = own.iter().chain(claimed.iter().flat_map(|it| &self.slabs[it].users));
        let ends = users.filter(|it| it.stream != Some(stream)).flat_map(|it| &it.ends);
        preparations.awaited.extend(ends.filter(|end| !end.has_happened()).cloned());
        preparations.awaited.dedup_by(|a, b| Arc::ptr_eq(a, b));
        Ok(preparations)
    }

    /// Claims slabs, and gives the segments that get other ones. Those that had none are mapped.
    fn choose<'a>(
        &mut self,
        all: &'a [Arc<Segment>],
        stream: usize,
        may_wait: bool,
        claimed: &mut Vec<Handle>,
    ) -> Result<Vec<(&'a Segment, Vec<Handle>)>> {
        let is_free = |it: &Slab| !it.is_held && (may_wait || it.is_ready_for(stream));
        let mut choices = Vec::new();
        for segment in all {
            let (view, tenant) = (&segment.view, self.tenant(segment.start));
            let guests = view.guests().count();
            if tenant.guests != guests {
                view.mappings.lock().iter().try_for_each(|it| view.open(&**it))?;
                tenant.guests = guests;
            }
            if tenant.holds != 0 {
                continue;
            }
            let slabs = tenant.slabs.clone();
            let stays = |it: &Slab| !it.is_held && it.last == segment.start || is_free(it);
            if slabs.is_empty() || !slabs.iter().all(|it| stays(&self.slabs[it])) {
                choices.push((&**segment, Vec::new()));
                continue;
            }
            slabs.iter().for_each(|&it| self.slab(it).is_held = true);
            claimed.extend(slabs);
        }
        if choices.is_empty() {
            return Ok(choices);
        }
        let free = self.slabs.iter().filter(|(_, it)| is_free(it));
        let mut offers =
            free.map(|(&id, it)| (it.pool.home.ordinal, it.pages.bytes(), id)).collect();
        choices.sort_by_key(|(segment, _)| std::cmp::Reverse(segment.bytes));
        for (segment, slabs) in &mut choices {
            let first = claimed.len();
            self.cover(segment, &mut offers, claimed)?;
            *slabs = claimed[first..].to_vec();
        }
        self.map_the_new(&choices).map(|()| choices)
    }

    /// Takes the smallest slab that has the rest of the segment, or else the largest, or a new one.
    fn cover(
        &mut self,
        it: &Segment,
        offers: &mut Offers,
        claimed: &mut Vec<Handle>,
    ) -> Result<()> {
        let (device, mut left) = (it.view.device, it.bytes);
        while left != 0 {
            let of = |least| offers.range((device.ordinal, least, 0)..(device.ordinal + 1, 0, 0));
            let slab = match of(left).next().or_else(|| of(0).next_back()).copied() {
                Some(offer) => (offers.remove(&offer), offer.2).1,
                None => self.grow(device, left.min(LARGEST_SLAB))?,
            };
            claimed.push(slab);
            let slab = self.slab(slab);
            (slab.is_held, left) = (true, left.saturating_sub(slab.pages.bytes()));
        }
        Ok(())
    }

    fn map_the_new(&mut self, choices: &[(&Segment, Vec<Handle>)]) -> Result<()> {
        let new =
            Vec::from_iter(choices.iter().filter(|it| self.tenant(it.0.start).slabs.is_empty()));
        let outcome = new.iter().try_for_each(|(segment, slabs)| {
            let pages = Vec::from_iter(slabs.iter().map(|it| self.slabs[it].pages.clone()));
            // SAFETY: a segment without slabs has no work.
            unsafe { segment.view.map(&pages) }
        });
        Ok(outcome.inspect_err(|_| new.iter().for_each(|it| it.0.view.mappings.lock().clear()))?)
    }
}
