//! Loads, stores and fences: picks the cheapest way that an address's shape allows.

use super::lanes::Mask;
use super::registers::{Components, Held};
use super::scattered::Heat;
use super::streams::LINE;
use super::windows::{Guard, Vectors};
use super::{Emitter, Input};
use crate::analysis::divergence::shape::{Affine, DIVISIONS, Shape, leader, leaders};
use crate::cpu::access::pieces::{self, Cover};
use crate::cpu::window::{self, Window};
use crate::ir::{Access, Instruction, Ordering, Scope, Space, Width};
use crate::llvm::{
    AtomicOrdering, Element, IntPredicate, Merge, SyncScope, Synchronisation, Type, Value,
};
use anywarp_contract::{CpuLevel, cpu};
use smallvec::smallvec;
use std::ops::Range;

/// Keeps LLVM from moving accesses across it, and costs no instruction. x86 itself keeps loads
/// and stores in the order that acquire and release need.
pub const COMPILER_ONLY: Synchronisation =
    Synchronisation { ordering: AtomicOrdering::SequentiallyConsistent, scope: SyncScope::Thread };

/// Programs publish a flag and a value with one such access, so each lane's must stay whole.
pub fn is_indivisible(access: Access) -> bool {
    access.consistency.is_strong() && access.count > 1
}

fn windows(access: Access, address: &Shape, lanes: u32) -> Option<Vec<Window>> {
    window::plan(
        address.affine().filter(|_| !is_indivisible(access))?,
        access.width.bytes(),
        access.count.into(),
        lanes,
    )
}

/// How many pieces a load may have: in any kernel, and in one with few scattered accesses.
const MAX_PIECES: [usize; 2] = [16, 32];

fn covers(access: Access, address: &Shape, input: &Input<'_>, most: usize) -> Option<Vec<Cover>> {
    let affine = address.affine().filter(|_| !is_indivisible(access))?;
    let bytes = access.width.bytes() * u32::from(access.count);
    let covers = pieces::plan(affine, bytes, input.lanes, input.features)?;
    (covers.iter().map(|it| it.pieces.len()).sum::<usize>() <= most).then_some(covers)
}

pub fn is_scattered(access: Access, address: &Shape, input: &Input<'_>) -> bool {
    !address.affine().is_some_and(|affine| affine.is_uniform_in(DIVISIONS[DIVISIONS.len() - 1]))
        && windows(access, address, input.lanes).is_none()
}

impl Emitter<'_, '_> {
    pub(super) fn pointer(&self, space: Space, address: Value, offset: i64) -> Value {
        let b = self.b;
        let pointer = match self.base(space) {
            Some(base) => b.offset(base, b.resize(address, 64, true)),
            None => b.int_to_pointer(address, Element::Pointer(0)),
        };
        b.offset(pointer, b.int(Type::I64, offset as u64))
    }

    pub(super) fn vectors_of(&self, access: Access, in_memory_order: bool) -> Vectors {
        Vectors {
            in_memory_order,
            level: self.input.level,
            element: Type::of(access.width),
            count: access.count.into(),
            lanes: self.input.lanes,
        }
    }

    fn ordered<T>(&self, access: Access, emit: impl FnOnce() -> T) -> T {
        let fence = || access.consistency.is_strong().then(|| self.b.fence(COMPILER_ONLY));
        fence();
        let result = emit();
        fence();
        result
    }

    /// `pointer` if one of `lanes` is on, else somewhere safe to read.
    pub(super) fn if_any_is_on(&self, pointer: Value, lanes: Range<usize>) -> Value {
        if self.mask.full || lanes.len() >= self.mask.lanes as usize {
            return pointer;
        }
        let set = Mask::all(lanes.len() as u32) << lanes.start;
        let safe = self.base(Space::Shared).expect("shared memory has a base");
        self.b.select(self.b.ne(self.b.and(self.mask.bits, u64::from(set)), 0), pointer, safe)
    }

    pub(super) fn load(&self, it: &Instruction, access: Access, address: &Held) -> Vec<Components> {
        let vectors = self.vectors_of(access, self.accesses.in_memory_order.contains(&it.dst[0]));
        self.ordered(access, || match self.result_shape(it.dst[0]).affine() {
            Some(affine) => self.load_scalars(access, address, affine.parts),
            None => {
                self.prefetch(access, it.src[0], address);
                let values = self.load_vectors(vectors, access, address);
                values.into_iter().map(|vector| smallvec![vector]).collect()
            }
        })
    }

