//! Where registers live, and how a shape's scalars become lanes.

use super::shortcuts::Shortcut;
use super::{Emitter, Input, lanes};
use crate::analysis::divergence::shape::{Affine, Shape, Wrap, leader, leaders};
use crate::cpu::frame::{ALIGNMENT, SCALAR_BYTES};
use crate::ir::{BlockId, Operand, Reg, Width};
use crate::llvm::{Builder, Type, Value};
use anywarp_contract::cpu;
use smallvec::{SmallVec, smallvec};

pub type Components = SmallVec<[Value; 4]>;

/// An operand at run time.
pub struct Held {
    pub shape: Shape,
    /// One vector; or each part's first lane, followed by the same of each wrap's index.
    pub components: Components,
    pub lanes: u32,
    pub shortcut: Option<Shortcut>,
}

fn component_types(shape: &Shape, width: Width, lanes: u32) -> SmallVec<[Type; 4]> {
    match shape.affine() {
        None => smallvec![Type::of(width).with_lanes(lanes)],
        Some(affine) => (0..affine.scalars())
            .map(|index| if index < affine.parts { Type::of(width) } else { Type::I32 })
            .collect(),
    }
}

fn frame_alignment(vector: Type) -> u32 {
    (vector.bits() * vector.lanes / 8).min(ALIGNMENT / 2)
}

/// What to add where `index + step` has wrapped.
fn correction(b: &Builder<'_>, wrap: &Wrap, index: Value, step: Value) -> Value {
    let exact = b.add(b.resize(index, 64, wrap.signed), b.resize(step, 64, true));
    b.mul(b.sub(b.resize(b.add(index, step), 64, wrap.signed), exact), wrap.scale)
}

impl Held {
    pub fn affine(&self) -> &Affine {
        self.shape.affine().expect("the analysis found it affine")
    }

    /// Each wrap, with its index in the first lane of each part.
    pub fn wraps(&self) -> impl Iterator<Item = (&Wrap, &[Value])> {
        self.affine().wraps.iter().zip(self.components.chunks(self.affine().parts).skip(1))
    }

    /// An affine value in one lane, if no index has wrapped.
    pub fn lane_unwrapped(&self, b: &Builder<'_>, lane: usize) -> Value {
        let affine = self.affine();
        if affine.is_constant() {
            return b.int(Type::of(affine.width), affine.offsets[lane]);
        }
        match (
            self.components[lane * affine.parts / cpu::LANES],
            affine.distance(leader(lane, affine.parts), lane),
        ) {
            (first, 0) => first,
            (first, distance) => b.add(first, distance as u64),
        }
    }

    /// For each wrap: its index in the first lane of `lane`'s part, and the step from there.
    fn steps_to(
        &self,
        b: &Builder<'_>,
        lane: usize,
    ) -> impl Iterator<Item = (&Wrap, Value, Value)> {
        let parts = self.affine().parts;
        let step = move |wrap: &Wrap| {
            b.i32((wrap.offsets[lane] - wrap.offsets[leader(lane, parts)]) as u32)
        };
        self.wraps()
            .map(move |(wrap, indices)| (wrap, indices[lane * parts / cpu::LANES], step(wrap)))
    }

    /// An affine value in one lane.
    pub fn lane(&self, b: &Builder<'_>, lane: usize) -> Value {
        let steps = self.steps_to(b, lane).filter(|_| lane != leader(lane, self.affine().parts));
        steps.fold(self.lane_unwrapped(b, lane), |value, (wrap, index, step)| {
            b.add(value, correction(b, wrap, index, step))
        })
    }

    /// Each wrap's index in the first lane of each of `parts` parts.
    pub fn indices(&self, b: &Builder<'_>, parts: usize) -> Vec<Value> {
        let in_lane = |wrap: usize, lane| {
            self.steps_to(b, lane).nth(wrap).map(|(_, index, step)| b.add(index, step))
        };
        (0..self.affine().wraps.len())
            .flat_map(|wrap| leaders(parts).filter_map(move |lane| in_lane(wrap, lane)))
            .collect()
    }

