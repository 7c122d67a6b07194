//! Accesses whose lanes lie close together, as whole vectors and shuffles.

use super::lanes::{self, Mask};
use super::transposes;
use crate::cpu::window::Window;
use crate::llvm::{Builder, IntPredicate, Type, Value};
use anywarp_contract::CpuLevel;

/// What keeps a window's access to the memory that its lanes may touch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// Every lane is on. A gap between two valid addresses is smaller than a page, so it can be read.
    Full,
    /// The same, once a test at run time has said so.
    TestFull,
    /// Every lane is on, or each window lies in one page, which a lane that is on shows to be there.
    TestPage,
    /// AVX-512's masked instructions. AVX2's make a gather after them three times as slow on Zen 3.
    Masked,
    /// The memory is the block's own and has room around it, so too much can be read and put back.
    Slack,
}

impl Guard {
    /// `spans` are the windows' starts and sizes.
    pub fn condition(self, b: &Builder<'_>, mask: Mask, spans: &[(Value, u64)]) -> Option<Value> {
        const PAGE: u64 = 4096;
        let in_one_page = |&(start, bytes): &(Value, u64)| {
            let offset = b.and(b.pointer_to_int(start, Type::I64.element), PAGE - 1);
            b.icmp(IntPredicate::ULE, offset, PAGE - bytes)
        };
        match self {
            Self::TestFull => Some(mask.is_all(b)),
            Self::TestPage => {
                let all = spans.iter().map(in_one_page).reduce(|all, one| b.and(all, one))?;
                Some(b.or(all, mask.is_all(b)))
            }
            Self::Full | Self::Masked | Self::Slack => None,
        }
    }

    fn full(mask: Mask) -> Self {
        if mask.full { Self::Full } else { Self::TestFull }
    }
}

/// An access to `count` elements in each lane.
#[derive(Clone, Copy)]
pub struct Vectors {
    pub level: CpuLevel,
    pub element: Type,
    pub count: u32,
    pub lanes: u32,
    /// The values are runs of memory, and not an element of every lane each.
    pub in_memory_order: bool,
}

impl Vectors {
    /// The access's values, from an element of every lane in each vector.
    pub fn of_elements(self, b: &Builder<'_>, elements: Vec<Value>) -> Vec<Value> {
        if self.in_memory_order { transposes::join(b, &elements) } else { elements }
    }

    /// The inverse of [`Self::of_elements`].
    pub fn elements(self, b: &Builder<'_>, values: &[Value]) -> Vec<Value> {
        if self.in_memory_order { transposes::split(b, values) } else { values.to_vec() }
    }

    pub fn are_in_order(self, windows: &[Window]) -> bool {
        windows.iter().all(|it| it.is_in_order(self.count))
    }

    /// Runs of memory, one for each window.
    pub fn runs(self, b: &Builder<'_>, windows: &[Window], values: &[Value]) -> Vec<Value> {
        let runs = if self.in_memory_order { values.to_vec() } else { transposes::join(b, values) };
        transposes::recut(b, &runs, windows[0].users.len() as u32)
    }

    pub fn load_guard(self, windows: &[Window], mask: Mask) -> Guard {
        match self.level {
            _ if mask.full => Guard::Full,
            CpuLevel::Avx512 if windows.iter().all(Window::is_dense) => Guard::Masked,
            _ => Guard::TestPage,
        }
    }

    pub fn bytes_in(self, window: &Window) -> u64 {
        window.users.len() as u64 * u64::from(self.element.bits() / 8)
    }

    /// Gaps need masked stores, and AVX2's are very slow on some processors. Loading, blending and
    /// storing would race with other blocks, so that is only for windows `in_slack`.
    pub fn store_guard(self, windows: &[Window], mask: Mask, in_slack: bool) -> Option<Guard> {
        let dense = windows.iter().all(Window::is_dense);
        match self.level {
            _ if self.are_quads() => Some(Guard::full(mask)),
            _ if !windows.iter().all(Window::is_exclusive) => None,
            CpuLevel::Avx512 if !(dense && mask.full) => Some(Guard::Masked),
            _ if in_slack && !(dense && mask.full) => Some(Guard::Slack),
            _ => dense.then(|| Guard::full(mask)),
        }
    }

    /// Which of `length` elements belong to lanes that are on.
    fn element_mask(self, b: &Builder<'_>, window: &Window, length: u32, mask: Value) -> Value {
        if window.is_plain() && self.level == CpuLevel::Avx512 {
            let bits = b.resize(b.lshr(mask, window.lanes.start as u64), length, false);
            return b.bitcast(bits, Type::I1.with_lanes(length));
        }
        if window.is_in_order(self.count) && self.level == CpuLevel::Avx512 {
            let (lanes, each) = (length.min(64) / self.count, (1 << self.count) - 1);
            let word = |first: usize| {
                let bits = b.resize(b.lshr(mask, first as u64), 64, false);
                let arguments = [bits, b.int(Type::I64, u64::MAX / each)];
                let bits = b.mul(b.intrinsic("x86.bmi.pdep.64", &[], Type::I64, &arguments), each);
                b.bitcast(
                    b.resize(bits, length.min(64), false),
                    Type::I1.with_lanes(length.min(64)),
                )
            };
            let words = window.lanes.clone().step_by(lanes as usize).map(word);
            return lanes::concatenate(b, &Vec::from_iter(words));
        }
        lanes::any_of(
            b,
            mask,
            window.users.iter().copied().chain(std::iter::repeat(0)).take(length as usize),
        )
    }

