//! The parts of a pool's chunks that are not in use, and the work that each still waits for.
//!
//! Neighbouring spans are joined if both are idle, or both wait for the same stream. That stream
//! may use its span at once, and with it the idle ones on either side: together they are its reach.
//! Spans are indexed by their reach, so no operation looks at more than a few.

use anywarp_device::{Event, Memory};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The work that may still use freed memory.
#[derive(Clone, Default)]
pub struct Users {
    /// The id of a stream whose later work follows all of it.
    pub stream: Option<usize>,
    /// Empty once it is known to be done.
    pub ends: Vec<Arc<dyn Event>>,
}

/// What a span waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wait {
    Nothing,
    Stream(usize),
    Several,
}

struct Span {
    bytes: usize,
    users: Users,
    /// Counts the frees, so that the later of a stream's two can stand for both.
    serial: u64,
    /// The length under which it is indexed.
    reach: usize,
}

#[derive(Default)]
pub struct Spare {
    chunks: BTreeMap<u64, (usize, Arc<dyn Memory>)>,
    spans: BTreeMap<u64, Span>,
    /// These indexes end with a span's start.
    by_reach: BTreeSet<(Wait, usize, u64)>,
    by_serial: BTreeSet<(Wait, u64, u64)>,
    idle_chunks: BTreeSet<(usize, u64)>,
    frees: u64,
    last_polled: Option<Wait>,
}

pub struct Piece {
    pub start: u64,
    pub chunk: Arc<dyn Memory>,
    pub users: Vec<Users>,
}

impl Users {
    pub fn are_done(&self) -> bool {
        self.ends.is_empty()
    }

    fn wait(&self) -> Wait {
        if self.are_done() {
            Wait::Nothing
        } else {
            self.stream.map_or(Wait::Several, Wait::Stream)
        }
    }
}

impl Spare {
    pub fn add_chunk(&mut self, chunk: Arc<dyn Memory>, bytes: usize, users: Users) {
        let start = chunk.address();
        self.chunks.insert(start, (bytes, chunk));
        self.put(start, bytes, users);
    }

    pub fn put(&mut self, start: u64, bytes: usize, users: Users) {
        self.frees += 1;
        self.join(start, Span { bytes, users, serial: self.frees, reach: 0 });
    }

    /// The spans of the same chunk that end and that begin where these bytes begin and end.
    fn neighbours(&self, start: u64, bytes: usize) -> [Option<(u64, &Span)>; 2] {
        let end = start + bytes as u64;
        let below = self.spans.range(..start).next_back().map(|(&at, span)| (at, span));
        let below = below.filter(|&(at, span)| at + span.bytes as u64 == start);
        [(start, below), (end, self.spans.get(&end).map(|span| (end, span)))]
            .map(|(seam, span)| span.filter(|_| !self.chunks.contains_key(&seam)))
    }

    /// The lengths of the idle spans below and above.
    fn idle_around(&self, start: u64, bytes: usize) -> [usize; 2] {
        self.neighbours(start, bytes).map(|it| {
            it.filter(|(_, span)| span.users.are_done()).map_or(0, |(_, span)| span.bytes)
        })
    }

    /// Updates the reach of the waiting spans beside bytes that have changed.
    fn reindex_around(&mut self, start: u64, bytes: usize) {
        let waiting = |it: Option<(u64, &Span)>| {
            it.filter(|(_, span)| !span.users.are_done()).map(|(at, span)| (at, span.bytes))
        };
        for (at, bytes) in self.neighbours(start, bytes).map(waiting).into_iter().flatten() {
            let reach = bytes + self.idle_around(at, bytes).iter().sum::<usize>();
            let span = self.spans.get_mut(&at).expect("it was just found");
            self.by_reach.remove(&(span.users.wait(), span.reach, at));
            self.by_reach.insert((span.users.wait(), reach, at));
            span.reach = reach;
        }
    }

