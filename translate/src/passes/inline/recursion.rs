//! Turns functions that reach each other into one loop, with one copy of each and an explicit stack
//! in local memory. Their threads can then wait as anywhere else, and no target needs recursion.
//!
//! Each trip runs from a numbered place, which is a function's start or follows a call, up to the
//! next call or return. A call pushes the registers that are live after it. Only the numbers and the
//! values that are being passed go round the loop.
//!
//! ```text
//! f: ...; x = g(y); ...; ret      =>      top: go to place `next`, or leave if that is 0
//!                                         1:   caller = back; ...
//!                                              push live, caller; back = 2; next = g; jump top
//!                                         2:   pop live, caller; ...; next = caller; jump top
//! ```

use super::alloca::round_up;
use super::calls::{load, store};
use super::frames::Frame;
use super::liveness::Liveness;
use super::stack::{STACK_ALIGN, TOO_MUCH};
use super::{Call, Inliner, Instance};
use crate::ir::IntegerOp::{Add, Compare, Sub};
use crate::ir::Operand::{self, Imm};
use crate::ir::{BlockId, Editor, Function, Reg, Relation, Terminator, Width};
use anywarp_contract::CompileError;
use rustc_hash::FxHashMap;

pub struct Cycle {
    top: BlockId,
    /// Hold the number of the place to go to, and in a call that of the place to return to.
    next: Reg,
    back: Reg,
    places: Vec<BlockId>,
    /// The block in which each function takes its arguments, and its number once it has one.
    starts: FxHashMap<u32, (BlockId, Option<u64>)>,
    /// For the n-th argument or result of each width.
    carriers: FxHashMap<(Width, usize), Reg>,
}

/// What a function in a cycle knows of the call that is running it.
pub struct Activation<'a> {
    copy: Instance,
    layout: Frame,
    liveness: Liveness<'a>,
    /// Holds the top of the stack from before its local variables.
    frame: Reg,
    /// Holds the number of the place to return to.
    caller: Reg,
}

impl Cycle {
    pub fn has(&self, function: u32) -> bool {
        self.starts.contains_key(&function)
    }

    fn number(&mut self, place: BlockId) -> u64 {
        self.places.push(place);
        self.places.len() as u64 - 1
    }
}

