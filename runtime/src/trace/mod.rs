//! `ANYWARP_TRACE`: a folder for each process's calls, its timeline, and the PTX of kernels that fail.
//!
//! Everything is written at once, so that a crash loses only the summary.

mod queue;
mod sources;
mod summary;

pub(crate) use queue::timed;
pub(crate) use sources::{Source, faulted};

use crate::{log, process};
use parking_lot::Mutex;
use serde_json::json;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};
use summary::Summary;

static FOLDER: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::path::absolute(std::env::var_os("ANYWARP_TRACE")?).ok());

/// From `cuInit` on, since a process may fork before that.
static TRACE: OnceLock<Trace> = OnceLock::new();

struct Trace {
    start: Instant,
    calls: log::File,
    timeline: log::File,
    /// `None` once the timeline is closed.
    summary: Mutex<Option<Summary>>,
}

#[inline]
pub fn is_on() -> bool {
    FOLDER.is_some() && !process::is_forked()
}

/// What this process's files are numbered. Ids of processes repeat, above all in containers, and
/// no earlier file may be replaced.
static NUMBER: LazyLock<String> = LazyLock::new(|| {
    let id = std::process::id();
    let mut numbers = std::iter::once(id.to_string()).chain((2..).map(|n| format!("{id}.{n}")));
    let is_free = |number: &String| {
        [("calls", ".txt"), ("trace", ".json"), ("summary", ".txt")].iter().all(|(stem, ending)| {
            numbered(stem, number, ending).is_none_or(|path| path.symlink_metadata().is_err())
        })
    };
    numbers.find(is_free).expect("there is no last number")
});

fn numbered(stem: &str, number: &str, ending: &str) -> Option<PathBuf> {
    Some(FOLDER.as_ref()?.join(format!("{stem}-{number}{ending}")))
}

/// The name holds nothing that a program chose.
fn path(stem: &str, ending: &str) -> Option<PathBuf> {
    numbered(stem, &NUMBER, ending)
}

/// Called once the devices have started, so that its exit handler runs before their drivers'.
pub(crate) fn start(began: Instant) {
    extern "C" fn finish() {
        let Some(trace) = TRACE.get().filter(|_| is_on()) else { return };
        queue::collect();
        let Some(summary) = trace.summary.lock().take() else { return };
        trace
            .timeline
            .append(r#"{"name":"process_name","ph":"M","pid":0,"args":{"name":"anywarp"}}]"#);
        let text = summary.to_string();
        let file = log::File::at(path("summary", ".txt"));
        text.lines().for_each(|line| file.append(line));
        text.lines().for_each(|line| log::notice(format_args!("{line}")));
        log::notice(format_args!(
            "the trace is in {}",
            path("trace", ".json").unwrap_or_default().display()
        ));
    }
    let Some(folder) = FOLDER.as_ref() else { return };
    if let Err(error) = fs::create_dir_all(folder) {
        return log::error(format_args!(
            "cannot create {} for the trace: {error}",
            folder.display()
        ));
    }
    let [calls, timeline] = [path("calls", ".txt"), path("trace", ".json")];
    let (calls, timeline) = (log::File::at(calls), log::File::at(timeline));
    timeline.append("[");
    TRACE.get_or_init(|| Trace {
        start: began,
        calls,
        timeline,
        summary: Mutex::new(Some(Summary::default())),
    });
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(finish) };
}

/// Where something is drawn.
enum Track {
    ThisThread,
    Queue(u32),
}

impl Trace {
    fn draw(
        &self,
        name: &str,
        category: &str,
        track: Track,
        start: Instant,
        time: Duration,
        count: impl FnOnce(&mut Summary),
    ) {
        // Threads' ids stay below this.
        const FIRST_QUEUE: u32 = 1 << 24;
        let mut summary = self.summary.lock();
        let Some(summary) = summary.as_mut() else { return };
        count(summary);
        let track = match track {
            Track::ThisThread => crate::thread::id() as u32,
            Track::Queue(number) => {
                if summary.queues.insert(number) {
                    let name = json!({ "name": format!("queue {number}") });
                    let event = json!({ "name": "thread_name", "ph": "M", "pid": 0, "tid": FIRST_QUEUE + number, "args": name });
                    self.timeline.append(&format!("{event},"));
                }
                FIRST_QUEUE + number
            }
        };
        let [at, time] = [start.saturating_duration_since(self.start), time]
            .map(|it| it.as_nanos() as f64 / 1e3);
        let event = json!({ "name": name, "cat": category, "ph": "X", "pid": 0, "tid": track, "ts": at, "dur": time });
        self.timeline.append(&format!("{event},"));
    }
}

/// A call that has just returned.
pub fn call(function: &str, arguments: &str, result: &str, time: Duration) {
    let Some(trace) = TRACE.get() else { return };
    let start = Instant::now() - time;
    let at = start.saturating_duration_since(trace.start).as_secs_f64();
    trace
        .calls
        .append(&format!("{at:.6} [{}] {function}({arguments}) = {result}", crate::thread::id()));
    trace.draw(function, "call", Track::ThisThread, start, time, |_| ());
}

/// A kernel that has just been compiled, or loaded from the cache.
pub(crate) fn compiled(kernel: &str, start: Instant) {
    let (Some(trace), time) = (TRACE.get(), start.elapsed()) else { return };
    trace.draw(kernel, "compile", Track::ThisThread, start, time, |summary| {
        summary.of(kernel).compiling += time
    });
}

/// Saves a module's units as they are, so that the lines in messages hold.
pub(crate) fn failed(what: &str, units: &[String]) {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    for text in units.iter().filter(|_| TRACE.get().is_some()) {
        let next = || path("failed", &format!("-{}.ptx", COUNT.fetch_add(1, Relaxed) + 1));
        let Some(path) = std::iter::from_fn(next).find(|it| it.symlink_metadata().is_err()) else {
            return;
        };
        match fs::write(&path, text) {
            Ok(()) => log::notice(format_args!("the PTX of {what} is saved as {}", path.display())),
            Err(error) => log::error(format_args!("cannot write {}: {error}", path.display())),
        }
    }
}