    fn quad_in(
        self,
        b: &Builder<'_>,
        windows: &[Window],
        start: impl Fn(&Window) -> Value,
        lane: u32,
    ) -> Value {
        let size = windows[0].lanes.len();
        let window = &windows[lane as usize / size];
        b.field(start(window), 4 * window.positions[lane as usize % size] as usize)
    }

    pub fn load(
        self,
        b: &Builder<'_>,
        windows: &[Window],
        pointer: impl Fn(&Window) -> Value,
        guard: Guard,
        mask: Mask,
    ) -> Vec<Value> {
        if self.are_quads() {
            return self.load_quads(b, |lane| self.quad_in(b, windows, &pointer, lane));
        }
        let contents = windows.iter().map(|window| {
            let (pointer, exact) = (pointer(window), (window.users.len() as u32).max(2));
            let padded = self.element.with_lanes(exact.next_power_of_two());
            let masked = |on| {
                b.intrinsic(
                    "masked.load",
                    &[padded, Type::POINTER],
                    padded,
                    &[pointer, on, b.int(padded, 0)],
                )
            };
            match guard {
                Guard::Slack => b.load(padded, pointer, 1),
                Guard::Masked => masked(self.element_mask(b, window, padded.lanes, mask.bits)),
                _ if window.users.len() == 1 => b.splat(b.load(self.element, pointer, 1), 2),
                _ if self.level == CpuLevel::Avx512 && exact != padded.lanes => {
                    masked(b.ints(Type::I1, (0..padded.lanes).map(|index| (index < exact).into())))
                }
                _ => b.load(self.element.with_lanes(exact), pointer, 1),
            }
        });
        let contents: Vec<Value> = contents.collect();
        if self.are_in_order(windows) {
            let runs = transposes::recut(b, &contents, self.lanes);
            return if self.in_memory_order { runs } else { transposes::split(b, &runs) };
        }
        let element = |index: u32| {
            let pieces = windows.iter().zip(&contents).map(|(window, &contents)| {
                b.permute(contents, window.positions.iter().map(|position| position + index))
            });
            lanes::concatenate(b, &pieces.collect::<Vec<_>>())
        };
        self.of_elements(b, (0..self.count).map(element).collect())
    }

    pub fn store(
        self,
        b: &Builder<'_>,
        windows: &[Window],
        pointer: impl Fn(&Window) -> Value,
        guard: Guard,
        mask: Mask,
        values: &[Value],
    ) {
        if self.are_quads() {
            return self.store_quads(b, |lane| self.quad_in(b, windows, &pointer, lane), values);
        }
        let shuffled = |window: &Window| {
            let length = match guard {
                Guard::Masked | Guard::Slack => window.users.len().next_power_of_two().max(2),
                _ => window.users.len(),
            };
            let mut sources = vec![0; length];
            for (lane, &position) in window.lanes.clone().zip(&window.positions) {
                (0..self.count).for_each(|index| {
                    sources[(position + index) as usize] = index * self.lanes + lane as u32
                });
            }
            b.permute(lanes::concatenate(b, &self.elements(b, values)), sources)
        };
        let contents = match self.are_in_order(windows) {
            true => self.runs(b, windows, values),
            false => windows.iter().map(shuffled).collect(),
        };
        for (window, contents) in windows.iter().zip(contents) {
            if guard == Guard::Masked {
                let on = self.element_mask(b, window, contents.ty.lanes, mask.bits);
                b.intrinsic(
                    "masked.store",
                    &[contents.ty, Type::POINTER],
                    Type::VOID,
                    &[contents, pointer(window), on],
                );
            } else if guard == Guard::Slack {
                let on = self.element_mask(b, window, contents.ty.lanes, mask.bits);
                let old = b.load(contents.ty, pointer(window), 1);
                b.store(b.select(on, contents, old), pointer(window), 1);
            } else {
                b.store(contents, pointer(window), 1);
            }
        }
    }

    /// Loads one lane's elements.
    pub fn load_lane(self, b: &Builder<'_>, pointer: Value, indivisible: bool) -> Vec<Value> {
        let whole = indivisible
            .then(|| b.make_volatile(b.load(self.element.with_lanes(self.count), pointer, 1)));
        let element = |index| match whole {
            Some(whole) => b.extract(whole, b.i32(index)),
            None => b.load(self.element, b.index(pointer, self.element, b.i32(index)), 1),
        };
        (0..self.count).map(element).collect()
    }

    /// Stores one lane's elements.
    pub fn store_lane(self, b: &Builder<'_>, values: &[Value], pointer: Value, indivisible: bool) {
        if indivisible {
            let whole = (0..).zip(values).fold(
                b.undefined(self.element.with_lanes(self.count)),
                |whole, (index, &value)| b.insert(whole, b.i32(index), value),
            );
            b.make_volatile(b.store(whole, pointer, 1));
            return;
        }
        for (index, &value) in (0..).zip(values) {
            b.store(value, b.index(pointer, self.element, b.i32(index)), 1);
        }
    }
}
