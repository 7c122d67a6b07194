//! Finds unrolled loops of products with arithmetic on their results, for [`super::reroll`].
//!
//! The operations must repeat with some period, and no trip may use what another computes. From trip to
//! trip, an operand must stay the same, be that trip's own, or be any word from before the loop. An
//! access's offset may grow by a constant.

use crate::cpu::Analysis;
use crate::ir::Operand::{self, Imm};
use crate::ir::tile::TileOp;
use crate::ir::{Access, Body, Instruction, MemoryOp, Op, Space, Width};
use rustc_hash::FxHashMap;

const MAX_PRODUCTS_IN_TRIP: usize = 32;
const LEAST_TRIPS: usize = 3;

/// A register, or a slot.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Register(Operand),
    Slot(Operand),
}

/// The first and the last instruction of the kernel that mention each name, each as its block and place.
pub struct Mentions(FxHashMap<Name, [(usize, usize); 2]>);

fn name(instruction: &Instruction, index: usize) -> Name {
    let is_slot = matches!(instruction.op, Op::Tile(op) if index < op.slots().len());
    (if is_slot { Name::Slot } else { Name::Register })(instruction.src[index])
}

impl Mentions {
    pub fn new(kernel: &Body) -> Self {
        let mut all = FxHashMap::<Name, [(usize, usize); 2]>::default();
        for (id, block) in kernel.blocks.iter().enumerate() {
            let mut note =
                |name, place| all.entry(name).or_insert([(id, place); 2])[1] = (id, place);
            for (place, it) in block.instructions.iter().enumerate() {
                it.dst.iter().for_each(|&dst| note(Name::Register(dst.into()), place));
                (0..it.src.len()).for_each(|index| note(name(it, index), place));
            }
        }
        // What phis and branches read is wanted to the end.
        for block in &kernel.blocks {
            let carried = block.phis.iter().flat_map(|phi| &phi.incoming).map(|it| it.1);
            for value in carried.chain(block.condition()) {
                all.entry(Name::Register(value)).and_modify(|it| it[1] = (usize::MAX, 0));
            }
        }
        Self(all)
    }
}

/// Instructions of one block.
pub struct Repeat {
    pub start: usize,
    pub period: usize,
    pub trips: usize,
    /// By a place in the trip and an operand: what each trip has there, if it is from before the loop.
    pub inputs: FxHashMap<(usize, usize), Vec<Operand>>,
    /// The same for an address: the bytes by which its offset grows.
    pub strides: FxHashMap<(usize, usize), u32>,
    /// By a place in the trip and a result: each trip's register, if one is used after the loop.
    pub outputs: FxHashMap<(usize, usize), Vec<Operand>>,
}

pub struct Search<'a> {
    pub kernel: &'a Body,
    pub analysis: &'a Analysis,
    pub mentions: &'a Mentions,
    pub block: usize,
}

/// The operation without its offset, if it may be in such a loop.
fn kind(instruction: &Instruction) -> Option<Op> {
    match instruction.op {
        Op::Memory(MemoryOp::Load(access)) if access.space == Space::Shared => {
            Some(Op::Memory(MemoryOp::Load(Access { offset: 0, ..access })))
        }
        op => (op.is_arithmetic() || matches!(op, Op::Tile(_))).then_some(op),
    }
}

fn stride(offsets: &[u64]) -> Option<u32> {
    let step = offsets[1].wrapping_sub(offsets[0]);
    let is_even = offsets.windows(2).all(|it| it[1].wrapping_sub(it[0]) == step);
    (is_even && (step as i64).unsigned_abs() < 1 << 20).then_some(step as u32)
}