    pub fn vector(&self, b: &Builder<'_>) -> Value {
        let Some(affine) = self.shape.affine() else { return self.components[0] };
        let ty = Type::of(affine.width);
        if affine.is_constant() {
            return b.ints(ty, affine.offsets.into_iter().take(self.lanes as usize));
        }
        if affine.width == Width::Pred {
            return lanes::any_of(b, self.bits(b), (0..self.lanes).map(|lane| 1 << lane));
        }
        let spread = |firsts: &[Value]| {
            lanes::concatenate(
                b,
                &firsts
                    .iter()
                    .map(|&first| b.splat(first, self.lanes / affine.parts as u32))
                    .collect::<Vec<_>>(),
            )
        };
        let pattern = |ty, step: &dyn Fn(usize, usize) -> i64| {
            b.ints(
                ty,
                (0..self.lanes as usize).map(|lane| step(leader(lane, affine.parts), lane) as u64),
            )
        };
        let mut vector = spread(&self.components[..affine.parts]);
        if !affine.is_uniform_in(affine.parts) {
            vector = b.add(vector, pattern(ty, &|first, lane| affine.distance(first, lane)));
            for (wrap, indices) in self.wraps() {
                let steps =
                    pattern(Type::I32, &|first, lane| wrap.offsets[lane] - wrap.offsets[first]);
                vector = b.add(vector, correction(b, wrap, spread(indices), steps));
            }
        }
        vector
    }

    /// A predicate as a mask, with rubbish for the lanes that are off.
    pub fn bits(&self, b: &Builder<'_>) -> Value {
        let Some(affine) = self.shape.affine() else {
            return match self.shortcut {
                Some(Shortcut::Bits(bits)) => bits,
                _ => lanes::to_bits(b, self.components[0]),
            };
        };
        leaders(affine.parts).fold(b.i32(0), |bits, first| {
            let part = first..first + cpu::LANES / affine.parts;
            let like_first = |alike: bool| {
                part.clone()
                    .filter(|&lane| (affine.distance(first, lane) == 0) == alike)
                    .fold(0, |mask, lane| mask | 1 << lane)
            };
            b.or(
                bits,
                b.select(self.lane(b, first), b.i32(like_first(true)), b.i32(like_first(false))),
            )
        })
    }

    /// The value in the first lane of `mask`.
    pub fn in_first_of(&self, b: &Builder<'_>, mask: Value) -> Value {
        if self.shape.is_uniform() {
            self.lane(b, 0)
        } else {
            b.extract(self.vector(b), lanes::first(b, mask))
        }
    }

    /// The components of the same value in a looser shape.
    pub fn loosened(&self, b: &Builder<'_>, shape: &Shape) -> Components {
        match shape.affine() {
            None => smallvec![self.vector(b)],
            Some(affine) if affine.is_constant() => smallvec![],
            Some(affine) => leaders(affine.parts)
                .map(|lane| self.lane(b, lane))
                .chain(self.indices(b, affine.parts))
                .collect(),
        }
    }
}

/// A stack slot for each of a register's components.
#[derive(Clone, Default)]
pub struct Slots(SmallVec<[(Value, Type); 1]>);

impl Slots {
    fn new(b: &Builder<'_>, input: &Input<'_>, reg: Reg) -> Self {
        let width = input.kernel.width(reg);
        Self(
            component_types(&input.analysis.fact(reg.into(), width), width, input.lanes)
                .into_iter()
                .map(|ty| (b.variable(ty), ty))
                .collect(),
        )
    }

    pub fn load(&self, b: &Builder<'_>) -> Components {
        self.0.iter().map(|&(slot, ty)| b.load(ty, slot, 1)).collect()
    }

    pub fn store(&self, b: &Builder<'_>, components: &[Value]) {
        assert_eq!(self.0.len(), components.len(), "a value does not fit its shape");
        for (&(slot, _), &component) in self.0.iter().zip(components) {
            b.store(component, slot, 1);
        }
    }

    /// Tells LLVM that the old value is of no more use.
    pub fn forget(&self, b: &Builder<'_>) {
        self.store(b, &self.0.iter().map(|&(_, ty)| b.undefined(ty)).collect::<Components>());
    }
}

pub struct Registers {
    /// For registers that other blocks read, unless they live in the frame.
    pub slots: Vec<Slots>,
    /// For phis: where edges leave the next value.
    pub incoming: Vec<Slots>,
    /// For registers that a block keeps once: where a region leaves them for the next.
    pub handed_on: Vec<Slots>,
    defined: Vec<Option<(BlockId, Components)>>,
    pub is_read: Vec<bool>,
    /// Valid in the block that defines the register.
    pub shortcuts: Vec<Option<Shortcut>>,
}

