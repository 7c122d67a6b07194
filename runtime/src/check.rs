//! The checking mode: which memory a kernel may use, and the report when it uses other memory.

use crate::memory::{self, Allocation, Users};
use crate::module::provided;
use crate::{log, settings};
use anywarp_augment::checks::Site;
use anywarp_device::BadAccess;
use anywarp_ptx::ir::Program;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// Freed memory is held back up to these amounts, so that its addresses are not used again at once.
const HELD_BYTES: usize = 256 << 20;
const HELD_ALLOCATIONS: usize = 4096;

/// An address further than this from an allocation has nothing to do with it.
const NEARBY: u64 = 1 << 20;

/// Each with the work that came before the free, the oldest first.
static FREED: Mutex<VecDeque<(Allocation, Users)>> = Mutex::new(VecDeque::new());

pub fn is_on() -> bool {
    static ON: LazyLock<bool> = LazyLock::new(|| settings::is_set("ANYWARP_CHECK"));
    *ON
}

/// Call it before the allocation is unlisted, since `users` may be running.
pub(crate) fn note_free(allocation: &Allocation, users: &Users) {
    if !is_on() {
        return;
    }
    let mut freed = FREED.lock();
    let (mut bytes, mut count) = (freed.iter().map(|it| it.0.bytes).sum::<usize>(), freed.len());
    let mut released = Vec::new();
    while let Some((oldest, _)) = freed.pop_front_if(|(_, users)| {
        (bytes > HELD_BYTES || count >= HELD_ALLOCATIONS) && !are_pending(users)
    }) {
        (bytes, count) = (bytes - oldest.bytes, count - 1);
        released.push(oldest);
    }
    freed.push_back((allocation.clone(), users.clone()));
    drop(freed);
}

/// Gives up what is held back, for an allocation that has found no room. Says whether there was any.
pub(crate) fn release_held() -> bool {
    let mut freed = FREED.lock();
    let (pending, released): (VecDeque<_>, _) = freed.drain(..).partition(|it| are_pending(&it.1));
    *freed = pending;
    drop(freed);
    !released.is_empty()
}

fn are_pending(users: &Users) -> bool {
    users.ends.iter().any(|end| !end.has_happened())
}

/// Judges one kernel's accesses.
pub struct Checker {
    kernel: Arc<str>,
    module: Arc<anywarp_ptx::Module>,
    sites: Vec<Site>,
    functions: Vec<String>,
    static_shared_bytes: u32,
    dynamic_shared_offset: u32,
}

impl Checker {
    /// Adds the checks to `program`.
    pub(crate) fn new(
        kernel: Arc<str>,
        module: Arc<anywarp_ptx::Module>,
        program: &mut Program,
    ) -> Self {
        Self {
            kernel,
            module,
            sites: anywarp_augment::checks::insert(program),
            functions: program.functions.iter().map(|function| function.name.clone()).collect(),
            static_shared_bytes: program.static_shared_bytes,
            dynamic_shared_offset: program.dynamic_shared_offset,
        }
    }
}

impl anywarp_device::Checker for Checker {
    fn shared_bytes(&self, dynamic: u32) -> u32 {
        if dynamic == 0 { self.static_shared_bytes } else { self.dynamic_shared_offset + dynamic }
    }

    fn allocation(&self, address: u64, bytes: u64) -> Result<Range<u64>, String> {
        let name = |it: &Range<u64>| {
            format!("the {}-byte allocation at {:#x}", it.end - it.start, it.start)
        };
        let [below, above] = memory::around(address);
        let live = below
            .clone()
            .filter(|it| it.contains(&address))
            .or_else(|| provided::containing(address));
        let holds = |range: &Range<u64>| range.contains(&address) && bytes <= range.end - address;
        if let Some(range) = live.clone().filter(holds) {
            return Ok(range);
        }
        let freed = FREED.lock();
        let mut earlier = freed.iter().rev().filter(|(it, _)| it.range().contains(&address));
        // A free in stream order has not happened yet for the kernels before it.
        if let Some((it, _)) =
            earlier.clone().find(|(it, users)| holds(&it.range()) && are_pending(users))
        {
            return Ok(it.range());
        }
        if let Some(range) = live {
            return Err(format!("it runs past the end of {}", name(&range)));
        }
        if let Some((it, _)) = earlier.next() {
            return Err(format!("{address:#x} is in {}, which was freed", name(&it.range())));
        }
        let after = below.map(|it| (address - it.end, "after", it));
        let before = above.map(|it| (it.start - address, "before", it));
        Err(
            match after.into_iter().chain(before).min_by_key(|it| it.0).filter(|it| it.0 < NEARBY) {
                Some((distance, side, it)) => {
                    format!("{address:#x} is {distance} bytes {side} {}", name(&it))
                }
                None => format!("{address:#x} is in no allocation"),
            },
        )
    }

    fn report(&self, BadAccess { site, block: [bx, by, bz], thread: [x, y, z], cause }: BadAccess) {
        let Site { function, position, action, bytes } = self.sites[site as usize];
        let lines = self.module.source_lines(&self.functions[function], position);
        let mut place = Vec::from_iter(lines.iter().map(|(file, line)| format!("{file}:{line}")))
            .join(", from ");
        if place.is_empty() {
            place =
                format!("PTX line {} (build with -lineinfo for the source line)", position.line);
        }
        let line = format!(
            "invalid {action} of {bytes} bytes in kernel {}, block ({bx},{by},{bz}), \
             thread ({x},{y},{z}), at {place}: {cause}",
            self.kernel
        );
        log::error(format_args!("{line}"));
        static FILE: LazyLock<log::File> =
            LazyLock::new(|| log::File::named_by("ANYWARP_CHECK_LOG"));
        FILE.append(&line);
    }
}
