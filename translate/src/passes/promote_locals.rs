//! Moves local variables that are only accessed at constant offsets into registers.

use crate::ir::{
    Access, Body, ConvertOp, Editor, Instruction, IntegerOp, MemoryOp, Op, Operand, Reg, Space,
    Width,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// A known place in a variable.
#[derive(Clone, Copy)]
struct Pointer {
    variable: u32,
    offset: i64,
    space: Space,
}

/// An aligned part of a variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Piece {
    variable: u32,
    offset: i64,
    width: Width,
}

impl Piece {
    fn halves(self) -> [Self; 2] {
        let width = Width::from_bits(self.width.bits() / 2).expect("a byte is never divided");
        [0, width.bytes()].map(|step| Self { offset: self.offset + i64::from(step), width, ..self })
    }

    /// The larger pieces that hold this one.
    fn wholes(self) -> impl Iterator<Item = Self> {
        let wider = [Width::B16, Width::B32, Width::B64]
            .into_iter()
            .filter(move |width| width.bits() > self.width.bits());
        wider.map(move |width| Self {
            offset: self.offset & -i64::from(width.bytes()),
            width,
            ..self
        })
    }
}

/// Needs reverse postorder, and leaves SSA form to be rebuilt. Returns whether anything moved.
pub fn promote(kernel: &mut Body) -> bool {
    let mut pointers: FxHashMap<Operand, Pointer> = FxHashMap::default();
    let mut pinned = FxHashSet::default();
    let mut slots = Slots::default();
    for instruction in kernel.instructions() {
        let mut other_uses = &instruction.src[..];
        if let Some(pointer) = derive(kernel, instruction, &pointers) {
            pointers.insert(instruction.dst[0].into(), pointer);
            continue;
        }
        if let Some(pieces) = pieces(instruction, &pointers) {
            for piece in pieces {
                let (size, bytes) = (
                    i64::from(kernel.locals[piece.variable as usize].size),
                    i64::from(piece.width.bytes()),
                );
                if piece.offset < 0 || piece.offset > size - bytes || piece.offset % bytes != 0 {
                    pinned.insert(piece.variable);
                }
                slots.divided.extend(piece.wholes());
            }
            other_uses = &other_uses[1..];
        }
        pinned.extend(
            other_uses
                .iter()
                .filter_map(|operand| pointers.get(operand))
                .map(|pointer| pointer.variable),
        );
    }
    let merged = kernel.blocks.iter().flat_map(|block| &block.phis).flat_map(|phi| &phi.incoming);
    pinned.extend(
        merged.filter_map(|(_, operand)| pointers.get(operand)).map(|pointer| pointer.variable),
    );
    pointers.retain(|_, pointer| !pinned.contains(&pointer.variable));

    kernel.rewrite(|editor, instruction| match pieces(&instruction, &pointers) {
        None => editor.keep(instruction),
        Some(pieces) if instruction.dst.is_empty() => pieces
            .zip(&instruction.src[1..])
            .for_each(|(piece, &value)| slots.write(editor, piece, value)),
        Some(pieces) => {
            for (piece, &dst) in pieces.zip(&instruction.dst) {
                let value = slots.read(editor, piece);
                editor.assign(dst, value);
            }
        }
    });
    !slots.registers.is_empty()
}

fn derive(
    kernel: &Body,
    instruction: &Instruction,
    pointers: &FxHashMap<Operand, Pointer>,
) -> Option<Pointer> {
    if let Op::Memory(MemoryOp::LocalAddress(variable)) = instruction.op {
        return Some(Pointer { variable, offset: 0, space: Space::Local });
    }
    let pointer = *pointers.get(instruction.src.first()?)?;
    let moved = |step: i64| Some(Pointer { offset: pointer.offset.wrapping_add(step), ..pointer });
    match (instruction.op, pointer.space) {
        (Op::Integer(IntegerOp::Add, ty), _) => {
            moved(ty.width.sign_extend(instruction.src[1].imm()?))
        }
        // nvcc adds with `or` where the variable's alignment leaves the bits clear.
        (Op::Integer(IntegerOp::Or, _), _) => {
            let bits = instruction.src[1]
                .imm()
                .filter(|&bits| bits < kernel.locals[pointer.variable as usize].align.into())?;
            moved(bits as i64 & !pointer.offset)
        }
        (Op::Convert(ConvertOp::IntToInt { to, saturate: false, .. }), Space::Local)
            if to.width.bits() >= 32 =>
        {
            Some(pointer)
        }
        (Op::Memory(MemoryOp::ToGeneric(Space::Local)), Space::Local) => {
            Some(Pointer { space: Space::Generic, ..pointer })
        }
        (Op::Memory(MemoryOp::FromGeneric(Space::Local)), Space::Generic) => {
            Some(Pointer { space: Space::Local, ..pointer })
        }
        _ => None,
    }
}

/// What a load or a store through a known pointer touches.
fn pieces(
    instruction: &Instruction,
    pointers: &FxHashMap<Operand, Pointer>,
) -> Option<impl Iterator<Item = Piece> + use<>> {
    let Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) = instruction.op else {
        return None;
    };
    let Access { space, offset, width, count, .. } = access;
    let pointer = *pointers.get(&instruction.src[0]).filter(|pointer| pointer.space == space)?;
    let start = pointer.offset.wrapping_add(offset);
    Some((0..i64::from(count)).map(move |index| Piece {
        variable: pointer.variable,
        offset: start.wrapping_add(index * i64::from(width.bytes())),
        width,
    }))
}

/// Each piece that no access divides gets a register. Larger ones are packed from their halves.
#[derive(Default)]
struct Slots {
    divided: FxHashSet<Piece>,
    registers: FxHashMap<Piece, Reg>,
}

impl Slots {
    fn register(&mut self, editor: &mut Editor<'_>, piece: Piece) -> Reg {
        *self.registers.entry(piece).or_insert_with(|| editor.register(piece.width))
    }

    fn read(&mut self, editor: &mut Editor<'_>, piece: Piece) -> Operand {
        if !self.divided.contains(&piece) {
            return self.register(editor, piece).into();
        }
        let halves = piece.halves();
        let values = halves.map(|half| self.read(editor, half));
        editor.value(Op::Convert(ConvertOp::Pack { part: halves[0].width, count: 2 }), &values)
    }

    fn write(&mut self, editor: &mut Editor<'_>, piece: Piece, value: Operand) {
        if !self.divided.contains(&piece) {
            let register = self.register(editor, piece);
            return editor.assign(register, value);
        }
        let halves = piece.halves();
        let values = editor
            .results(Op::Convert(ConvertOp::Unpack { part: halves[0].width, count: 2 }), &[value]);
        halves
            .into_iter()
            .zip(values)
            .for_each(|(half, value)| self.write(editor, half, value.into()));
    }
}
