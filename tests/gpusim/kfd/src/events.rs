//! The driver's events, on which the runtime sleeps until a signal changes.
//!
//! A sleeper holds no lock and stands in no queue, since a signal handler may interrupt it, call
//! `exit`, and use the GPU from the exit handlers.

use crate::{
    Errno,
    abi::{CreateEvent, EventData, MEMORY_EVENT, MemoryException, SIGNAL_EVENT},
};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// The slots of the runtime's page of mailboxes.
const LIMIT: usize = 4096;

/// By id. The runtime takes id 0 to mean none, so that slot is never given out.
static EVENTS: Mutex<Vec<Option<Event>>> = Mutex::new(Vec::new());
/// The futex on which waits sleep.
static CHANGES: AtomicU32 = AtomicU32::new(0);

struct Event {
    kind: u32,
    exception: Option<MemoryException>,
    auto_reset: bool,
    /// It was set, and no waiter has taken that yet.
    pending: bool,
    /// One more than the times that it was set.
    age: u64,
}

fn find(events: &mut [Option<Event>], id: u32) -> Result<&mut Event, Errno> {
    events.get_mut(id as usize).and_then(Option::as_mut).ok_or(libc::EINVAL)
}

/// Runs `action` on the events. As in a real driver, no signal handler can run meanwhile.
fn locked<T>(action: impl FnOnce(&mut Vec<Option<Event>>) -> T) -> T {
    // SAFETY: the sets are plain data, and only this thread's mask changes.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let outcome = action(&mut EVENTS.lock());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        outcome
    }
}

fn announce_change() {
    CHANGES.fetch_add(1, SeqCst);
    // SAFETY: the word is static.
    unsafe { libc::syscall(libc::SYS_futex, &CHANGES, libc::FUTEX_WAKE, i32::MAX) };
}

/// Sleeps for at most `time`, unless the count of changes has moved on from `seen`.
fn await_change(seen: u32, time: Duration) {
    let time = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    // SAFETY: the word is static, and the call only reads the time.
    unsafe { libc::syscall(libc::SYS_futex, &CHANGES, libc::FUTEX_WAIT, seen, &time) };
}

pub fn create(request: &mut CreateEvent) -> Result<(), Errno> {
    let (kind, auto_reset) = (request.kind, request.auto_reset != 0);
    let event = Event { kind, exception: None, auto_reset, pending: false, age: 1 };
    let id = locked(|events| {
        events.resize_with(LIMIT, || None);
        (1..LIMIT).find(|&id| events[id].is_none()).inspect(|&id| events[id] = Some(event))
    });
    [request.id, request.slot, request.trigger_data] = [id.ok_or(libc::ENOMEM)? as u32; 3];
    // Anything but zero says that the event has a mailbox.
    request.page_offset = (kind == SIGNAL_EVENT).into();
    Ok(())
}

pub fn destroy(id: u32) -> Result<(), Errno> {
    locked(|events| events.get_mut(id as usize).and_then(Option::take)).ok_or(libc::EINVAL)?;
    announce_change();
    Ok(())
}

pub fn set(id: u32) -> Result<(), Errno> {
    locked(|events| find(events, id).map(|it| (it.pending, it.age) = (true, it.age + 1)))?;
    announce_change();
    Ok(())
}

/// Sets every memory event.
pub fn raise(exception: MemoryException) {
    locked(|events| {
        for event in events.iter_mut().flatten().filter(|event| event.kind == MEMORY_EVENT) {
            (event.exception, event.pending, event.age) = (Some(exception), true, event.age + 1);
        }
    });
    announce_change();
}

pub fn reset(id: u32) -> Result<(), Errno> {
    locked(|events| find(events, id).map(|event| event.pending = false))
}

/// Returns whether the wait ended before its time was up.
pub fn wait(wanted: &mut [EventData], for_all: bool, timeout_ms: u32) -> Result<bool, Errno> {
    let deadline = Instant::now() + Duration::from_millis(timeout_ms.into());
    let seen = locked(|events| ages_seen(events, wanted))?;
    loop {
        let changes = CHANGES.load(SeqCst);
        if locked(|events| take_if_fired(events, wanted, &seen, for_all))? {
            return Ok(true);
        }
        match deadline.saturating_duration_since(Instant::now()) {
            Duration::ZERO => return Ok(false),
            left => await_change(changes, left),
        }
    }
}

/// The age that each event had when the caller last saw it. Any other age ends its wait.
fn ages_seen(events: &mut [Option<Event>], wanted: &[EventData]) -> Result<Vec<u64>, Errno> {
    let seen = |data: &EventData| {
        let event = find(events, data.id)?;
        let tracked = event.kind == SIGNAL_EVENT && data.last_age != 0;
        Ok(match (event.pending, tracked) {
            (true, _) => 0,
            (false, true) => data.last_age,
            (false, false) => event.age,
        })
    };
    wanted.iter().map(seen).collect()
}

fn take_if_fired(
    events: &mut [Option<Event>],
    wanted: &mut [EventData],
    seen: &[u64],
    for_all: bool,
) -> Result<bool, Errno> {
    let mut fired = 0;
    for (data, &seen) in wanted.iter().zip(seen) {
        fired += usize::from(find(events, data.id).or(Err(libc::EIO))?.age != seen);
    }
    if fired != wanted.len() && (fired == 0 || for_all) {
        return Ok(false);
    }
    for data in wanted {
        let event = find(events, data.id)?;
        event.pending &= !event.auto_reset;
        if event.kind == SIGNAL_EVENT && data.last_age != 0 {
            data.last_age = event.age;
        }
        if let Some(exception) = event.exception {
            // SAFETY: the data starts with room for this.
            unsafe { std::ptr::from_mut(data).cast::<MemoryException>().write(exception) };
        }
    }
    Ok(true)
}