    fn join(&mut self, mut start: u64, mut span: Span) {
        let wait = span.users.wait();
        let alike = |it: Option<(u64, &Span)>| {
            it.filter(|(_, it)| it.users.wait() == wait && wait != Wait::Several).map(|it| it.0)
        };
        for at in self.neighbours(start, span.bytes).map(alike).into_iter().flatten() {
            let other = self.remove(at);
            let bytes = span.bytes + other.bytes;
            span = Span { bytes, ..if other.serial > span.serial { other } else { span } };
            start = start.min(at);
        }
        let bytes = span.bytes;
        span.reach = bytes;
        if wait != Wait::Nothing {
            span.reach += self.idle_around(start, bytes).iter().sum::<usize>();
            self.by_serial.insert((wait, span.serial, start));
        } else if self.chunks.get(&start).is_some_and(|chunk| chunk.0 == bytes) {
            self.idle_chunks.insert((bytes, start));
        }
        self.by_reach.insert((wait, span.reach, start));
        self.spans.insert(start, span);
        self.reindex_around(start, bytes);
    }

    /// Leaves its neighbours' reach to the caller.
    fn remove(&mut self, start: u64) -> Span {
        let span = self.spans.remove(&start).expect("the indexes hold only spans");
        self.by_reach.remove(&(span.users.wait(), span.reach, start));
        self.by_serial.remove(&(span.users.wait(), span.serial, start));
        self.idle_chunks.remove(&(span.bytes, start));
        span
    }

    /// Learns whose users are done, for at most this many streams, which take turns. A stream's
    /// frees happen in order, so it is asked only up to its first that has not.
    pub fn poll(&mut self, streams: usize) {
        // A call that reaches the last stream lets the next start from the first.
        let mut turn = self.last_polled.take().filter(|_| streams != usize::MAX);
        for _ in 0..streams {
            let after = (turn.unwrap_or(Wait::Nothing), !0, !0);
            let Some(&(wait, ..)) = self.by_serial.range(after..).next() else { return };
            turn = Some(wait);
            while let Some(&(.., start)) =
                self.by_serial.range((wait, 0, 0)..=(wait, !0, !0)).next()
                && self.spans[&start].users.ends.iter().all(|end| end.has_happened())
            {
                let span = self.remove(start);
                self.join(start, Span { users: Users::default(), ..span });
            }
        }
        self.last_polled = turn;
    }

    /// From the shortest reach that is long enough, of idle memory and of what waits for `stream`.
    pub fn take(&mut self, bytes: usize, stream: Option<usize>) -> Option<Piece> {
        let waits = stream.map(Wait::Stream).into_iter().chain([Wait::Nothing]);
        let fit = |wait| self.by_reach.range((wait, bytes, 0)..=(wait, !0, !0)).next();
        let &(.., start) = waits.filter_map(fit).min_by_key(|&&(_, reach, _)| reach)?;
        let [below, _] = self.idle_around(start, self.spans[&start].bytes);
        Some(self.cut(start - below as u64, bytes))
    }

    /// From the first run of usable spans that is long enough. This looks at them all, so it is
    /// for a pool that cannot grow.
    pub fn scrape(&mut self, bytes: usize, usable: impl Fn(&Users) -> bool) -> Option<Piece> {
        let (mut run, mut spans) = (0..0, self.spans.iter().filter(|(_, it)| usable(&it.users)));
        spans.find(|&(&start, span)| {
            let goes_on = start == run.end && !self.chunks.contains_key(&start);
            run = (if goes_on { run.start } else { start })..start + span.bytes as u64;
            run.end - run.start >= bytes as u64
        })?;
        Some(self.cut(run.start, bytes))
    }

    /// Spans cover these bytes, and the first begins with them.
    fn cut(&mut self, start: u64, bytes: usize) -> Piece {
        let (mut at, end, mut users) = (start, start + bytes as u64, Vec::new());
        while at < end {
            let span = self.remove(at);
            at += span.bytes as u64;
            users.push(span.users.clone());
            if at > end {
                self.join(end, Span { bytes: (at - end) as usize, ..span });
            }
        }
        self.reindex_around(start, bytes);
        let (_, (_, chunk)) = self.chunks.range(..=start).next_back().expect("it is in a chunk");
        Piece { start, chunk: chunk.clone(), users }
    }

    /// Gives up a chunk that nothing uses, if it has at most `most` bytes.
    pub fn release(&mut self, most: usize) -> Option<(usize, Arc<dyn Memory>)> {
        let &(_, start) = self.idle_chunks.range(..=(most, !0)).next_back()?;
        self.remove(start);
        self.chunks.remove(&start)
    }
}

#[cfg(test)]
mod tests;