    fn load_scalars(&self, access: Access, address: &Held, parts: usize) -> Vec<Components> {
        let b = self.b;
        let mut results = vec![Components::new(); access.count.into()];
        for first in leaders(parts) {
            let pointer = self.if_any_is_on(
                self.pointer(access.space, address.lane(b, first), access.offset),
                part_of(first, parts),
            );
            let fixed = matches!(access.space, Space::Param | Space::Const)
                && parts == 1
                && !is_indivisible(access);
            for (result, value) in results.iter_mut().zip(self.vectors_of(access, false).load_lane(
                b,
                pointer,
                is_indivisible(access),
            )) {
                result.push(if fixed { b.annotate(value, "invariant.load") } else { value });
            }
        }
        results
    }

    /// LLVM cuts a shuffled load into many, and compares each with all that no store or fence
    /// separates from it. An unrolled matrix product would take many minutes to compile.
    fn limit_shuffled_loads(&self, elements: usize) {
        const MAX_ELEMENTS: usize = 512;
        if self.shuffled.get() >= MAX_ELEMENTS {
            self.b.fence(COMPILER_ONLY);
            self.shuffled.set(0);
        }
        self.shuffled.update(|sum| sum + elements);
    }

    fn load_vectors(&self, vectors: Vectors, access: Access, address: &Held) -> Vec<Value> {
        let (b, level) = (self.b, vectors.level);
        let windows = windows(access, &address.shape, address.lanes);
        let is_small =
            |it: &Window| vectors.bytes_in(it) <= 2 * u64::from(pieces::register_bytes(level));
        let is_best = windows.as_ref().is_some_and(|windows| {
            vectors.are_in_order(windows)
                || windows.iter().all(is_small)
                || vectors.are_quads()
                || level == CpuLevel::Sse2
        });
        let most = MAX_PIECES[usize::from(self.inline_scattered)];
        if !is_best
            && !vectors.in_memory_order
            && let Some(covers) = covers(access, &address.shape, self.input, most)
        {
            self.limit_shuffled_loads(covers.iter().map(|it| 4 * it.pieces.len()).sum());
            return self.load_pieces(access, address, &covers);
        }
        let Some(windows) = windows else {
            return self.gather(vectors, access, address, Heat::Hot);
        };
        let shuffled = windows.iter().filter(|window| !window.is_plain());
        self.limit_shuffled_loads(shuffled.map(|it| it.users.len()).sum());
        let affine = address.affine();
        let guard = if has_slack(access, affine, &windows) {
            Guard::Slack
        } else {
            vectors.load_guard(&windows, self.mask)
        };
        let starts =
            Vec::from_iter(windows.iter().map(|it| self.window_pointer(access, address, it)));
        let guarded = || {
            let span = |(window, &start): (&Window, &Value)| {
                let start = match guard {
                    Guard::Slack => {
                        self.if_any_is_on(start, part_of(window.lanes.start, affine.parts))
                    }
                    Guard::TestPage => self.if_any_is_on(start, window.lanes.clone()),
                    _ => start,
                };
                (start, vectors.bytes_in(window))
            };
            let spans = Vec::from_iter(windows.iter().zip(&starts).map(span));
            let condition = guard.condition(b, self.mask, &spans);
            spans.into_iter().map(|(start, _)| start).chain(condition).collect()
        };
        // The starts, then the guard's condition if it has one.
        let checked: Vec<Value> = if guard == Guard::TestPage && windows.len() > 1 {
            let plain = || [&starts[..], &[b.int(Type::I1, 1)]].concat();
            b.if_else(b.likely(self.mask.is_all(b)), plain, guarded)
        } else {
            guarded()
        };
        let start = |window: &Window| checked[window.lanes.start / window.lanes.len()];
        let fast = || vectors.load(b, &windows, start, guard, self.mask);
        let slow = || self.gather(vectors, access, address, Heat::Cold);
        self.if_unwrapped(address, checked.get(windows.len()).copied(), fast, slow)
    }

