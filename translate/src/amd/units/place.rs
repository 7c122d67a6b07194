//! Replaces each product, and converts between the layouts only where a value is needed in both.
//!
//! First each product's result, and each phi that only passes results on, gets registers in the
//! unit's layout: it is held. Each operand is then taken from a held fragment, or loaded again in the
//! unit's layout, or at last read from other lanes. Any other use of a held value converts it back.
//! So in this loop nothing is converted, and the store takes the held accumulator as it is:
//!
//! ```text
//! c = 0; loop { a = load; b = load; c = mma(a, b, c) }; store c
//! ```

use super::Unit;
use super::addresses::Addresses;
use super::layout::Layout;
use super::tables;
use crate::analysis::lock_step;
use crate::ir::Operand::{self, Imm};
use crate::ir::cfg::{self, Dominators, Loops, Predecessors};
use crate::ir::{
    BlockId, Body, Editor, Instruction, MatrixOp, MemoryOp, Op, Phi, Product, Reg, UnitOp,
    WARP_SIZE, Width,
};
use crate::passes::matrix::{Lanes, Style};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

/// An instruction, or the point before it. One past the last is the block's end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub block: BlockId,
    pub index: usize,
}

impl Place {
    pub fn next(self) -> Self {
        Self { index: self.index + 1, ..self }
    }
}

/// A matrix in PTX's registers.
type Fragment = (Vec<Operand>, Layout);

/// Where a register of the kernel is defined.
#[derive(Clone, Copy)]
enum Definition {
    Phi(BlockId, usize),
    /// By this instruction, as this result.
    Result(Place, usize),
}

/// Edits a copy of the kernel, so that places keep their meaning.
pub struct Placer<'a> {
    pub kernel: &'a Body,
    pub addresses: Addresses<'a>,
    pub removed: FxHashSet<Place>,
    unit: Unit,
    predecessors: Predecessors,
    dominators: Dominators,
    loops: Loops,
    /// The blocks that all 32 lanes run together. Only there can a matrix change its layout.
    whole: Vec<bool>,
    definitions: FxHashMap<Reg, Definition>,
    registers: Vec<Width>,
    inserted: FxHashMap<Place, Vec<Instruction>>,
    phis: Vec<(BlockId, Phi)>,
    /// The fragments that are also in the unit's layout, wherever they are defined.
    held: IndexMap<Fragment, Vec<Operand>>,
    /// The held phis that still lack their incoming values.
    unfilled: Vec<usize>,
    /// For a register of a held accumulator: which that is, and which of its registers it is.
    owners: FxHashMap<Reg, (usize, usize)>,
    /// Conversions so far, by their direction.
    to_unit: FxHashMap<Fragment, Vec<(Place, Vec<Operand>)>>,
    to_ptx: FxHashMap<usize, Vec<(Place, Vec<Operand>)>>,
}

/// For a kernel from `structure::arrange_loops` whose products are at most 16 by 16.
pub fn products(edited: &mut Body, unit: Unit) {
    let kernel = &edited.clone();
    let divergence = lock_step::uniformity(kernel, WARP_SIZE);
    let mut whole = Vec::from_iter(divergence.flow.iter().map(|flow| flow.others.none()));
    let (mut definitions, mut products) = (FxHashMap::default(), Vec::new());
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        definitions.extend(
            block.phis.iter().enumerate().map(|(index, phi)| (phi.dst, Definition::Phi(id, index))),
        );
        for (index, instruction) in block.instructions.iter().enumerate() {
            let place = Place { block: id, index };
            definitions.extend(
                instruction
                    .dst
                    .iter()
                    .enumerate()
                    .map(|(n, &reg)| (reg, Definition::Result(place, n))),
            );
            if let Op::Matrix(MatrixOp::Multiply(product)) = instruction.op {
                // PTX demands it.
                whole[id.index()] = true;
                products.push((place, product));
            }
        }
    }
    let predecessors = cfg::predecessors(kernel);
    let mut placer = Placer {
        kernel,
        addresses: Addresses::new(kernel, &divergence),
        removed: products.iter().map(|it| it.0).collect(),
        unit,
        dominators: Dominators::new(&predecessors),
        loops: Loops::new(&predecessors),
        predecessors,
        whole,
        definitions,
        registers: kernel.registers.clone(),
        inserted: FxHashMap::default(),
        phis: Vec::new(),
        held: IndexMap::new(),
        unfilled: Vec::new(),
        owners: FxHashMap::default(),
        to_unit: FxHashMap::default(),
        to_ptx: FxHashMap::default(),
    };
    for &(place, product) in &products {
        let results = placer.instruction(place).dst.iter().map(|&reg| reg.into()).collect();
        placer.hold((results, Layout::all(unit, product)[3]));
    }
    placer.hold_phis_of_accumulators();
    for (index, &(place, product)) in products.iter().enumerate() {
        placer.multiply(place, product, index);
    }
    while let Some(index) = placer.unfilled.pop() {
        placer.fill_phis(index);
    }
    placer.store_accumulators();
    placer.apply(edited);
}

