//! The IR as text, for snapshots, dumps and the verifier's messages. Nothing reads it back.

use super::{
    Access, BlockId, Body, Clamp, Consistency, ControlOp, ConvertOp, FloatMode, Instruction,
    IntType, MemoryOp, Op, Operand, Reg, Rounding, Terminator, Width,
};
use std::fmt::{self, Display, Write};

fn operand(operand: Operand) -> String {
    match operand {
        Operand::Reg(reg) => format!("%{}", reg.0),
        Operand::Imm(bits @ ..0x10000) => bits.to_string(),
        Operand::Imm(bits) => format!("{bits:#x}"),
    }
}

fn integer(ty: IntType) -> String {
    match ty.width {
        Width::Pred => "pred".into(),
        width => format!("{}{}", if ty.signed { 's' } else { 'u' }, width.bits()),
    }
}

/// The modifiers that apply, each after a dot.
fn modifiers<const N: usize>(all: [(bool, String); N]) -> String {
    all.into_iter().filter(|it| it.0).map(|it| format!(".{}", it.1)).collect()
}

fn access(Access { space, offset, width, count, consistency }: Access) -> String {
    let rest = modifiers([
        (count > 1, format!("x{count}")),
        (consistency != Consistency::Weak, format!("{consistency:?}")),
    ]);
    let offset = if offset == 0 { String::new() } else { format!("[{offset:+}]") };
    format!("{space:?}.{width:?}{rest}{offset}")
}

impl Display for Op {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(op, ty) => write!(out, "{op:?}.{}", integer(ty)),
            Self::Float(op, FloatMode { ty, packed, rounding, ftz, clamp, contracts }) => {
                let rest = modifiers([
                    (packed, "x2".into()),
                    (rounding != Rounding::NearestEven, format!("{rounding:?}")),
                    (ftz, "ftz".into()),
                    (clamp != Clamp::None, format!("{clamp:?}")),
                    (contracts, "contracts".into()),
                ]);
                write!(out, "{op:?}.{ty:?}{rest}")
            }
            Self::Convert(ConvertOp::IntToInt { from, to, saturate: false }) => {
                write!(out, "Resize.{}.{}", integer(to), integer(from))
            }
            Self::Memory(MemoryOp::Load(it)) => write!(out, "Load.{}", access(it)),
            Self::Memory(MemoryOp::Store(it)) => write!(out, "Store.{}", access(it)),
            Self::Control(ControlOp::Special(special)) => write!(out, "{special:?}"),
            Self::Convert(op) => write!(out, "{op:?}"),
            Self::Memory(op) => write!(out, "{op:?}"),
            Self::Control(op) => write!(out, "{op:?}"),
            Self::Scheduling(op) => write!(out, "{op:?}"),
            Self::Call(op) => write!(out, "{op:?}"),
            Self::Warp(op) => write!(out, "Warp.{op:?}"),
            Self::Matrix(op) => write!(out, "Matrix.{op:?}"),
            Self::Tile(op) => write!(out, "Tile.{op:?}"),
            Self::Lanes(op) => write!(out, "Lanes.{op:?}"),
            Self::Fault(op) => write!(out, "Fault.{op:?}"),
            Self::Unit(op) => write!(out, "Unit.{op:?}"),
            Self::Intel(op) => write!(out, "Intel.{op:?}"),
            Self::SpaceBase(space) => write!(out, "SpaceBase({space:?})"),
        }
    }
}

impl Instruction {
    fn to_text(&self, result: impl Fn(Reg) -> String) -> String {
        let dst = Vec::from_iter(self.dst.iter().copied().map(result)).join(", ");
        let src = Vec::from_iter(self.src.iter().copied().map(operand)).join(", ");
        let equals = if dst.is_empty() { "" } else { " = " };
        format!("{dst}{equals}{} {src}", self.op).trim_end().into()
    }
}

impl Display for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.to_text(|reg| operand(reg.into())))
    }
}

impl Body {
    /// `block_note` and `register_note` add what an analysis found.
    pub fn to_text(
        &self,
        block_note: impl Fn(BlockId) -> String,
        register_note: impl Fn(Reg) -> String,
    ) -> String {
        let result = |reg: Reg| operand(reg.into()) + &register_note(reg);
        let mut text = String::new();
        for (index, local) in self.locals.iter().enumerate() {
            _ = writeln!(text, "local {index}: {} bytes, aligned to {}", local.size, local.align);
        }
        for (id, block) in self.ids().zip(&self.blocks) {
            _ = writeln!(text, "b{}:{}", id.0, block_note(id));
            for phi in &block.phis {
                let edge = |&(from, it): &(BlockId, _)| format!("b{}: {}", from.0, operand(it));
                let incoming = Vec::from_iter(phi.incoming.iter().map(edge)).join(", ");
                _ = writeln!(text, "    {} = Phi {incoming}", result(phi.dst));
            }
            for instruction in &block.instructions {
                _ = writeln!(text, "    {}", instruction.to_text(result));
            }
            _ = match block.terminator {
                Terminator::Jump(target) => writeln!(text, "    Jump b{}", target.0),
                Terminator::Branch { condition, if_true, if_false } => {
                    let condition = operand(condition);
                    writeln!(text, "    Branch {condition}, b{}, b{}", if_true.0, if_false.0)
                }
                other => writeln!(text, "    {other:?}"),
            };
        }
        text
    }
}

impl Display for Body {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.to_text(|_| String::new(), |_| String::new()))
    }
}
