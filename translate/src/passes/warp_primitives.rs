//! Spells every cross-lane operation with two primitives: reading one lane, and a ballot.

use crate::ir::IntegerOp::{Add, And, Compare, Max, Min, Or, Shl, Shr, Sub, Xor};
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Block, BlockId, Body, ControlOp, ConvertOp, Editor, Instruction, IntType, LaneOp, Op,
    Reduction, Relation, ShuffleMode, Special, Terminator, VoteMode, WARP_SIZE, WarpOp, Width,
};

/// Runs before SSA construction.
pub fn expand(kernel: &mut Body) {
    kernel.rewrite(|editor, instruction| match instruction.op {
        Op::Warp(WarpOp::Shuffle(mode)) => shuffle(editor, mode, &instruction),
        Op::Warp(WarpOp::Vote(mode)) => vote(editor, mode, &instruction),
        Op::Warp(WarpOp::Sync) => editor.emit(Op::Lanes(LaneOp::Sync), &[], &instruction.src),
        Op::Warp(WarpOp::ActiveMask) => {
            editor.emit(Op::Lanes(LaneOp::ActiveMask), &instruction.dst, &[])
        }
        _ => editor.keep(instruction),
    });
    let visits_lanes = |instruction: &Instruction| {
        matches!(
            instruction.op,
            Op::Warp(WarpOp::MatchAny(_) | WarpOp::MatchAll(_) | WarpOp::Reduce(_))
        )
    };
    let mut id = BlockId(0);
    while let Some(block) = kernel.blocks.get(id.index()) {
        if let Some(index) = block.instructions.iter().position(visits_lanes) {
            visit_lanes(kernel, id, index);
        }
        id.0 += 1;
    }
}

fn read_lane(editor: &mut Editor<'_>, value: Operand, lane: Operand, members: Operand) -> Operand {
    editor.value(Op::Lanes(LaneOp::Read), &[value, lane, members])
}

/// The members that have not exited and whose predicate is true.
fn ballot(editor: &mut Editor<'_>, predicate: Operand, members: Operand) -> Operand {
    let lanes = editor.value(Op::Lanes(LaneOp::Ballot), &[predicate, members]);
    editor.u32(And, lanes, members)
}

fn shuffle(editor: &mut Editor<'_>, mode: ShuffleMode, instruction: &Instruction) {
    let [value, b, c, members] = instruction.src[..] else { unreachable!("the IR is verified") };
    let lane = editor.value(Op::Control(ControlOp::Special(Special::LaneId)), &[]);
    let b = editor.u32(And, b, Imm(31));
    let segment = editor.u32(Shr, c, Imm(8));
    let segment = editor.u32(And, segment, Imm(31));
    let within = editor.u32(Xor, segment, Imm(31));
    let first = editor.u32(And, lane, segment);
    let limit = editor.u32(And, c, within);
    let limit = editor.u32(Or, first, limit);
    let (source, relation) = match mode {
        ShuffleMode::Up => (editor.u32(Sub, lane, b), Relation::Ge),
        ShuffleMode::Down => (editor.u32(Add, lane, b), Relation::Le),
        ShuffleMode::Butterfly => (editor.u32(Xor, lane, b), Relation::Le),
        ShuffleMode::Index => {
            let offset = editor.u32(And, b, within);
            (editor.u32(Or, first, offset), Relation::Le)
        }
    };
    // With the usual `c`, an indexed lane is always in range. Saying so keeps a broadcast uniform.
    let in_range = editor.integer(Compare(relation), IntType::S32, source, limit);
    let in_range = if mode == ShuffleMode::Index {
        let clamp = editor.u32(And, c, Imm(31));
        let unclamped = editor.u32(Compare(Relation::Eq), clamp, Imm(31));
        editor.integer(Or, IntType::PRED, in_range, unclamped)
    } else {
        in_range
    };
    let source = editor.select(Width::B32, in_range, source, lane);
    let result = read_lane(editor, value, source, members);
    editor.assign(instruction.dst[0], result);
    editor.assign(instruction.dst[1], in_range);
}