impl<'a> Placer<'a> {
    pub fn instruction(&self, place: Place) -> &'a Instruction {
        &self.kernel.blocks[place.block.index()].instructions[place.index]
    }

    pub fn is_whole(&self, block: BlockId) -> bool {
        self.whole[block.index()]
    }

    pub fn result_of(&self, operand: Operand) -> Option<(Place, usize)> {
        match *self.definitions.get(&operand.reg()?)? {
            Definition::Result(place, index) => Some((place, index)),
            Definition::Phi(..) => None,
        }
    }

    /// Adds after whatever has been added at this place.
    pub fn editor(&mut self, place: Place) -> Editor<'_> {
        let near =
            self.kernel.blocks[place.block.index()].instructions.get(place.index.saturating_sub(1));
        let position = near.map(|it| it.position).unwrap_or_default();
        Editor::new(&mut self.registers, self.inserted.entry(place).or_default(), position)
    }

    fn end_of(&self, block: BlockId) -> Place {
        Place { block, index: self.kernel.blocks[block.index()].instructions.len() }
    }

    /// One of these conversions that has been made by the time of `place`.
    fn earlier(
        &self,
        made: Option<&Vec<(Place, Vec<Operand>)>>,
        place: Place,
    ) -> Option<Vec<Operand>> {
        let precedes = |at: Place| at <= place && self.dominators.dominates(at.block, place.block);
        made?.iter().rfind(|it| precedes(it.0)).map(|it| it.1.clone())
    }

    /// Gives the fragment registers in the unit's layout, which are yet to be defined.
    fn hold(&mut self, fragment: Fragment) -> usize {
        let (index, first, layout) = (self.held.len(), self.registers.len() as u32, fragment.1);
        self.registers.extend(vec![Width::B32; layout.registers()]);
        for (register, reg) in fragment.0.iter().enumerate().filter(|_| layout.is_accumulator()) {
            self.owners.entry(reg.reg().expect("it is a result")).or_insert((index, register));
        }
        self.held.insert(
            fragment,
            (first..self.registers.len() as u32).map(|it| Reg(it).into()).collect(),
        );
        index
    }

    /// The phis that define all of these, if the whole warp reaches them by one way at a time.
    fn phis_of(&self, registers: &[Operand]) -> Option<(BlockId, Vec<&'a Phi>)> {
        let phi = |operand: &Operand| match *self.definitions.get(&operand.reg()?)? {
            Definition::Phi(block, index) => {
                Some((block, &self.kernel.blocks[block.index()].phis[index]))
            }
            Definition::Result(..) => None,
        };
        let (blocks, phis): (Vec<BlockId>, _) = registers.iter().map(phi).collect::<Option<_>>()?;
        let ways = self.predecessors[blocks[0].index()].iter().chain(&blocks);
        (blocks.iter().all(|&it| it == blocks[0]) && ways.into_iter().all(|&it| self.is_whole(it)))
            .then_some((blocks[0], phis))
    }

    fn hold_phis(&mut self, fragment: &Fragment) {
        if !self.held.contains_key(fragment) && self.phis_of(&fragment.0).is_some() {
            let index = self.hold(fragment.clone());
            self.unfilled.push(index);
        }
    }

    /// Follows accumulators through phis, which keeps them in the unit's layout until they are used.
    fn hold_phis_of_accumulators(&mut self) {
        let mut takers = FxHashMap::<Operand, Vec<(BlockId, BlockId, Reg)>>::default();
        for (id, block) in self.kernel.ids().zip(&self.kernel.blocks) {
            for phi in &block.phis {
                phi.incoming.iter().for_each(|&(from, value)| {
                    takers.entry(value).or_default().push((from, id, phi.dst))
                });
            }
        }
        let mut next = 0;
        while let Some(((registers, layout), _)) = self.held.get_index(next) {
            let (registers, layout) = (registers.clone(), *layout);
            for &(from, to, _) in takers.get(&registers[0]).into_iter().flatten() {
                let taker = |value| {
                    Some(takers.get(value)?.iter().find(|it| (it.0, it.1) == (from, to))?.2.into())
                };
                if let Some(phis) = registers.iter().map(taker).collect() {
                    self.hold_phis(&(phis, layout));
                }
            }
            next += 1;
        }
    }

    fn fill_phis(&mut self, index: usize) {
        let ((registers, layout), held) = self.held.get_index(index).expect("it is held");
        let (layout, (block, originals)) =
            (*layout, self.phis_of(registers).expect("they are phis"));
        let mut phis = Vec::from_iter(
            held.iter().filter_map(|it| it.reg()).map(|dst| Phi { dst, incoming: Vec::new() }),
        );
        for from in self.predecessors[block.index()].clone() {
            let fragment = (originals.iter().map(|phi| phi.from(from)).collect(), layout);
            let values = self.in_unit(fragment, self.end_of(from));
            phis.iter_mut().zip(values).for_each(|(phi, value)| phi.incoming.push((from, value)));
        }
        self.phis.extend(phis.into_iter().map(|phi| (block, phi)));
    }

    /// The fragment in the unit's layout, at a place that the whole warp reaches.
    fn in_unit(&mut self, fragment: Fragment, place: Place) -> Vec<Operand> {
        self.hold_phis(&fragment);
        let known = self.held.get(&fragment).cloned();
        if let Some(known) = known.or_else(|| self.earlier(self.to_unit.get(&fragment), place)) {
            return known;
        }
        let (registers, layout) = (&fragment.0, fragment.1);
        if let Some(loaded) = self.reload(registers, layout) {
            self.held.insert(fragment, loaded.clone());
            return loaded;
        }
        let place = self.outside_loops(registers, place);
        let sources = Vec::from_iter(registers.iter().map(|&it| self.in_ptx(it, place)));
        let mut editor = self.editor(place);
        let convert = |register| {
            let wanted = layout.contents(register).into_iter().map(|word| layout.in_ptx(word));
            tables::gather(&mut editor, &sources, &Vec::from_iter(wanted))
        };
        let converted = Vec::from_iter((0..layout.registers()).map(convert));
        self.to_unit.entry(fragment).or_default().push((place, converted.clone()));
        converted
    }

    /// Moves `place` before the loops in which none of the registers changes.
    fn outside_loops(&self, registers: &[Operand], mut place: Place) -> Place {
        let home = |operand: &Operand| match self.definitions[&operand.reg()?] {
            Definition::Phi(block, _) | Definition::Result(Place { block, .. }, _) => Some(block),
        };
        while let Some(header) = self.loops.innermost(place.block) {
            let before = self.dominators.parent(header);
            let ready =
                registers.iter().filter_map(home).all(|it| self.dominators.dominates(it, before));
            if !ready || !self.is_whole(before) {
                break;
            }
            place = self.end_of(before);
        }
        place
    }

    /// What stands for an operand of the kernel at this place.
    fn in_ptx(&mut self, operand: Operand, mut place: Place) -> Operand {
        let Some(&(index, register)) = operand.reg().and_then(|reg| self.owners.get(&reg)) else {
            return operand;
        };
        // The block that defines it is whole, so this ends there at the latest.
        while !self.is_whole(place.block) {
            place = self.end_of(self.dominators.parent(place.block));
        }
        if let Some(known) = self.earlier(self.to_ptx.get(&index), place) {
            return known[register];
        }
        let ((registers, layout), held) = self.held.get_index(index).expect("it is held");
        let (count, layout, held) = (registers.len(), *layout, held.clone());
        let mut editor = self.editor(place);
        let convert = |register| {
            let wanted = layout.ptx_contents(register).into_iter().map(|word| layout.in_unit(word));
            tables::gather(&mut editor, &held, &Vec::from_iter(wanted))
        };
        let converted = Vec::from_iter((0..count).map(convert));
        self.to_ptx.entry(index).or_default().push((place, converted.clone()));
        converted[register]
    }

    /// Defines the held accumulator of this `index`.
    fn multiply(&mut self, place: Place, product: Product, index: usize) {
        let (unit, layouts) = (self.unit, Layout::all(self.unit, product));
        let fragments = product.fragments(&self.instruction(place).src);
        let [a, b, c] =
            [0, 1, 2].map(|it| self.in_unit((fragments[it].to_vec(), layouts[it]), place));
        let results = self.held[index].clone();
        let mut editor = self.editor(place);
        let mut lanes = Lanes::new(&mut editor, Style::default());
        let mut accumulator = lanes.elements(product.c, &c);
        let (used, factors) = (accumulator.len(), unit.factor_registers(product.a));
        accumulator.resize(unit.accumulator_registers(), Imm(0));
        let op = UnitOp::Multiply {
            a: product.b,
            b: product.a,
            factors: factors as u8,
            accumulator: accumulator.len() as u8,
        };
        for (a, b) in a.chunks(factors).zip(b.chunks(factors)) {
            let zeros = vec![Imm(0); factors - a.len()];
            let src = [b, &zeros, a, &zeros, &accumulator].concat();
            accumulator =
                lanes.editor.results(Op::Unit(op), &src).into_iter().map(Operand::Reg).collect();
        }
        accumulator.truncate(used);
        for (result, sum) in results.into_iter().zip(lanes.narrow(product.d, accumulator)) {
            editor.assign(result.reg().expect("it is a register"), sum);
        }
    }

    fn store_accumulators(&mut self) {
        let mut stores = FxHashMap::<Operand, (Place, usize)>::default();
        for (block, contents) in self.kernel.ids().zip(&self.kernel.blocks) {
            for (index, instruction) in contents.instructions.iter().enumerate() {
                if matches!(instruction.op, Op::Memory(MemoryOp::Store(_))) {
                    let values = instruction.src[1..].iter().enumerate();
                    stores
                        .extend(values.map(|(nth, &value)| (value, (Place { block, index }, nth))));
                }
            }
        }
        for ((registers, layout), held) in
            self.held.clone().into_iter().filter(|it| it.0.1.is_accumulator())
        {
            let own = registers
                .iter()
                .map(|it| stores.get(it).copied().filter(|it| !self.removed.contains(&it.0)));
            if let Some(own) = own.collect::<Option<Vec<_>>>() {
                self.restore(&own, layout, &held);
            }
        }
    }

    fn apply(mut self, edited: &mut Body) {
        for (id, block) in self.kernel.ids().zip(&mut edited.blocks) {
            for (from, value) in block.phis.iter_mut().flat_map(|phi| &mut phi.incoming) {
                *value = self.in_ptx(*value, self.end_of(*from));
            }
            for (index, instruction) in block.instructions.iter_mut().enumerate() {
                let place = Place { block: id, index };
                if !self.removed.contains(&place) {
                    instruction.src.iter_mut().for_each(|it| *it = self.in_ptx(*it, place));
                }
            }
        }
        for (id, block) in self.kernel.ids().zip(&mut edited.blocks) {
            let originals = std::mem::take(&mut block.instructions).into_iter().map(Some);
            for (index, original) in originals.chain([None]).enumerate() {
                let place = Place { block: id, index };
                block.instructions.extend(self.inserted.remove(&place).unwrap_or_default());
                block.instructions.extend(original.filter(|_| !self.removed.contains(&place)));
            }
        }
        for (block, phi) in self.phis {
            edited.blocks[block.index()].phis.push(phi);
        }
        edited.registers = self.registers;
    }
}
