//! The caches that other compute units do not see, after the memory model in LLVM's AMDGPU guide.
//!
//! A load takes a copy of its line, and later loads read that copy whatever others have stored since,
//! until the code invalidates the cache or passes it. A store or an atomic goes straight to memory,
//! and updates the copies on its own way there. Memory stands for the L2.
//!
//! ```text
//! gfx9:  vector ---------------> memory      RDNA:  vector, vector --> L1 --> memory
//!        scalar ---------------> memory             scalar ----------> L1 --> memory
//! ```
//!
//! RDNA spreads a workgroup's waves over two compute units, each with a vector cache. The L1 belongs
//! to a shader array, and here each workgroup that runs has an array to itself.

use std::arch::x86_64::__m128i;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

const LINE_BYTES: u64 = 128;
/// A cache with this many lines starts afresh. Those of real GPUs hold at most half as many.
const CAPACITY: usize = 4096;
/// Workgroups go round this many sets of caches, so that neighbours do not share one.
const SETS: usize = 4;

/// In pieces that are copied whole, since an aligned access of 16 bytes is never torn.
type Line = [__m128i; LINE_BYTES as usize / 16];

#[derive(Default)]
pub struct Cache {
    /// From a line's address to its place in `lines`.
    places: FxHashMap<u64, usize>,
    lines: Vec<Line>,
}

impl Cache {
    pub fn invalidate(&mut self) {
        self.places.clear();
        self.lines.clear();
    }

    fn find(&mut self, line: u64) -> Option<*mut u8> {
        self.places.get(&line).map(|&place| self.lines[place].as_mut_ptr().cast())
    }

    /// The line's copy, valid until the next call. A miss takes it from `behind`, unless the load
    /// `passes` this cache, which also evicts the line.
    ///
    /// # Safety
    /// `behind` must give a whole line that can be read.
    #[inline(always)]
    unsafe fn fetch(
        &mut self,
        line: u64,
        passes: bool,
        behind: impl FnOnce() -> *const u8,
    ) -> *const u8 {
        if passes {
            if !self.places.is_empty() {
                self.places.remove(&line);
            }
            return behind();
        }
        if let Some(copy) = self.find(line) {
            return copy;
        }
        if self.lines.len() == CAPACITY {
            self.invalidate();
        }
        let (source, place) = (behind().cast::<__m128i>(), self.lines.len());
        // SAFETY: the caller's promise.
        self.lines.push(std::array::from_fn(|piece| unsafe { source.add(piece).read_volatile() }));
        self.places.insert(line, place);
        self.lines[place].as_ptr().cast()
    }
}

/// The caches in which a load does not look.
#[derive(Clone, Copy)]
pub struct Bypass {
    /// The vector or the scalar cache.
    pub first: bool,
    pub l1: bool,
}

/// The caches of the place where one workgroup runs.
#[derive(Default)]
pub struct Caches {
    vector: [Cache; 2],
    pub scalar: Cache,
    pub l1: Cache,
    /// Which of the two runs the current wave.
    pub compute_unit: usize,
    /// How many of the GPU's acquire fences have reached these.
    fences: u64,
}

impl Caches {
    pub fn vector(&mut self) -> &mut Cache {
        &mut self.vector[self.compute_unit]
    }

    pub fn vector_reader(&mut self, bypass: Bypass) -> Reader<'_> {
        Reader::new(&mut self.vector[self.compute_unit], &mut self.l1, bypass)
    }

    pub fn scalar_reader(&mut self, bypass: Bypass) -> Reader<'_> {
        Reader::new(&mut self.scalar, &mut self.l1, bypass)
    }

    /// Brings up to date what the current wave has just stored: `bytes` at each address.
    ///
    /// # Safety
    /// Those bytes must be mapped.
    pub unsafe fn written(&mut self, addresses: impl Iterator<Item = u64>, bytes: u32) {
        let mut caches = [&mut self.vector[self.compute_unit], &mut self.l1];
        let (mut known, mut copies) = (u64::MAX, [None; 2]);
        for (line, offset, bytes) in addresses.flat_map(|address| parts(address, bytes)) {
            if line != known {
                (known, copies) = (line, caches.each_mut().map(|cache| cache.find(line)));
            }
            for copy in copies.into_iter().flatten() {
                // SAFETY: the caller's promise, and a part lies within its line.
                unsafe { copy.add(offset).copy_from((line as *const u8).add(offset), bytes) };
            }
        }
    }
}