impl Inliner<'_> {
    /// Ends `caller` with a call from outside the cycle. Returns the block in which it goes on.
    pub(super) fn enter_cycle(
        &mut self,
        caller: BlockId,
        callee: u32,
        call: &Call,
    ) -> Result<BlockId, CompileError> {
        let members = &self.plan.component(callee).members;
        let mut cycle = Cycle {
            top: self.new_block(),
            next: self.kernel.new_register(Width::B32),
            back: self.kernel.new_register(Width::B32),
            places: Vec::new(),
            starts: members.iter().map(|&it| (it, (self.new_block(), None))).collect(),
            carriers: FxHashMap::default(),
        };
        // The carriers start at 0 here, or they would seem to keep their values from the last time that the loop ran.
        let prologue = caller;
        let (caller, after) = (self.new_block(), self.new_block());
        self.end(prologue, Terminator::Jump(caller));
        self.jump_to_function(caller, &mut cycle, callee, call, after);
        for &member in members {
            let copy = self.instantiate(member, call.position)?;
            self.activate(copy, &mut cycle)?;
        }
        let mut carriers = Vec::from_iter(cycle.carriers.values().copied());
        carriers.sort_unstable();
        carriers.into_iter().for_each(|it| self.kernel.append_to(prologue).assign(it, Imm(0)));
        let search = self.search(cycle.next, 0, &cycle.places);
        self.end(cycle.top, Terminator::Jump(search));
        Ok(after)
    }

    fn activate(&mut self, copy: Instance, cycle: &mut Cycle) -> Result<(), CompileError> {
        let function = &self.program.functions[copy.function as usize];
        let [frame, caller] = [Width::B32; 2].map(|width| self.kernel.new_register(width));
        let (layout, liveness) = (Frame::of(function), Liveness::of(function));
        let [params, results] = [&function.params, &function.results]
            .map(|all| Vec::from_iter(all.iter().map(|&reg| copy.register(reg))));
        let (start, top) = (cycle.starts[&copy.function].0, self.stack().top);
        self.receive(start, cycle, &params);
        self.kernel.append_to(start).assign(caller, cycle.back.into());
        self.align_stack(layout.align);
        match layout.bytes {
            0 => {
                self.kernel.append_to(start).assign(frame, top.into());
                self.end(start, Terminator::Jump(copy.entry));
            }
            bytes => self.reserve(start, Imm(bytes.min(TOO_MUCH)), frame, copy.entry),
        }
        self.fill(copy, Some((cycle, &Activation { copy, layout, liveness, frame, caller })))?;

        let widths = Vec::from_iter(results.iter().map(|&it| self.kernel.width(it)));
        self.send(copy.end, cycle, results.into_iter().map(Operand::Reg).zip(widths));
        let editor = &mut self.kernel.append_to(copy.end);
        editor.assign(top, frame.into());
        editor.assign(cycle.next, caller.into());
        self.end(copy.end, Terminator::Jump(cycle.top));
        Ok(())
    }

    /// Ends `block` with the call at `place`. Returns the block in which the caller goes on.
    pub(super) fn call_in_cycle(
        &mut self,
        block: BlockId,
        cycle: &mut Cycle,
        active: &Activation,
        place: (BlockId, usize),
        callee: u32,
        call: &Call,
    ) -> BlockId {
        let after = self.new_block();
        // A dispatcher has nothing left to do, so it takes neither stack nor a trip of its own.
        if self.program.functions[active.copy.function as usize].name == Function::DISPATCHER {
            self.pass_arguments(block, cycle, callee, call);
            self.end(block, Terminator::Jump(cycle.starts[&callee].0));
            return after;
        }
        let live = active.liveness.before(place.0, place.1 + 1).into_iter();
        let live = live.map(|reg| active.copy.register(reg)).filter(|reg| !call.dst.contains(reg));
        let mut saved = Vec::from_iter(
            live.chain([active.frame, active.caller]).map(|reg| (reg, self.kernel.width(reg))),
        );
        saved.sort_by_key(|&(_, width)| width != Width::B64);
        let wide = saved.partition_point(|&(_, width)| width == Width::B64);
        let offset = |index: usize| 4 * (index + index.min(wide)) as u32;
        let bytes = u64::from(offset(saved.len()).next_multiple_of(STACK_ALIGN));

        let (save, start) = (self.new_block(), self.kernel.new_register(Width::B32));
        self.reserve(block, Imm(bytes.min(TOO_MUCH)), start, save);
        for (index, &(reg, width)) in saved.iter().enumerate() {
            store(&mut self.kernel.append_to(save), start.into(), offset(index), reg.into(), width);
        }
        self.jump_to_function(save, cycle, callee, call, after);

        let top = self.stack().top;
        let editor = &mut self.kernel.append_to(after);
        let start = editor.u32(Sub, top.into(), Imm(bytes));
        editor.assign(top, start);
        for (index, &(reg, width)) in saved.iter().enumerate() {
            let value = load(editor, start, offset(index), width);
            editor.assign(reg, value);
        }
        after
    }

    /// The callee returns to `after`, which starts by taking the results.
    fn jump_to_function(
        &mut self,
        block: BlockId,
        cycle: &mut Cycle,
        callee: u32,
        call: &Call,
        after: BlockId,
    ) {
        let (back, (start, known)) = (cycle.number(after), cycle.starts[&callee]);
        let next = known.unwrap_or_else(|| cycle.number(start));
        cycle.starts.insert(callee, (start, Some(next)));
        self.pass_arguments(block, cycle, callee, call);
        let editor = &mut self.kernel.append_to(block);
        editor.assign(cycle.back, Imm(back));
        editor.assign(cycle.next, Imm(next));
        self.end(block, Terminator::Jump(cycle.top));
        self.receive(after, cycle, &call.dst);
    }

    fn pass_arguments(&mut self, block: BlockId, cycle: &mut Cycle, callee: u32, call: &Call) {
        let function = &self.program.functions[callee as usize];
        let widths = function.params.iter().map(|reg| function.registers[reg.index()]);
        self.send(block, cycle, call.src.iter().copied().zip(widths));
    }

    /// Counts the values of each width in `taken`.
    fn carrier(
        &mut self,
        cycle: &mut Cycle,
        taken: &mut FxHashMap<Width, usize>,
        width: Width,
    ) -> Reg {
        let count = *taken.entry(width).and_modify(|it| *it += 1).or_default();
        *cycle.carriers.entry((width, count)).or_insert_with(|| self.kernel.new_register(width))
    }

    fn send(
        &mut self,
        block: BlockId,
        cycle: &mut Cycle,
        values: impl Iterator<Item = (Operand, Width)>,
    ) {
        let mut taken = FxHashMap::default();
        for (value, width) in values {
            let carrier = self.carrier(cycle, &mut taken, width);
            self.kernel.append_to(block).assign(carrier, value);
        }
    }

    fn receive(&mut self, block: BlockId, cycle: &mut Cycle, registers: &[Reg]) {
        let mut taken = FxHashMap::default();
        for &reg in registers {
            let carrier = self.carrier(cycle, &mut taken, self.kernel.width(reg));
            self.kernel.append_to(block).assign(reg, carrier.into());
        }
    }

    /// A block that leads to the one of `places`, numbered from `first`, that `number` names.
    fn search(&mut self, number: Reg, first: usize, places: &[BlockId]) -> BlockId {
        let (low, high) = places.split_at(places.len() / 2);
        if low.is_empty() {
            return high[0];
        }
        let (block, middle) = (self.new_block(), first + low.len());
        let editor = &mut self.kernel.append_to(block);
        let condition = editor.u32(Compare(Relation::Lt), number.into(), Imm(middle as u64));
        let (if_true, if_false) =
            (self.search(number, first, low), self.search(number, middle, high));
        self.end(block, Terminator::Branch { condition, if_true, if_false });
        block
    }
}

impl Activation<'_> {
    pub fn keeps(&self, local: u32) -> bool {
        self.layout.offsets[local as usize].is_some()
    }

    /// The address of this activation's variable.
    pub fn address(&self, editor: &mut Editor<'_>, local: u32) -> Operand {
        let start = match self.layout.align {
            STACK_ALIGN => self.frame.into(),
            align => round_up(editor, self.frame.into(), align),
        };
        let offset = self.layout.offsets[local as usize].expect("the stack keeps it");
        editor.u32(Add, start, Imm(offset.min(TOO_MUCH)))
    }
}
