//! What a kernel's quick form has cost so far, in this run and earlier ones, and what follows from it.
//!
//! The optimised form is compiled in the background once the kernel has run for a quarter of the
//! time that this takes, or in the third run that loads the quick one. That work is lost if the
//! program ends first. After two such runs the launch waits for it: for about a second, or for as
//! long as the quick form has run in all, if that is enough.

use blake3::Hash;
use std::time::Duration;

/// How much longer the optimised form is taken to compile, until it is seen to be more.
const COST_RATIO: u32 = 16;

const RUNS_UNTIL_DUE: u64 = 3;
const TRIES_UNTIL_WAITING: u64 = 2;

/// Stored with a fixed size, so that it can be rewritten in place.
pub(super) type Stored = [[u8; 8]; 4];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// Its name in the cache. Without one it is not kept.
    pub(super) key: Option<Hash>,
    /// An estimate of how long the better form takes to compile.
    pub cost: Duration,
    /// By all workers together.
    pub ran: Duration,
    /// The runs that have found the quick form in the cache.
    pub(super) runs: u64,
    /// The runs that have begun to compile the optimised form.
    pub tries: u64,
}

impl History {
    pub fn costing(cost: Duration) -> Self {
        Self { cost, ..Self::default() }
    }

    pub(super) fn after_quick_compilation(key: Hash, time: Duration) -> Self {
        Self { key: Some(key), ..Self::costing(time * COST_RATIO) }
    }

    /// How long the kernel may run before it is worth compiling.
    pub fn threshold(&self) -> Duration {
        self.cost / 4
    }

    pub fn is_due(&self) -> bool {
        self.ran >= self.threshold() || self.runs >= RUNS_UNTIL_DUE
    }

    /// How long a first launch should wait for the optimised form, if the process can `spare` so much.
    pub fn patience(&self, spare: Duration) -> Duration {
        let most = self.ran.max(spare);
        // The estimate may be too high, so one wait does without it.
        if self.tries == TRIES_UNTIL_WAITING
            || self.tries > TRIES_UNTIL_WAITING && most >= self.cost
        {
            most
        } else {
            Duration::ZERO
        }
    }

    /// The compiler has had this long, and has not finished.
    pub fn note_unfinished(&mut self, time: Duration) {
        self.cost = self.cost.max(time * 3 / 2);
    }

    /// After a failure the kernel has to earn another try, and nobody waits for that.
    pub fn note_failure(&mut self) {
        *self = Self { key: self.key, ..Self::costing(self.cost.saturating_mul(4)) };
    }

    pub(super) fn stored(&self) -> Stored {
        let [cost, ran] = [self.cost, self.ran].map(|it| it.as_micros().min(1 << 48) as u64);
        [cost, ran, self.runs, self.tries].map(u64::to_le_bytes)
    }

    pub(super) fn from_stored(key: Hash, stored: Stored) -> Self {
        let [cost, ran, runs, tries] = stored.map(u64::from_le_bytes);
        let [cost, ran] = [cost, ran].map(Duration::from_micros);
        Self { key: Some(key), cost, ran, runs, tries }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_waits_only_where_the_background_has_failed_and_waiting_can_succeed() {
        let seconds = Duration::from_secs;
        let history = |cost, ran, tries| History {
            ran: seconds(ran),
            tries,
            ..History::costing(seconds(cost))
        };
        let cases = [(1, 0, 1, 0), (8, 0, 2, 1), (8, 7, 3, 0), (8, 9, 3, 9)];
        for (cost, ran, tries, patience) in cases {
            assert_eq!(history(cost, ran, tries).patience(seconds(1)), seconds(patience));
        }
        let mut slow = history(1, 0, 3);
        slow.note_unfinished(seconds(1));
        assert_eq!(slow.patience(seconds(1)), Duration::ZERO);
        let mut failed = history(8, 9, 2);
        failed.note_failure();
        assert!(!failed.is_due() && failed.patience(seconds(1)).is_zero());
    }
}
