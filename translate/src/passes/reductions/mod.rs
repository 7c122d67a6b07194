//! Finds the ladder of five shuffles that reduces or scans a warp's values, for a target that has
//! an instruction for that. A sum of floats keeps its order, and so its rounding.
//!
//! No particular ladder is looked for. For each value, the pass tracks which lanes' inputs each lane
//! has combined so far, as a mask. With four lanes and a butterfly:
//!
//! ```text
//! x                          0001 0010 0100 1000
//! y = x + read(x, lane ^ 1)  0011 0011 1100 1100
//! z = y + read(y, lane ^ 2)  1111 1111 1111 1111      z is Reduce(x)
//! ```
//!
//! A value is a reduction if its mask is full in each lane that uses it, and a scan if each lane has
//! itself and those below it.

mod totals;

use super::Pass;
use crate::analysis::patterns::Patterns;
use crate::ir::Operand::{self, Imm};
use crate::ir::cfg::{self, Dominators, Predecessors};
use crate::ir::{
    BlockId, Body, ConvertOp, Instruction, IntegerOp, LaneOp, Op, Reg, Relation, Terminator, Width,
};
use rustc_hash::{FxHashMap, FxHashSet};
use totals::{Kind, Total};

const ALL: u32 = u32::MAX;
const EVERY_MEMBER: Operand = Imm(ALL as u64);

/// How far a value is followed, through its uses or its operands.
const MAX_DEPTH: usize = 6;

/// A value that combines some lanes' `base`.
#[derive(Clone)]
struct Partial {
    base: Operand,
    kind: Kind,
    /// For each lane, those that it has combined; 0 if it has done so in a way that [`Kind`] forbids.
    lanes: [u32; 32],
    /// The value before the last step, and its `lanes`.
    previous: (Operand, [u32; 32]),
    /// The results of the shuffles so far.
    shuffles: Vec<Reg>,
}

type Partials = FxHashMap<Reg, Partial>;