/// The line, the offset in it and the length of each of the one or two parts of an access.
#[inline(always)]
fn parts(address: u64, bytes: u32) -> impl Iterator<Item = (u64, usize, usize)> {
    let (offset, bytes) = (address % LINE_BYTES, u64::from(bytes));
    let (line, first) = (address - offset, bytes.min(LINE_BYTES - offset));
    let second = (first < bytes).then_some((line + LINE_BYTES, 0, (bytes - first) as usize));
    std::iter::once((line, offset as usize, first as usize)).chain(second)
}

/// Serves the lanes of one load.
pub struct Reader<'a> {
    first: &'a mut Cache,
    l1: &'a mut Cache,
    bypass: Bypass,
    /// The last line and where it was found, since neighbouring lanes mostly share one.
    last: (u64, *const u8),
    /// The widest access, if it crosses into another line.
    joined: [u32; 16],
}

impl<'a> Reader<'a> {
    fn new(first: &'a mut Cache, l1: &'a mut Cache, bypass: Bypass) -> Self {
        Reader { first, l1, bypass, last: (u64::MAX, std::ptr::null()), joined: [0; 16] }
    }

    /// Where the load finds `bytes` from `address`, until the next call.
    ///
    /// # Safety
    /// Those bytes must be mapped.
    #[inline(always)]
    pub unsafe fn locate(&mut self, address: u64, bytes: u32) -> *const u8 {
        let offset = address % LINE_BYTES;
        // SAFETY: the caller's promise, and the offset lies within the line.
        unsafe {
            if offset + u64::from(bytes) > LINE_BYTES {
                return self.join(address, bytes);
            }
            if address - offset != self.last.0 {
                self.fetch(address - offset);
            }
            self.last.1.add(offset as usize)
        }
    }

    #[inline(never)]
    unsafe fn fetch(&mut self, line: u64) {
        let Reader { first, l1, bypass, .. } = self;
        // SAFETY: some of the line is mapped, and all of it lies in that page.
        let found = unsafe {
            first.fetch(line, bypass.first, || l1.fetch(line, bypass.l1, || line as *const u8))
        };
        self.last = (line, found);
    }

    #[cold]
    unsafe fn join(&mut self, address: u64, bytes: u32) -> *const u8 {
        let mut done = 0;
        for (line, offset, bytes) in parts(address, bytes) {
            // SAFETY: each part is mapped and within its line, and together they fit `joined`.
            unsafe {
                self.fetch(line);
                let to = self.joined.as_mut_ptr().cast::<u8>().add(done);
                to.copy_from(self.last.1.add(offset), bytes);
            }
            done += bytes;
        }
        self.joined.as_ptr().cast()
    }
}

/// A GPU's caches while no workgroup uses them. They keep their lines from one dispatch to the next.
#[derive(Default)]
pub struct Idle {
    sets: Mutex<VecDeque<Caches>>,
    fences: AtomicU64,
}

impl Idle {
    /// Invalidates them all. Workgroups that run already get no help from it.
    pub fn acquire(&self) {
        self.fences.fetch_add(1, SeqCst);
    }

    pub fn take(&self) -> Caches {
        let mut sets = self.sets.lock();
        let oldest = if sets.len() < SETS { None } else { sets.pop_front() };
        drop(sets);
        let (mut caches, fences) = (oldest.unwrap_or_default(), self.fences.load(SeqCst));
        if std::mem::replace(&mut caches.fences, fences) != fences {
            let Caches { vector: [one, other], scalar, l1, .. } = &mut caches;
            [one, other, scalar, l1].into_iter().for_each(Cache::invalidate);
        }
        caches
    }

    pub fn give_back(&self, caches: Caches) {
        let mut sets = self.sets.lock();
        // A barrier over a large grid leaves far more than later dispatches need.
        if sets.len() < 4 * SETS {
            sets.push_back(caches);
        }
    }
}