    pub(super) fn store(&self, it: &Instruction, access: Access, operands: &[Held]) {
        let (b, address, values) = (self.b, &operands[0], &operands[1..]);
        let is_run = it.src[1].reg().is_some_and(|it| self.accesses.in_memory_order.contains(&it));
        let vectors = self.vectors_of(access, is_run);
        let data = || values.iter().map(|value| value.vector(b)).collect::<Vec<_>>();
        self.ordered(access, || {
            if address.shape.is_uniform() {
                // Any one lane may win.
                let winner: Vec<Value> =
                    values.iter().map(|value| value.in_first_of(b, self.mask.bits)).collect();
                return vectors.store_lane(
                    b,
                    &winner,
                    self.pointer(access.space, address.lane(b, 0), access.offset),
                    is_indivisible(access),
                );
            }
            let slow = |heat| self.scatter(vectors, access, address, heat, &data());
            let Some(windows) = windows(access, &address.shape, address.lanes) else {
                return slow(Heat::Hot);
            };
            let affine = address.affine();
            let in_slack = has_slack(access, affine, &windows);
            let Some(guard) = vectors.store_guard(&windows, self.mask, in_slack) else {
                return slow(Heat::Hot);
            };
            let start = |window: &Window| {
                let start = self.window_pointer(access, address, window);
                match guard {
                    Guard::Slack => {
                        self.if_any_is_on(start, part_of(window.lanes.start, affine.parts))
                    }
                    _ => start,
                }
            };
            let cached = || {
                self.prefetch(access, it.src[0], address);
                vectors.store(b, &windows, start, guard, self.mask, &data())
            };
            let fills_lines = vectors.are_in_order(&windows)
                && vectors.bytes_in(&windows[0]) >= LINE as u64
                && !vectors.are_quads();
            let fast = || {
                let bypass = fills_lines.then(|| self.bypasses_cache(access, it.src[0]));
                let Some(bypass) = bypass.flatten() else { return cached() };
                let aligned = windows.iter().map(|it| self.starts_a_line(start(it)));
                let bypass =
                    aligned.fold(b.and(bypass, self.mask.is_all(b)), |all, it| b.and(all, it));
                let past = || {
                    for (window, run) in windows.iter().zip(vectors.runs(b, &windows, &data())) {
                        b.annotate(b.store(run, start(window), LINE as u32), "nontemporal");
                    }
                };
                b.if_else(bypass, past, cached)
            };
            self.if_unwrapped(address, guard.condition(b, self.mask, &[]), fast, || {
                slow(Heat::Cold)
            });
        });
    }

    fn window_pointer(&self, access: Access, address: &Held, window: &Window) -> Value {
        self.pointer(
            access.space,
            address.lane_unwrapped(self.b, window.lanes.start),
            access.offset.wrapping_add(window.start),
        )
    }

    /// Takes the `fast` way if the lanes really lie as the address's shape says, and `guard` holds.
    pub(super) fn if_unwrapped<T: Merge>(
        &self,
        address: &Held,
        guard: Option<Value>,
        fast: impl FnOnce() -> T,
        slow: impl FnOnce() -> T,
    ) -> T {
        let (b, parts) = (self.b, address.affine().parts);
        let mut conditions: Vec<Value> = guard.into_iter().collect();
        for (wrap, indices) in address.wraps() {
            for (first, &index) in leaders(parts).zip(indices) {
                let steps = || {
                    wrap.offsets[first..first + cpu::LANES / parts]
                        .iter()
                        .map(|offset| offset - wrap.offsets[first])
                };
                let (back, ahead) = (steps().fold(0, i64::min), steps().fold(0, i64::max));
                let lowest = b.add(index, back as u64);
                conditions.push(match wrap.signed {
                    true => b.icmp(
                        IntPredicate::SLE,
                        lowest,
                        (i64::from(i32::MAX) - (ahead - back)) as u64,
                    ),
                    false => b.icmp(
                        IntPredicate::ULE,
                        lowest,
                        (i64::from(u32::MAX) - (ahead - back)) as u64,
                    ),
                });
            }
        }
        match conditions.into_iter().reduce(|all, condition| b.and(all, condition)) {
            Some(all) => b.if_else(b.likely(all), fast, slow),
            None => fast(),
        }
    }

    pub(super) fn fence(&self, ordering: Ordering, scope: Scope) {
        let reaches_other_cores = ordering == Ordering::Sequential && scope != Scope::Block;
        self.b.fence(if reaches_other_cores {
            Synchronisation { scope: SyncScope::System, ..COMPILER_ONLY }
        } else {
            COMPILER_ONLY
        });
    }
}

pub fn part_of(lane: usize, parts: usize) -> Range<usize> {
    leader(lane, parts)..leader(lane, parts) + cpu::LANES / parts
}

/// A whole row of interleaved local memory is the warp's own too.
fn has_slack(access: Access, address: &Affine, windows: &[Window]) -> bool {
    match access.space {
        Space::Shared => fits_in_slack(address),
        Space::Local => access.width == Width::B32 && matches!(windows, [only] if only.is_plain()),
        _ => false,
    }
}

/// Whether one valid address in a part puts all its windows, padded, within the slack.
fn fits_in_slack(address: &Affine) -> bool {
    let reach = (cpu::SHARED_SLACK as i64 - window::MAX_WINDOW_BYTES) / 2;
    (0..cpu::LANES).all(|lane| address.distance(leader(lane, address.parts), lane).abs() <= reach)
}
