//! Asks for an unrolled form once a kernel has run long enough with the same sizes, and runs it.

use super::{CpuKernel, Launch, Running, coordinates};
use crate::cpu::pages::Pages;
use crate::{Fault, Unroller};
use anywarp_contract::CompiledKernel;
use anywarp_contract::cpu::{Sizes, UnrolledEntry};
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// These bound a kernel's compilations, and the sizes whose time is being added up.
const MAX_FORMS: usize = 8;
const MAX_CANDIDATES: usize = 16;

/// A form that has not beaten the usual one after so many runs is given up.
const TRIALS: u32 = 16;

/// A cancelled launch ends after so many more blocks.
const MAX_RUN: u64 = 1024;

pub struct Forms {
    offsets: Vec<u32>,
    pub(super) unroller: OnceLock<Box<dyn Unroller>>,
    /// Filled in order, with `candidates` locked.
    forms: [OnceLock<Arc<Form>>; MAX_FORMS],
    candidates: Mutex<Vec<Candidate>>,
}

#[derive(Clone, Copy)]
struct Candidate {
    sizes: Sizes,
    time: Duration,
    /// The least that a block has taken on average in one run.
    best: Duration,
}

struct Form {
    usual: Candidate,
    code: OnceLock<(Pages, usize)>,
    /// How many runs have been slower than the usual form, or [`WON`].
    losses: AtomicU32,
}

const WON: u32 = u32::MAX;

impl Forms {
    pub fn new(offsets: &[u32]) -> Self {
        let (unroller, forms, candidates) = Default::default();
        Self { offsets: offsets.to_vec(), unroller, forms, candidates }
    }

    fn find(&self, sizes: Sizes) -> Option<&Form> {
        self.forms
            .iter()
            .map_while(OnceLock::get)
            .find(|it| it.usual.sizes == sizes)
            .map(|it| &**it)
    }

    /// Adds a run of the usual form, and asks for an unrolled one if that is now due.
    fn note(&self, unroller: &dyn Unroller, run: Candidate) {
        let mut candidates = self.candidates.lock();
        let free = self.forms.iter().find(|it| it.get().is_none());
        let Some(slot) = free.filter(|_| self.find(run.sizes).is_none()) else { return };
        let old = candidates.extract_if(.., |it| it.sizes == run.sizes).next();
        let usual = old.map_or(run, |old| Candidate {
            time: old.time + run.time,
            best: old.best.min(run.best),
            ..run
        });
        if usual.time < unroller.patience() {
            candidates.truncate(MAX_CANDIDATES - 1);
            return candidates.insert(0, usual);
        }
        let form =
            slot.get_or_init(|| Form { usual, code: OnceLock::new(), losses: 0.into() }.into());
        let form = form.clone();
        let deliver = move |kernel: &CompiledKernel| {
            if let CompiledKernel::Cpu(image) = kernel
                && (image.entry as usize) < image.code.len()
                && let Ok(pages) = Pages::executable(&image.code)
            {
                form.code.get_or_init(|| (pages, image.entry as usize));
            }
        };
        unroller.request(run.sizes, Box::new(deliver));
    }

    /// Calls `run` with the unrolled form for this launch, if there is one. It returns how many
    /// blocks it has run.
    ///
    /// # Safety
    /// The arguments are this kernel's.
    pub(super) unsafe fn choose(
        &self,
        launch: &Launch<'_>,
        run: impl FnOnce(Option<UnrolledEntry>) -> Result<u64, Fault>,
    ) -> Result<(), Fault> {
        let Some(unroller) = self.unroller.get() else { return run(None).map(drop) };
        // SAFETY: the compiler found these words among the kernel's parameters.
        let word =
            |&at: &u32| unsafe { launch.arguments.add(at as usize).cast::<u32>().read_unaligned() };
        let sizes = std::array::from_fn(|index| self.offsets.get(index).map_or(0, word));
        if unroller.patience().is_zero() {
            self.note(&**unroller, Candidate { sizes, time: Duration::ZERO, best: Duration::MAX });
        }
        let form = self.find(sizes);
        let losses = form.map(|it| it.losses.load(Relaxed));
        // SAFETY: the compiler put a function of this type at this offset.
        let entry = form.and_then(|it| it.code.get()).map(|(pages, entry)| unsafe {
            std::mem::transmute::<*mut u8, UnrolledEntry>(pages.start().add(*entry))
        });
        match losses {
            Some(WON) => return run(entry).map(drop),
            Some(losses) if losses >= TRIALS || entry.is_none() => return run(None).map(drop),
            _ => {}
        }
        let start = Instant::now();
        let (blocks, time) = (run(entry)?, start.elapsed());
        let Some(best) = time.checked_div(blocks.try_into().unwrap_or(u32::MAX)) else {
            return Ok(());
        };
        match form {
            None => self.note(&**unroller, Candidate { sizes, time, best }),
            Some(form) if best < form.usual.best => form.losses.store(WON, Relaxed),
            Some(form) => _ = form.losses.fetch_update(Relaxed, Relaxed, |it| it.checked_add(1)),
        }
        Ok(())
    }
}

impl CpuKernel {
    /// Runs the first of these blocks in the unrolled form, and leaves the others in the range.
    /// A block that it declines runs in the usual form, and so do all after two such in a row.
    ///
    /// # Safety
    /// The form is this kernel's, for this launch's sizes.
    pub(super) unsafe fn run_unrolled(
        &self,
        entry: UnrolledEntry,
        running: &mut Running<'_>,
        blocks: &mut Range<u64>,
    ) {
        let (grid, mut declined) = (running.launch.header().grid, 0);
        while !blocks.is_empty() && declined < 2 && !running.has_stopped() {
            running.block.id = coordinates(blocks.start, grid);
            let x = running.block.id[0];
            let count = (blocks.end - blocks.start).min((grid[0] - x).into()).min(MAX_RUN) as u32;
            // SAFETY: the block is set up as the code expects; the caller vouches for the rest.
            let done = unsafe { entry((&raw mut *running).cast(), count) };
            (blocks.start, running.block.id[0]) = (blocks.start + u64::from(done), x + done);
            if done < count {
                // SAFETY: as above.
                unsafe { self.entry()((&raw mut *running).cast()) };
                (blocks.start, declined) =
                    (blocks.start + 1, if done == 0 { declined + 1 } else { 1 });
            }
        }
    }
}