fn vote(editor: &mut Editor<'_>, mode: VoteMode, instruction: &Instruction) {
    let [predicate, members] = instruction.src[..] else { unreachable!("the IR is verified") };
    let nobody = |editor: &mut Editor<'_>, says: u64| {
        let predicate = editor.integer(Xor, IntType::PRED, predicate, Imm(says ^ 1));
        let lanes = ballot(editor, predicate, members);
        editor.u32(Compare(Relation::Eq), lanes, Imm(0))
    };
    let result = match mode {
        VoteMode::Ballot => ballot(editor, predicate, members),
        VoteMode::All => nobody(editor, 0),
        VoteMode::Any => {
            let none = nobody(editor, 1);
            editor.integer(Xor, IntType::PRED, none, Imm(1))
        }
        VoteMode::Uniform => {
            let (all, none) = (nobody(editor, 0), nobody(editor, 1));
            editor.integer(Or, IntType::PRED, all, none)
        }
    };
    editor.assign(instruction.dst[0], result);
}

/// Replaces `match` or `redux` with a loop in which every member looks at each lane.
fn visit_lanes(kernel: &mut Body, before: BlockId, index: usize) {
    let rest = kernel.split_block(before, index + 1);
    let instruction =
        kernel.blocks[before.index()].instructions.pop().expect("the block was split after it");
    let (Op::Warp(op), &[value, members]) = (instruction.op, &instruction.src[..]) else {
        unreachable!("the IR is verified")
    };
    let after = kernel.add_block(Block::new(Vec::new(), Terminator::Jump(rest)));
    let body = kernel.add_block(Block::new(Vec::new(), Terminator::Exit));
    let (lane, total) = (kernel.new_register(Width::B32), kernel.new_register(Width::B32));
    let (combine, ty, identity) = match op {
        WarpOp::Reduce(Reduction::Add) => (Add, IntType::U32, 0),
        WarpOp::Reduce(Reduction::And) => (And, IntType::U32, u32::MAX),
        WarpOp::Reduce(Reduction::Xor) => (Xor, IntType::U32, 0),
        WarpOp::Reduce(Reduction::Min { signed: true }) => (Min, IntType::S32, i32::MAX as u32),
        WarpOp::Reduce(Reduction::Min { signed: false }) => (Min, IntType::U32, u32::MAX),
        WarpOp::Reduce(Reduction::Max { signed: true }) => (Max, IntType::S32, i32::MIN as u32),
        WarpOp::Reduce(Reduction::Max { signed: false }) => (Max, IntType::U32, 0),
        _ => (Or, IntType::U32, 0),
    };

    let editor = &mut kernel.append_to(before);
    let present = ballot(editor, Imm(1), members);
    editor.assign(lane, Imm(0));
    editor.assign(total, Imm(identity.into()));
    kernel.blocks[before.index()].terminator = Terminator::Jump(body);

    let editor = &mut kernel.append_to(body);
    let bit = editor.u32(Shl, Imm(1), lane.into());
    let part = match op {
        WarpOp::MatchAny(width) | WarpOp::MatchAll(width) => {
            let words = match width {
                Width::B64 => editor
                    .results(
                        Op::Convert(ConvertOp::Unpack { part: Width::B32, count: 2 }),
                        &[value],
                    )
                    .into_iter()
                    .map(Operand::Reg)
                    .collect(),
                _ => vec![value],
            };
            words.into_iter().fold(bit, |bit, word| {
                let theirs = read_lane(editor, word, lane.into(), members);
                let equal = editor.u32(Compare(Relation::Eq), theirs, word);
                editor.select(Width::B32, equal, bit, Imm(0))
            })
        }
        _ => read_lane(editor, value, lane.into(), members),
    };
    let counts = editor.u32(And, present, bit);
    let counts = editor.u32(Compare(Relation::Ne), counts, Imm(0));
    let part = editor.select(Width::B32, counts, part, Imm(identity.into()));
    editor.emit(Op::Integer(combine, ty), &[total], &[total.into(), part]);
    editor.emit(Op::Integer(Add, IntType::U32), &[lane], &[lane.into(), Imm(1)]);
    let condition = editor.u32(Compare(Relation::Lt), lane.into(), Imm(WARP_SIZE.into()));
    kernel.blocks[body.index()].terminator =
        Terminator::Branch { condition, if_true: body, if_false: after };

    let editor = &mut kernel.append_to(after);
    let mut result = total.into();
    if let WarpOp::MatchAll(_) = op {
        let all = editor.u32(Compare(Relation::Eq), result, present);
        result = editor.select(Width::B32, all, present, Imm(0));
        editor.assign(instruction.dst[1], all);
    }
    editor.assign(instruction.dst[0], result);
}
