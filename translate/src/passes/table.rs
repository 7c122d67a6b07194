//! Every pass of every target, and the one way to run a pass.
//!
//! A pass is listed with the [invariants](Invariant) that it needs, those that it may break, and
//! those that it establishes. A body carries the set that holds, so the verifier knows what to
//! check after each pass.

use crate::instrument::{timers, trace};
use crate::ir::Body;
use crate::verify;
use crate::verify::Invariant::{self, *};

macro_rules! passes {
    ($($pass:ident $name:literal: [$($needs:ident)*] [$($breaks:ident)*] [$($gives:ident)*],)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Pass { $($pass),* }

        impl Pass {
            pub const ALL: &[Self] = &[$(Self::$pass),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$pass => $name),* }
            }

            fn contract(self) -> [&'static [Invariant]; 3] {
                match self { $(Self::$pass => [&[$($needs),*], &[$($breaks),*], &[$($gives),*]]),* }
            }
        }
    };
}

// Each line has what the pass needs, what it may break, and what it establishes.
passes! {
    Inline "inline": [] [] [],
    WarpPrimitives "warp_primitives": [] [] [LanePrimitives],
    Specialise "specialise": [] [] [KnownBlockShape],
    Reducible "reducible": [] [] [Ordered],
    Ssa "ssa": [] [] [SingleAssignment Ordered],
    Contract "contract": [SingleAssignment] [] [Contracted],
    Simplify "simplify": [SingleAssignment Ordered] [ClosedLoops] [],
    CleanFlow "clean_flow": [SingleAssignment Ordered] [ClosedLoops SimpleLoops IsolatedWaits] [],
    TrivialPhis "trivial_phis": [SingleAssignment] [ClosedLoops] [],
    DeadCode "dead_code": [SingleAssignment] [] [],
    PromoteLocals "promote_locals": [SingleAssignment Ordered] [SingleAssignment] [],
    LayoutLocals "layout_locals": [] [] [OneFrame],
    Origins "origins": [SingleAssignment OneFrame] [] [SpaceOffsets],
    Offsets "offsets": [SingleAssignment Ordered] [] [],
    Polls "polls": [SingleAssignment Ordered] [] [],
    GatherWarps "gather_warps": [LanePrimitives] [] [],
    Rounding "rounding": [SingleAssignment] [] [],
    Matrix "matrix": [SpaceOffsets] [] [],
    Reductions "reductions": [SingleAssignment Ordered] [ClosedLoops] [],
    DeadShuffles "dead_shuffles": [SingleAssignment] [] [],
    SimplifyLoops "simplify_loops": [Ordered] [ClosedLoops IsolatedWaits] [SimpleLoops],
    SpinLoops "spin_loops": [SingleAssignment SimpleLoops] [IsolatedWaits] [],
    CloseLoops "close_loops": [SingleAssignment Ordered] [IsolatedWaits] [ClosedLoops],
    IsolateWaits "isolate_waits": [Ordered] [] [IsolatedWaits],
    OrderBlocks "order_blocks": [Ordered SimpleLoops] [] [],
    Pacing "pacing": [Ordered IsolatedWaits] [IsolatedWaits] [],

    Unroll "unroll": [SingleAssignment Ordered] [SingleAssignment Ordered] [],
    Divisions "divisions": [SingleAssignment Ordered] [] [],
    Speculate "speculate": [SingleAssignment Ordered SimpleLoops ClosedLoops]
        [SingleAssignment Ordered SimpleLoops ClosedLoops] [],

    FlatAddresses "flat_addresses": [OneFrame SpaceOffsets] [] [FlatMemory],
    Nans "nans": [SingleAssignment] [ClosedLoops SimpleLoops] [Ordered],
    Tiles "tiles": [SingleAssignment Ordered FlatMemory] [] [],
    PairLoads "pair_loads": [SingleAssignment FlatMemory] [] [],
    Regroup "regroup": [SingleAssignment ClosedLoops SimpleLoops]
        [SingleAssignment Ordered ClosedLoops SimpleLoops IsolatedWaits] [],
    JoinAccesses "join_accesses": [SingleAssignment FlatMemory] [] [],
    SliceOrder "slice_order": [Ordered IsolatedWaits] [IsolatedWaits] [],
    Stages "stages": [Ordered IsolatedWaits] [IsolatedWaits] [],
    Stragglers "stragglers": [SingleAssignment Ordered SimpleLoops] [ClosedLoops] [],

    Neighbours "neighbours": [SingleAssignment Ordered] [] [],
    Starvation "starvation": [SingleAssignment Ordered] [SingleAssignment Ordered] [],
    MergeFailures "merge_failures": [] [SingleAssignment Ordered] [NoTraps],
    Sleeps "sleeps": [SingleAssignment Ordered] [] [],
    YieldRegions "yield_regions": [SingleAssignment IsolatedWaits NoTraps]
        [SingleAssignment Ordered ClosedLoops SimpleLoops IsolatedWaits] [],
    StopChecks "stop_checks": [SingleAssignment Ordered] [ClosedLoops SimpleLoops IsolatedWaits] [],
    YieldLoop "yield_loop": [SingleAssignment IsolatedWaits NoTraps]
        [SingleAssignment Ordered ClosedLoops SimpleLoops IsolatedWaits] [Scheduled],
    Spill "spill": [Scheduled OneFrame] [] [],
    EarlyLoads "early_loads": [SingleAssignment Ordered] [ClosedLoops SimpleLoops IsolatedWaits] [],

    JoinPhis "join_phis": [SingleAssignment] [] [],
    PairProducts "pair_products": [SingleAssignment] [] [],
    MatrixUnits "matrix_units": [SingleAssignment ClosedLoops SimpleLoops] [ClosedLoops] [],
    ShortenLives "shorten_lives": [SingleAssignment Ordered] [] [],
    Windows "windows": [SingleAssignment Ordered] [] [],

    Remainders "remainders": [SingleAssignment] [] [],
    NarrowAddresses "narrow_addresses": [SingleAssignment Ordered SpaceOffsets] [] [],
    Dpas "dpas": [SingleAssignment ClosedLoops SimpleLoops] [ClosedLoops] [],
    Exchanges "exchanges": [SingleAssignment Ordered] [ClosedLoops] [],
    OrderProducts "order_products": [SingleAssignment Ordered] [] [],
    Rematerialise "rematerialise": [SingleAssignment ClosedLoops SimpleLoops] [] [],
}