struct Ladders<'a> {
    kernel: &'a Body,
    patterns: Patterns,
    definitions: FxHashMap<Reg, (BlockId, &'a Instruction)>,
    /// With `None` for a phi or a branch.
    users: FxHashMap<Reg, Vec<(BlockId, Option<&'a Instruction>)>>,
    predecessors: Predecessors,
    dominators: Dominators,
}

#[derive(Clone, Copy)]
pub struct Hardware {
    pub has_scans: bool,
    /// So many partial sums of floats are cheaper to add as scalars than by more shuffles.
    pub scalars: u64,
}

/// For a kernel whose blocks are in reverse postorder, and whose warps run in lock step. Returns
/// whether it has any ladder.
pub fn recognise(kernel: &mut Body, hardware: Hardware) -> bool {
    let shuffles = kernel.run(Pass::Reductions, |it| replace_ladders(it, hardware));
    if shuffles.is_empty() {
        return false;
    }
    super::optimise(kernel);
    while kernel.run_if(Pass::DeadShuffles, |it| remove_unused(it, &shuffles)) {
        super::optimise(kernel);
    }
    true
}

/// Returns the results of the ladders' shuffles.
fn replace_ladders(kernel: &mut Body, hardware: Hardware) -> FxHashSet<Reg> {
    let found = Ladders::new(kernel).complete(hardware.has_scans);
    // The reduction stands where the last shuffle did, since the last step may follow a branch.
    let (mut totals, mut results) = (FxHashMap::default(), FxHashMap::default());
    for (result, partial, how) in &found {
        let last = *partial.shuffles.last().expect("it has combined other lanes");
        let total = kernel.new_register(Width::B32);
        totals.entry(last).or_insert_with(Vec::new).push((total, partial.base, *how));
        results.insert(*result, total);
    }
    kernel.rewrite(|editor, instruction| {
        let dst = instruction.dst.first().copied();
        for &(total, base, how) in dst.and_then(|dst| totals.get(&dst)).into_iter().flatten() {
            let value = how.emit(editor, base, hardware.scalars);
            editor.assign(total, value);
        }
        match dst.and_then(|dst| Some((dst, *results.get(&dst)?))) {
            Some((dst, total)) => editor.assign(dst, total.into()),
            None => editor.keep(instruction),
        }
    });
    found.iter().flat_map(|it| it.1.shuffles.clone()).collect()
}

/// A shuffle is also a meeting, so `dead_code` keeps it. Here the reduction is one.
fn remove_unused(kernel: &mut Body, shuffles: &FxHashSet<Reg>) -> bool {
    let operands = kernel.blocks.iter_mut().flat_map(|block| block.operands_mut());
    let used = FxHashSet::from_iter(operands.filter_map(|operand| operand.reg()));
    let is_dead = |it: &Instruction| {
        it.dst.first().is_some_and(|dst| shuffles.contains(dst) && !used.contains(dst))
    };
    let any = kernel.instructions().any(is_dead);
    kernel.blocks.iter_mut().for_each(|block| block.instructions.retain(|it| !is_dead(it)));
    any
}

fn lanes_where(test: impl Fn(usize) -> bool) -> u32 {
    (0..32).filter(|&lane| test(lane)).fold(0, |lanes, lane| lanes | 1 << lane)
}

impl<'a> Ladders<'a> {
    fn new(kernel: &'a Body) -> Self {
        let (mut definitions, mut users) =
            (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for (id, block) in kernel.ids().zip(&kernel.blocks) {
            let incoming = block.phis.iter().flat_map(|phi| phi.incoming.iter().copied());
            let plain = incoming
                .chain(block.condition().map(|it| (id, it)))
                .map(|(from, it)| (it, from, None));
            let sources = block
                .instructions
                .iter()
                .flat_map(|user| user.src.iter().map(move |&it| (it, id, Some(user))));
            for (operand, block, user) in plain.chain(sources) {
                operand
                    .reg()
                    .into_iter()
                    .for_each(|reg| users.entry(reg).or_default().push((block, user)));
            }
            definitions.extend(
                block.instructions.iter().filter_map(|it| Some((*it.dst.first()?, (id, it)))),
            );
        }
        let predecessors = cfg::predecessors(kernel);
        let dominators = Dominators::new(&predecessors);
        Self {
            kernel,
            patterns: Patterns::new(kernel),
            definitions,
            users,
            predecessors,
            dominators,
        }
    }

    /// The values that are a reduction or a scan in each lane that uses them, with the operation
    /// that gives them.
    fn complete(&self, has_scans: bool) -> Vec<(Reg, Partial, Total)> {
        let (mut partials, mut complete) = (Partials::default(), Vec::new());
        for instruction in self.kernel.instructions() {
            let found =
                self.step(instruction, &partials).or_else(|| self.choice(instruction, &partials));
            let Some(partial) = found else { continue };
            let (dst, kind) = (instruction.dst[0], partial.kind);
            let total = lanes_where(|lane| partial.lanes[lane] == ALL);
            if let Kind::Integer(kind) = kind
                && has_scans
                && (0..32).all(|lane| partial.lanes[lane] == ALL >> (31 - lane))
            {
                complete.push((dst, partial, Total::Scan(kind)));
            } else if total != 0 && self.demanded(dst, MAX_DEPTH) & !total == 0 {
                complete.push((dst, partial, Total::Reduce(kind)));
            } else {
                partials.insert(dst, partial);
            }
        }
        complete
    }

    /// The operands of a `select`, and the lanes that take the first.
    fn selection(&self, instruction: &Instruction) -> Option<([Operand; 2], u32)> {
        let (Op::Convert(ConvertOp::Select(_)), &[a, b, condition]) =
            (instruction.op, &instruction.src[..])
        else {
            return None;
        };
        let pattern = self.patterns.of(condition)?;
        Some(([a, b], lanes_where(|lane| pattern[lane] != 0)))
    }

    /// The definition of an operand, and the lanes that have that rather than a 0 that adds nothing.
    fn unless_zero(&self, operand: Operand, kind: Kind) -> Option<(BlockId, &'a Instruction, u32)> {
        let definition = |operand: Operand| self.definitions.get(&operand.reg()?).copied();
        let (operand, lanes) =
            match self.selection(definition(operand)?.1).filter(|_| kind.ignores_zero()) {
                Some(([inner, Imm(0)], lanes)) => (inner, lanes),
                Some(([Imm(0), inner], lanes)) => (inner, !lanes),
                _ => (operand, ALL),
            };
        definition(operand).map(|(block, instruction)| (block, instruction, lanes))
    }

    /// `value` combined with a shuffle of `value`.
    fn step(&self, instruction: &Instruction, partials: &Partials) -> Option<Partial> {
        let (kind, src) = (Kind::of(instruction.op)?, &instruction.src);
        let (value, (block, shuffle, taking)) =
            [(src[0], src[1]), (src[1], src[0])].into_iter().find_map(|(value, other)| {
                let found @ (_, shuffle, _) = self.unless_zero(other, kind)?;
                let reads_it = shuffle.op == Op::Lanes(LaneOp::Read) && shuffle.src[0] == value;
                (reads_it && shuffle.src[2] == EVERY_MEMBER).then_some((value, found))
            })?;
        let sources = self.patterns.of(shuffle.src[1])?;
        // Within one basic block the same lanes take part in every step.
        let continues =
            |it: &&Partial| it.kind == kind && self.definitions[&it.shuffles[0]].0 == block;
        let start = || {
            let lanes = std::array::from_fn(|lane| 1 << lane);
            Partial { base: value, kind, lanes, previous: (value, lanes), shuffles: Vec::new() }
        };
        let mut partial = value
            .reg()
            .and_then(|reg| partials.get(&reg))
            .filter(continues)
            .cloned()
            .unwrap_or_else(start);
        let before = partial.lanes;
        partial.lanes = std::array::from_fn(|lane| {
            match [lane, sources[lane] as usize % 32].map(|it| before[it]) {
                [own, _] if taking >> lane & 1 == 0 => own,
                [own, other] if own == 0 || other == 0 || !kind.may_join(own, other) => 0,
                [own, other] => own | other,
            }
        });
        partial.previous = (value, before);
        partial.shuffles.push(shuffle.dst[0]);
        Some(partial)
    }

    /// A step that some lanes leave out.
    fn choice(&self, instruction: &Instruction, partials: &Partials) -> Option<Partial> {
        let ([a, b], lanes) = self.selection(instruction)?;
        [(a, b, lanes), (b, a, !lanes)].into_iter().find_map(|(stepped, other, taking)| {
            let mut partial =
                partials.get(&stepped.reg()?).filter(|it| it.previous.0 == other)?.clone();
            (0..32)
                .filter(|lane| taking >> lane & 1 == 0)
                .for_each(|lane| partial.lanes[lane] = partial.previous.1[lane]);
            Some(partial)
        })
    }

    /// The lanes in which the value may matter.
    fn demanded(&self, reg: Reg, depth: usize) -> u32 {
        let by_user = |&(block, user): &(BlockId, Option<&Instruction>)| match user {
            Some(Instruction { op, src, .. })
                if op.reads_lane() && !src[1..].contains(&reg.into()) =>
            {
                self.patterns
                    .of(src[1])
                    .map_or(ALL, |sources| lanes_where(|lane| sources.contains(&(lane as u64))))
            }
            Some(user) if user.op.is_arithmetic() && depth > 0 => {
                let later =
                    user.dst.iter().fold(0, |lanes, &dst| lanes | self.demanded(dst, depth - 1));
                later & self.running(block)
            }
            _ => self.running(block),
        };
        let mut lanes = 0;
        for user in self.users.get(&reg).into_iter().flatten() {
            lanes |= by_user(user);
            if lanes == ALL {
                break;
            }
        }
        lanes
    }

    /// The lanes that can run this block, by the nearest branches that lead to it.
    fn running(&self, block: BlockId) -> u32 {
        let above = std::iter::successors(Some(block), |&it| {
            (it.0 > 0).then(|| self.dominators.parent(it))
        });
        let entered = |block: BlockId| {
            let [from] = self.predecessors[block.index()][..] else { return ALL };
            match self.kernel.blocks[from.index()].terminator {
                Terminator::Branch { condition, if_true, .. } => {
                    self.lanes_with(condition, if_true == block, MAX_DEPTH)
                }
                _ => ALL,
            }
        };
        above.take(MAX_DEPTH).fold(ALL, |lanes, block| lanes & entered(block))
    }

    /// The lanes in which a predicate can be `truth`.
    fn lanes_with(&self, predicate: Operand, truth: bool, depth: usize) -> u32 {
        if let Some(pattern) = self.patterns.of(predicate) {
            return lanes_where(|lane| (pattern[lane] != 0) == truth);
        }
        let Some((Op::Integer(op, _), &[a, b])) = self.operation(predicate, depth) else {
            return ALL;
        };
        match (op, truth) {
            (IntegerOp::Xor, _) if b == Imm(1) => self.lanes_with(a, !truth, depth - 1),
            (IntegerOp::And, true) | (IntegerOp::Or, false) => {
                self.lanes_with(a, truth, depth - 1) & self.lanes_with(b, truth, depth - 1)
            }
            (IntegerOp::Compare(Relation::Eq), true)
            | (IntegerOp::Compare(Relation::Ne), false) => {
                let low = self.patterns.low_bits(a).zip(self.patterns.low_bits(b));
                low.map_or(ALL, |(a, b)| lanes_where(|lane| (a[lane] ^ b[lane]) % 32 == 0))
            }
            _ => ALL,
        }
    }

    fn operation(&self, operand: Operand, depth: usize) -> Option<(Op, &'a [Operand])> {
        let (_, instruction) = self.definitions.get(&operand.reg()?).filter(|_| depth > 0)?;
        Some((instruction.op, &instruction.src))
    }
}
