//! The checking mode: which memory a kernel may use, and the report when it uses other memory.

use crate::{Context, log, memory};
use anywarp_augment::checks::Site;
use anywarp_device::BadAccess;
use anywarp_ptx::ir::Program;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// An address further than this from an allocation has nothing to do with it.
const NEARBY: u64 = 1 << 20;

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
            .or_else(|| Context::all().iter().find_map(|context| context.provided_around(address)));
        let holds = |range: &Range<u64>| range.contains(&address) && bytes <= range.end - address;
        if let Some(range) = live.clone().filter(holds) {
            return Ok(range);
        }
        let freed = memory::freed_around(address);
        // A free in stream order has not happened yet for the kernels before it.
        if let Some((range, _)) = freed.iter().find(|(range, pending)| holds(range) && *pending) {
            return Ok(range.clone());
        }
        if let Some(range) = live {
            return Err(format!("it runs past the end of {}", name(&range)));
        }
        if let Some((range, _)) = freed.first() {
            return Err(format!("{address:#x} is in {}, which was freed", name(range)));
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