impl Body {
    /// Runs a pass: times it, traces it and verifies its output, where each of those is on.
    ///
    /// # Panics
    /// If the pass runs too early, or the verifier finds a fault. The message names the pass.
    pub fn run<T>(&mut self, pass: Pass, work: impl FnOnce(&mut Self) -> T) -> T {
        self.run_with(pass, work, |_| Effect::Changed)
    }

    /// For a pass that returns whether it changed anything.
    pub fn run_if(&mut self, pass: Pass, work: impl FnOnce(&mut Self) -> bool) -> bool {
        self.run_with(pass, work, |&it| if it { Effect::Changed } else { Effect::Unchanged })
    }

    /// For a pass that may refuse the kernel.
    pub fn try_run<T, E>(
        &mut self,
        pass: Pass,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        self.run_with(pass, work, |it| if it.is_ok() { Effect::Changed } else { Effect::Refused })
    }

    fn run_with<T>(
        &mut self,
        pass: Pass,
        work: impl FnOnce(&mut Self) -> T,
        effect: impl FnOnce(&T) -> Effect,
    ) -> T {
        let (name, [needs, breaks, gives]) = (pass.name(), pass.contract());
        if let Some(missing) = needs.iter().find(|&&it| !self.invariants.contains(it)) {
            panic!("the pass `{name}` needs {missing:?}, which no earlier pass has left");
        }
        let before = trace::is_on().then(|| self.to_string());
        let result = timers::time(name, || work(self));
        self.invariants = match effect(&result) {
            Effect::Changed => self.invariants.without(breaks).with(gives),
            Effect::Unchanged => self.invariants.with(gives),
            Effect::Refused => return result,
        };
        if let Some(before) = before {
            trace::note(trace::Step { pass, before, after: self.to_string() });
        }
        if verify::is_on()
            && let Err(fault) = timers::time("verifier", || verify::check(self))
        {
            panic!("the pass `{name}` broke the IR: {fault}");
        }
        result
    }
}

enum Effect {
    Changed,
    Unchanged,
    Refused,
}
