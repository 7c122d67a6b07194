//! The helper that a checked kernel calls before each access.

use super::{Fault, Running, coordinates};
use crate::{BadAccess, Checker};
use anywarp_contract::cpu::{self, Accesses, Block, LANES, Region};
use std::ops::Range;
use std::sync::atomic::Ordering;

/// The allocations that were found last. A kernel works on a few at a time.
#[derive(Default)]
pub struct Recent {
    ranges: [Range<u64>; 8],
    next: usize,
}

/// Returns 1, having reported it, if an access is bad.
pub(super) unsafe extern "C" fn check(block: *mut Block, accesses: *const Accesses) -> u32 {
    // SAFETY: every `Block` is the start of a `Running`, and the code has filled `accesses`.
    let (running, accesses) = unsafe { (&mut *block.cast::<Running<'_>>(), &*accesses) };
    let checker = running.launch.checker.expect("a checked kernel is launched with its checker");
    for lane in (0..LANES as u32).filter(|lane| accesses.lanes >> lane & 1 != 0) {
        let (address, bytes) = (accesses.addresses[lane as usize], u64::from(accesses.bytes));
        let (fault, cause) = match running.place(checker, accesses, lane) {
            Err(cause) => (Fault::IllegalAddress(None), cause),
            Ok(()) if address.is_multiple_of(bytes) => continue,
            Ok(()) => {
                (Fault::MisalignedAddress, format!("{address:#x} is not a multiple of {bytes}"))
            }
        };
        // Other workers are likely to be making the same mistake.
        if !running.launch.reported.swap(true, Ordering::Relaxed) {
            let thread =
                coordinates((accesses.first_thread + lane).into(), running.launch.header().block);
            checker.report(BadAccess {
                site: accesses.site,
                block: running.block.id,
                thread,
                cause,
            });
            running.fault = Some(fault);
        }
        running.is_abandoned = true;
        return 1;
    }
    0
}

impl Running<'_> {
    /// Says what is wrong, unless the lane's access lies in memory that it may use.
    fn place(
        &mut self,
        checker: &dyn Checker,
        accesses: &Accesses,
        lane: u32,
    ) -> Result<(), String> {
        let (address, bytes) = (accesses.addresses[lane as usize], u64::from(accesses.bytes));
        let header = self.launch.header();
        let own_bytes = u64::from(accesses.local_bytes);
        let shared =
            ("the block's", "shared", u64::from(checker.shared_bytes(header.dynamic_shared_bytes)));
        let local = ("the thread's", "local", own_bytes);
        let constant = ("the module's", "constant", header.const_bytes);
        let parameters = ("the kernel's", "parameter", u64::from(accesses.parameter_bytes));
        let within = |offset: u64, (owner, kind, size): (&str, &str, u64)| {
            if offset.checked_add(bytes).is_some_and(|end| end <= size) {
                return Ok(());
            }
            Err(format!(
                "offset {} is outside {owner} {size} bytes of {kind} memory",
                offset as i64
            ))
        };
        let from = |start: u64| address.wrapping_sub(start);
        // A generic address that has strayed a little is still taken to mean that memory.
        let is_near = |start: u64, size: u64| {
            from(start).wrapping_add(cpu::SHARED_SLACK as u64) < size + 2 * cpu::SHARED_SLACK as u64
        };
        match accesses.region {
            Region::Shared => within(address, shared),
            Region::Local => within(address, local),
            Region::Constant => within(address, constant),
            Region::Parameters => within(address, parameters),
            Region::Generic if is_near(self.block.shared as u64, cpu::SHARED_BYTES.into()) => {
                within(from(self.block.shared as u64), shared)
            }
            Region::Generic
                if from(self.block.frames as u64) < self.kernel.all_frames_bytes() as u64 =>
            {
                let lane = u64::from((accesses.first_thread + lane) % LANES as u32);
                within(from(accesses.local + lane * own_bytes), local)
            }
            Region::Generic if from(accesses.parameters) < parameters.2 => {
                within(from(accesses.parameters), parameters)
            }
            Region::Generic if from(header.const_base) < constant.2 => {
                within(from(header.const_base), constant)
            }
            Region::Generic | Region::Global => {
                let Recent { ranges, next } = &mut self.recent;
                let holds =
                    |range: &Range<u64>| range.contains(&address) && bytes <= range.end - address;
                if !ranges.iter().any(holds) {
                    *next = (*next + 1) % ranges.len();
                    ranges[*next] = checker.allocation(address, bytes)?;
                }
                Ok(())
            }
        }
    }
}
