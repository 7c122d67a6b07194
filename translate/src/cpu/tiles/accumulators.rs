//! Decides which accumulators share a slot, so that products add in place, also around loops.
//!
//! An accumulator is the results of a product, or the phis that take all of another. Those that flow
//! into each other make a web, which has one slot:
//!
//! ```text
//! b0: Jump b1                     put s0, zeros
//! b1: c = Phi b0: zeros, b1: d
//!     d = mma a, b, c             multiply s0, a, b
//! ```
//!
//! That is right if each use finds its accumulator to be the last that was written. A web of which
//! that cannot be shown falls apart: its phis stay, and each product copies its C.

use crate::cpu::Analysis;
use crate::ir::{BlockId, Body, Instruction, Operand, Phi, Reg, cfg};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub type Registers = SmallVec<[Operand; 4]>;

pub struct Accumulator {
    pub registers: Registers,
    pub block: BlockId,
    /// 0 for phis, and otherwise the product's place in its block, counted from 1.
    pub place: usize,
    /// Its C, or what comes to its phis, with the block and the place at which that is read.
    pub inputs: Vec<(Registers, BlockId, usize)>,
}

pub struct Accumulators {
    pub all: Vec<Accumulator>,
    indices: FxHashMap<Registers, usize>,
    /// For each, one of its web that stands for it. `None` for phis that stay as they are.
    pub webs: Vec<Option<usize>>,
}

const END: usize = usize::MAX;

pub fn registers(dst: &[Reg]) -> Registers {
    dst.iter().map(|&reg| reg.into()).collect()
}

impl Accumulators {
    pub fn new(
        kernel: &Body,
        analysis: &Analysis,
        is_product: impl Fn(&Instruction) -> bool,
    ) -> Self {
        let mut all = Vec::new();
        for (block, body) in kernel.ids().zip(&kernel.blocks) {
            for (place, it) in (1..).zip(&body.instructions).filter(|it| is_product(it.1)) {
                let c = it.src[it.src.len() - it.dst.len()..].into();
                let (registers, inputs) = (registers(&it.dst), vec![(c, block, place)]);
                all.push(Accumulator { registers, block, place, inputs });
            }
        }
        add_phis(kernel, analysis, &mut all);
        let indices =
            all.iter().zip(0..).map(|(it, index)| (it.registers.clone(), index)).collect();
        let mut this = Self { all, indices, webs: Vec::new() };
        this.webs = vec![None; this.all.len()];
        let predecessors = cfg::predecessors(kernel);
        for web in this.connected() {
            let holds = this.fits_one_slot(&web, analysis, &predecessors);
            for &index in &web {
                let alone = (this.all[index].place > 0).then_some(index);
                this.webs[index] = if holds { Some(web[0]) } else { alone };
            }
        }
        this
    }

    pub fn web_of(&self, registers: &[Operand]) -> Option<usize> {
        self.webs[*self.indices.get(registers)?]
    }

    fn connected(&self) -> Vec<Vec<usize>> {
        let mut neighbours = vec![Vec::new(); self.all.len()];
        for (index, it) in self.all.iter().enumerate() {
            for &input in it.inputs.iter().filter_map(|input| self.indices.get(&input.0)) {
                neighbours[index].push(input);
                neighbours[input].push(index);
            }
        }
        let mut seen = vec![false; self.all.len()];
        let web_from = |first| {
            let (mut web, mut work) = (Vec::new(), vec![first]);
            while let Some(index) = work.pop() {
                if !std::mem::replace(&mut seen[index], true) {
                    web.push(index);
                    work.append(&mut neighbours[index]);
                }
            }
            (!web.is_empty()).then_some(web)
        };
        (0..self.all.len()).filter_map(web_from).collect()
    }

    fn fits_one_slot(
        &self,
        web: &[usize],
        analysis: &Analysis,
        predecessors: &cfg::Predecessors,
    ) -> bool {
        // Each block's writes by their places, and the reads, each of which follows all writes before its place.
        let mut writes: FxHashMap<BlockId, Vec<(usize, &Registers)>> = FxHashMap::default();
        let mut reads = Vec::new();
        for it in web.iter().map(|&index| &self.all[index]) {
            writes.entry(it.block).or_default().push((it.place, &it.registers));
            reads.push((&it.registers, it.block, it.place + 1));
            for (input, block, place) in &it.inputs {
                let is_put = !self.indices.contains_key(input);
                if is_put && *place == END {
                    writes.entry(*block).or_default().push((END - 1, input));
                }
                if !is_put || *place == END {
                    reads.push((input, *block, *place));
                }
            }
        }
        writes.values_mut().for_each(|writes| writes.sort_by_key(|it| it.0));
        // A write is for all lanes, so none may be elsewhere.
        let is_together = |block: &BlockId| analysis.flow[block.index()].others.converged();
        if web.len() > 1 && !writes.keys().all(is_together) {
            return false;
        }
        let mut seen = FxHashSet::default();
        while let Some((wanted, block, place)) = reads.pop() {
            let writes = writes.get(&block).map_or(&[][..], |it| it);
            match writes[..writes.partition_point(|it| it.0 < place)].last() {
                Some(&(_, found)) if found != wanted => return false,
                None if seen.insert((wanted, block)) => reads
                    .extend(predecessors[block.index()].iter().map(|&from| (wanted, from, END))),
                _ => {}
            }
        }
        true
    }
}

/// Adds each set of phis that takes a whole accumulator on one edge.
fn add_phis(kernel: &Body, analysis: &Analysis, all: &mut Vec<Accumulator>) {
    let mut takers: FxHashMap<Operand, Vec<([BlockId; 2], &Phi)>> = FxHashMap::default();
    for (id, block) in kernel.ids().zip(&kernel.blocks) {
        for phi in block.phis.iter().filter(|_| !analysis.flow[id.index()].mixes) {
            for &(from, value) in &phi.incoming {
                takers.entry(value).or_default().push(([from, id], phi));
            }
        }
    }
    let (mut taken, mut next) = (FxHashSet::default(), 0);
    while let Some(given) = all.get(next).map(|it| it.registers.clone()) {
        next += 1;
        for &(edge, _) in takers.get(&given[0]).into_iter().flatten() {
            let is_free = |it: &&(_, &Phi)| it.0 == edge && !taken.contains(&it.1.dst);
            let phis = given.iter().map(|it| Some(takers.get(it)?.iter().find(is_free)?.1));
            let Some(phis) = phis.collect::<Option<Vec<&Phi>>>() else { continue };
            taken.extend(phis.iter().map(|phi| phi.dst));
            let input =
                |&(from, _): &_| (phis.iter().map(|phi| phi.from(from)).collect(), from, END);
            all.push(Accumulator {
                registers: phis.iter().map(|phi| phi.dst.into()).collect(),
                block: edge[1],
                place: 0,
                inputs: phis[0].incoming.iter().map(input).collect(),
            });
        }
    }
}
