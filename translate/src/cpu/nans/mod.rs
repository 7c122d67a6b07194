//! Makes a computed NaN the canonical one wherever its bits can be seen.
//!
//! Which NaN x86 gives depends on the order of an instruction's operands and on the negations folded
//! into it, and LLVM chooses both. A kernel's forms would thus differ. Floating-point operations do
//! not care which NaN they get, so only a value that leaves them has to be settled:
//!
//! ```text
//! %3 = %1 * %2; %4 = %3 + %1        both are loose
//! Store %0, %4                      becomes  Store %0, (%4 is NaN ? 0x7fffffff : %4)
//! ```
//!
//! A phi or a selection of loose values is loose. One that may also give other bits, such as a
//! loaded word, must keep those, so its loose operands are settled instead, if its own bits matter.

mod states;

use crate::ir::cfg::{self, Loops};
use crate::ir::{
    Block, Body, ConvertOp, Editor, FloatMode, FloatOp, FloatRelation, FloatType, IntType,
    IntegerOp, Op, Operand, Relation, Terminator, Width,
};
use crate::lower::Format;
use states::{Need, States};

pub fn settle(body: &mut Body) {
    body.sort();
    let states = States::new(body);
    let settle = |editor: &mut Editor<'_>, operand: &mut Operand, need: Need| {
        if let Some((ty, width)) = states.is_too_loose(*operand, need) {
            *operand = settled(editor, *operand, ty, width);
        }
    };
    body.rewrite(|editor, mut instruction| {
        for index in 0..instruction.src.len() {
            let need = states.need_of_operand(&instruction, index);
            settle(editor, &mut instruction.src[index], need);
        }
        editor.keep(instruction);
    });
    let predecessors = cfg::predecessors(body);
    let loops = Loops::new(&predecessors);
    for id in body.ids() {
        let mut phis = std::mem::take(&mut body.blocks[id.index()].phis);
        for &from in &predecessors[id.index()] {
            let mut edge = from;
            for phi in &mut phis {
                let need = states.need_of_source(phi.dst);
                if states.is_too_loose(phi.from(from), need).is_none() {
                    continue;
                }
                // Only the last trip's value needs it.
                if edge == from && loops.leaves(from, id) {
                    edge = body.add_block(Block::new(Vec::new(), Terminator::Jump(id)));
                    body.blocks[from.index()].retarget(|it| if it == id { edge } else { it });
                }
                for (_, value) in phi.incoming.iter_mut().filter(|it| it.0 == from) {
                    settle(&mut body.append_to(edge), value, need);
                }
            }
            let incoming = phis.iter_mut().flat_map(|phi| &mut phi.incoming);
            incoming.filter(|it| it.0 == from).for_each(|it| it.0 = edge);
        }
        body.blocks[id.index()].phis = phis;
    }
    body.sort();
}

/// An H100 gives the same NaNs. In f64 it keeps an operand's payload, so only the sign is settled.
fn settled(editor: &mut Editor<'_>, value: Operand, ty: FloatType, width: Width) -> Operand {
    let (format, mode) = (Format::of(ty), FloatMode::plain(ty));
    if width != ty.width() {
        // A half's top bit is set if adding this to its magnitude carries there.
        let both = |half: u64| Operand::Imm(half * 0x1_0001);
        let magnitudes = editor.u32(IntegerOp::And, value, both(0x7FFF));
        let sums = editor.u32(IntegerOp::Add, magnitudes, both(0x7FFF - format.infinity()));
        let signs = editor.u32(IntegerOp::And, sums, both(0x8000));
        let ones = editor.integer(IntegerOp::Shr, IntType::U32, signs, Operand::Imm(15));
        let rests = editor.u32(IntegerOp::Sub, signs, ones);
        let filled = editor.u32(IntegerOp::Or, value, signs);
        let filled = editor.u32(IntegerOp::Or, filled, rests);
        return editor.u32(IntegerOp::Xor, filled, signs);
    }
    let is_nan = match width {
        Width::B16 => {
            let half = IntType { width, signed: false };
            let magnitude = editor.integer(IntegerOp::And, half, value, Operand::Imm(0x7FFF));
            let infinity = Operand::Imm(format.infinity());
            editor.integer(IntegerOp::Compare(Relation::Gt), half, magnitude, infinity)
        }
        _ => editor.value(Op::Float(FloatOp::Compare(FloatRelation::Nan), mode), &[value, value]),
    };
    let mut nan = Operand::Imm(format.sign() - 1);
    if ty == FloatType::F64 {
        let magnitude = editor.integer(IntegerOp::And, IntType::U64, value, nan);
        let quiet = Operand::Imm(f64::NAN.to_bits());
        nan = editor.integer(IntegerOp::Or, IntType::U64, magnitude, quiet);
    }
    editor.value(Op::Convert(ConvertOp::Select(width)), &[nan, value, is_nan])
}
