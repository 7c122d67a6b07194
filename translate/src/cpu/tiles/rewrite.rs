//! Replaces each run's products with their steps. A slot is still just a number here.

use super::accumulators::{self, Accumulators};
use super::factors::Origins;
use super::runs::Run;
use super::{kernel_for, steps};
use crate::cpu::Analysis;
use crate::ir::Operand::{self, Imm};
use crate::ir::tile::{ACCUMULATOR_REGISTERS, Factor, TileOp};
use crate::ir::{Body, Instruction, Op};
use anywarp_contract::CpuFeatures;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

const GET: Op = Op::Tile(TileOp::Get { registers: ACCUMULATOR_REGISTERS });
const PUT: Op = Op::Tile(TileOp::Put { registers: ACCUMULATOR_REGISTERS });

/// The new instructions of a run.
#[derive(Default)]
struct Output {
    code: Vec<Instruction>,
    /// The registers that so far are only in a slot, each with its slot and its number there.
    unread: FxHashMap<Operand, (usize, u64)>,
    /// What the run last wrote to each accumulator's slot.
    contents: IndexMap<usize, accumulators::Registers>,
}

impl Output {
    fn read(&mut self, register: Operand) {
        if let Some((slot, index)) = self.unread.remove(&register) {
            let get = Instruction::effect(GET, &[Imm(slot as u64), Imm(index)]);
            self.code.push(Instruction { dst: register.reg().into_iter().collect(), ..get });
        }
    }

    fn push(&mut self, instruction: Instruction) {
        instruction.src.iter().for_each(|&it| self.read(it));
        self.code.push(instruction);
    }

    /// Reads all that may still be wanted. Most of that turns out to be dead.
    fn vacate(&mut self, slot: usize) {
        let old = self.contents.get(&slot).cloned().unwrap_or_default();
        old.into_iter().for_each(|it| self.read(it));
    }

    fn put(&mut self, slot: usize, registers: &[Operand]) {
        self.vacate(slot);
        for (index, &value) in (0..).zip(registers) {
            self.push(Instruction::effect(PUT, &[Imm(slot as u64), Imm(index), value]));
        }
    }

    fn note(&mut self, slot: usize, registers: accumulators::Registers) {
        self.unread.extend((0..).zip(&registers).map(|(index, &it)| (it, (slot, index))));
        self.contents.insert(slot, registers);
    }
}

pub fn rewrite(
    kernel: &mut Body,
    analysis: &Analysis,
    runs: &[Run],
    accumulators: &Accumulators,
    features: CpuFeatures,
    slots: &mut impl FnMut() -> Operand,
) {
    let steps = steps::find(kernel, analysis);
    // The accumulators that each block starts with, and those that it must put at its end.
    let (mut phis, mut puts) =
        (vec![Vec::new(); kernel.blocks.len()], vec![Vec::new(); kernel.blocks.len()]);
    for (it, &web) in accumulators.all.iter().zip(&accumulators.webs).filter(|it| it.0.place == 0) {
        let Some(web) = web else { continue };
        kernel.blocks[it.block.index()].phis.retain(|phi| !it.registers.contains(&phi.dst.into()));
        phis[it.block.index()].push((web, &it.registers));
        let foreign = it.inputs.iter().filter(|input| accumulators.web_of(&input.0).is_none());
        foreign.for_each(|(input, from, _)| puts[from.index()].push((web, input)));
    }

    for run in runs {
        let (mut code, mut ends) = (Vec::new(), Vec::new());
        for id in run {
            code.append(&mut kernel.blocks[id.index()].instructions);
            ends.push(code.len());
        }
        let origins = Origins::new(&code, &steps, analysis.flow[run[0].index()].others.none());
        let (mut packs, mut packed) = (vec![Vec::new(); code.len()], FxHashMap::default());
        let products = Vec::from_iter(code.iter().enumerate().map(|(at, it)| {
            let kernel = kernel_for(it.op, features)?;
            let [a, b, c] = kernel.product.fragments(&it.src);
            let factors = [(true, a), (false, b)].map(|(is_a, registers)| {
                let factor = Factor { kernel, is_a };
                *packed.entry((factor, registers)).or_insert_with(|| {
                    let slot = slots();
                    let (pack, place) = origins.pack(factor, slot, registers, at);
                    packs[place].push(pack);
                    slot
                })
            });
            Some((kernel, factors, c))
        }));

        let (mut output, mut starts) = (Output::default(), Vec::new());
        phis[run[0].index()].iter().for_each(|&(web, it)| output.note(web, it.clone()));
        for ((instruction, packs), product) in code.iter().zip(packs).zip(products) {
            packs.into_iter().for_each(|pack| output.push(pack));
            let Some((kernel, [a, b], c)) = product else {
                output.push(instruction.clone());
                starts.push(output.code.len() - 1);
                continue;
            };
            let results = accumulators::registers(&instruction.dst);
            let slot = accumulators.web_of(&results).expect("each product has a slot");
            let adds = c.iter().any(|&it| it != Imm(0));
            match adds && accumulators.web_of(c) != Some(slot) {
                true => output.put(slot, c),
                false => output.vacate(slot),
            }
            let op = Op::Tile(TileOp::Multiply { kernel, adds });
            starts.push(output.code.len());
            output.push(Instruction::effect(op, &[Imm(slot as u64), a, b]));
            output.note(slot, results);
        }
        puts[run[run.len() - 1].index()].iter().for_each(|&(web, it)| output.put(web, it));
        Vec::from_iter(output.contents.keys().copied())
            .into_iter()
            .for_each(|it| output.vacate(it));

        // What comes before a block's first instruction goes to the block before, so a wait stays first.
        for (id, end) in run[1..].iter().zip(&ends).rev() {
            let start = starts.get(*end).copied().unwrap_or(output.code.len());
            kernel.blocks[id.index()].instructions = output.code.split_off(start);
        }
        kernel.blocks[run[0].index()].instructions = output.code;
    }
}