impl Registers {
    pub fn new(b: &Builder<'_>, input: &Input<'_>) -> Self {
        let count = input.kernel.registers.len();
        let mut this = Self {
            slots: vec![Slots::default(); count],
            incoming: vec![Slots::default(); count],
            handed_on: vec![Slots::default(); count],
            defined: vec![None; count],
            is_read: vec![false; count],
            shortcuts: vec![None; count],
        };
        for block in &input.kernel.blocks {
            let carried = block.phis.iter().flat_map(|phi| &phi.incoming).map(|&(_, value)| value);
            let sources = block.operands().chain(carried).filter_map(Operand::reg);
            sources.for_each(|reg| this.is_read[reg.index()] = true);
            for reg in block.definitions().filter(|reg| {
                input.frame.escapes_block[reg.index()] && input.frame.offsets[reg.index()].is_none()
            }) {
                this.slots[reg.index()] = Slots::new(b, input, reg);
            }
            block
                .phis
                .iter()
                .for_each(|phi| this.incoming[phi.dst.index()] = Slots::new(b, input, phi.dst));
        }
        for &reg in input.frame.regions.iter().flatten().flat_map(|region| &region.common) {
            if this.handed_on[reg.index()].0.is_empty() {
                this.handed_on[reg.index()] = Slots::new(b, input, reg);
            }
        }
        this
    }
}

impl Emitter<'_, '_> {
    pub(super) fn result_shape(&self, reg: Reg) -> Shape {
        self.input.analysis.fact(reg.into(), self.input.kernel.width(reg))
    }

    pub(super) fn read(&self, operand: Operand, width: Width) -> Held {
        let shape = self.input.analysis.fact(operand, width);
        let components = operand.reg().map_or_else(SmallVec::new, |reg| {
            match (&self.registers.defined[reg.index()], self.input.frame.offsets[reg.index()]) {
                (Some((home, components)), _) if *home == self.current => components.clone(),
                (_, Some(offset)) => (0..)
                    .zip(component_types(&shape, width, self.input.lanes))
                    .map(|(index, ty)| self.load_from_frame(ty, offset + index * SCALAR_BYTES))
                    .collect(),
                (_, None) => self.registers.slots[reg.index()].load(self.b),
            }
        });
        let is_own = |reg: &Reg| {
            self.registers.defined[reg.index()].as_ref().is_some_and(|it| it.0 == self.current)
        };
        let shortcut =
            operand.reg().filter(is_own).and_then(|it| self.registers.shortcuts[it.index()]);
        Held { shape, components, lanes: self.input.lanes, shortcut }
    }

    pub(super) fn define(&mut self, reg: Reg, components: Components) {
        match self.input.frame.offsets[reg.index()] {
            Some(offset) => (0..).zip(&components).for_each(|(index, &component)| {
                self.store_in_frame(component, offset + index * SCALAR_BYTES)
            }),
            None if self.input.frame.escapes_block[reg.index()] => {
                self.registers.slots[reg.index()].store(self.b, &components)
            }
            None => {}
        }
        self.registers.defined[reg.index()] = Some((self.current, components));
    }

    /// The device's scheduler compares a scalar's whole slot.
    fn slot_type(&self, scalar: Type) -> Type {
        let is_private = self.input.frame.schedule == cpu::Schedule::Rounds;
        if is_private && scalar.bits() <= 32 { Type::I32 } else { Type::I64 }
    }

    fn load_from_frame(&self, ty: Type, offset: u32) -> Value {
        let (b, slot) = (self.b, self.b.field(self.frame, offset as usize));
        match (ty.lanes, ty.bits()) {
            (1, bits) => b.resize(b.load(self.slot_type(ty), slot, SCALAR_BYTES), bits, false),
            (_, 1) => self.mask_vector(self.load_i32(slot)),
            _ => b.load(ty, slot, frame_alignment(ty)),
        }
    }

    fn store_in_frame(&self, mut value: Value, offset: u32) {
        let (b, slot) = (self.b, self.b.field(self.frame, offset as usize));
        if value.ty.lanes == 1 {
            b.store(b.resize(value, self.slot_type(value.ty).bits(), false), slot, SCALAR_BYTES);
            return;
        }
        // Parked lanes keep their own values in the same vector.
        if self.input.analysis.flow[self.current.index()].others.parked {
            value = b.select(
                self.mask_vector(self.mask.bits),
                value,
                self.load_from_frame(value.ty, offset),
            );
        }
        match value.ty.bits() {
            1 => b.store(lanes::to_bits(b, value), slot, 4),
            _ => b.store(value, slot, frame_alignment(value.ty)),
        };
    }
}