impl Search<'_> {
    /// The loop through the block's middle product.
    pub fn find(&self) -> Option<Repeat> {
        let code = &self.kernel.blocks[self.block].instructions;
        let is_product = |&at: &usize| matches!(code[at].op, Op::Tile(TileOp::Multiply { .. }));
        let products = Vec::from_iter((0..code.len()).filter(is_product));
        let (&middle, later) = products[products.len() / 2..].split_first()?;
        later.iter().take(MAX_PRODUCTS_IN_TRIP).find_map(|next| {
            let period = next - middle;
            let differs = |&at: &usize| {
                kind(&code[at]).is_none_or(|it| code.get(at + period).and_then(kind) != Some(it))
            };
            let first = (0..middle).rfind(differs).map_or(0, |it| it + 1);
            let end = (middle..code.len()).find(differs)? + period;
            let starts =
                (first..first + period).map(|start| (start, end.saturating_sub(start) / period));
            starts
                .filter(|it| it.1 >= LEAST_TRIPS)
                .find_map(|(start, trips)| self.check(start, period, trips))
        })
    }

    fn check(&self, start: usize, period: usize, trips: usize) -> Option<Repeat> {
        let code = &self.kernel.blocks[self.block].instructions[start..];
        let (inputs, strides, outputs) = Default::default();
        let mut repeat = Repeat { start, period, trips, inputs, strides, outputs };
        let trip_start = |trip: usize| (self.block, start + trip * period);
        let is_word = |it: &Operand| {
            it.reg().is_some_and(|reg| {
                self.kernel.width(reg) == Width::B32
                    && self.analysis.fact_of(reg).is_some_and(|it| it.affine().is_none())
            })
        };
        let stays_in = |(trip, name): (usize, &Name)| {
            let [first, last] = self.mentions.0[name];
            first >= trip_start(trip) && last < trip_start(trip + 1)
        };
        // Each trip's own names, by the first trip's.
        let mut own = FxHashMap::<Name, Vec<Name>>::default();
        let mut written = rustc_hash::FxHashSet::<Name>::from_iter(
            code[..period * trips]
                .iter()
                .flat_map(|it| &it.dst)
                .map(|&it| Name::Register(it.into())),
        );
        for place in 0..period {
            let copies = || code[place..].iter().step_by(period).take(trips);
            let first = &code[place];
            if let Op::Memory(MemoryOp::Load(_)) = first.op {
                let offset = |it: &Instruction| {
                    if let Op::Memory(MemoryOp::Load(it)) = it.op { it.offset as u64 } else { 0 }
                };
                repeat.strides.insert((place, 0), stride(&Vec::from_iter(copies().map(offset)))?);
            }
            for index in 0..first.src.len() {
                let names = Vec::from_iter(copies().map(|it| name(it, index)));
                let column = Vec::from_iter(copies().map(|it| it.src[index]));
                let is_same = names.iter().all(|&it| it == names[0]);
                match (names[0], first.op) {
                    _ if own.contains_key(&names[0]) => (own[&names[0]] == names).then_some(())?,
                    _ if names.iter().any(|it| written.contains(it)) => return None,
                    (Name::Slot(_), Op::Tile(TileOp::Multiply { .. })) if is_same && index > 0 => {}
                    (Name::Slot(_), _) => {
                        names.iter().enumerate().all(stays_in).then_some(())?;
                        written.extend(&names);
                        own.insert(names[0], names);
                    }
                    _ if is_same => {}
                    (Name::Register(Imm(_)), Op::Tile(TileOp::Pack { .. })) => {
                        let widths = first.op.signature().src;
                        (widths[index - 1..=index] == [Width::B32, Width::B64]).then_some(())?;
                        let offsets = column
                            .iter()
                            .map(|&it| if let Imm(bits) = it { Some(bits) } else { None });
                        repeat.strides.insert(
                            (place, index - 1),
                            stride(&offsets.collect::<Option<Vec<_>>>()?)?,
                        );
                    }
                    _ if column.iter().all(is_word) => {
                        drop(repeat.inputs.insert((place, index), column))
                    }
                    _ => return None,
                }
            }
            for index in 0..first.dst.len() {
                let column = Vec::from_iter(copies().map(|it| Operand::from(it.dst[index])));
                let names = Vec::from_iter(column.iter().copied().map(Name::Register));
                if !names.iter().enumerate().all(stays_in) {
                    column.iter().all(is_word).then_some(())?;
                    repeat.outputs.insert((place, index), column);
                }
                own.insert(names[0], names);
            }
        }
        // Each input and output still takes a copy for each trip.
        let inputs = rustc_hash::FxHashSet::from_iter(repeat.inputs.values()).len();
        (4 * (inputs + repeat.outputs.len()) <= period).then_some(repeat)
    }
}
