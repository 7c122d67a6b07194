//! Puts a check before each of a program's accesses to memory.

use crate::textures::is_built_in;
use anywarp_ptx::ir::Operand::Imm;
use anywarp_ptx::ir::*;

/// The access that `ControlOp::Check` with this index stands before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    /// An index into `Program::functions`.
    pub function: usize,
    pub position: Position,
    /// "read", "write" or "atomic update".
    pub action: &'static str,
    pub bytes: u8,
}

/// The action, the space, the offset and the size.
fn access_of(op: Op) -> Option<(&'static str, Space, i64, u32)> {
    const ROW_BYTES: u32 = 16;
    let plain =
        |action, it: Access| (action, it.space, it.offset, it.width.bytes() * u32::from(it.count));
    Some(match op {
        Op::Memory(MemoryOp::Load(access)) => plain("read", access),
        Op::Memory(MemoryOp::Store(access)) => plain("write", access),
        Op::Memory(MemoryOp::Atomic(it)) => {
            ("atomic update", it.space, it.offset, it.op.width().bytes())
        }
        Op::Matrix(MatrixOp::Load(tiles)) => {
            ("read", Space::Shared, tiles.offset.into(), ROW_BYTES)
        }
        Op::Matrix(MatrixOp::Store(tiles)) => {
            ("write", Space::Shared, tiles.offset.into(), ROW_BYTES)
        }
        _ => return None,
    })
}

pub fn insert(program: &mut Program) -> Vec<Site> {
    let mut sites = Vec::new();
    for (index, function) in program.functions.iter_mut().enumerate() {
        // Checks on their parameters would hide from the compiler which of those are constant.
        let exempt = is_built_in(function).then_some(Space::Local);
        for block in &mut function.blocks {
            for instruction in std::mem::take(&mut block.instructions) {
                let position = instruction.position;
                let mut emit = |op: Op, src: &[Operand]| {
                    let first = function.registers.len() as u32;
                    function.registers.extend(op.signature().expect("not a call").dst);
                    let dst = (first..function.registers.len() as u32).map(Reg).collect();
                    block.instructions.push(Instruction { op, dst, src: src.into(), position });
                    Operand::Reg(Reg(first))
                };
                if let Some((action, space, offset, bytes)) = access_of(instruction.op)
                    && exempt != Some(space)
                {
                    let width = space.address_width();
                    let add = Op::Integer(IntegerOp::Add, IntType::unsigned(width));
                    let mut address =
                        emit(add, &[instruction.src[0], Imm(offset as u64 & width.mask())]);
                    if let Op::Matrix(MatrixOp::Load(tiles) | MatrixOp::Store(tiles)) =
                        instruction.op
                    {
                        // Only eight lanes for each tile give an address.
                        let lane = emit(Op::Control(ControlOp::Special(Special::LaneId)), &[]);
                        let below = Op::Integer(IntegerOp::Compare(Relation::Lt), IntType::U32);
                        let gives = emit(below, &[lane, Imm(8 * u64::from(tiles.count))]);
                        let start = emit(Op::Memory(MemoryOp::Address(space, 0)), &[]);
                        address =
                            emit(Op::Convert(ConvertOp::Select(width)), &[address, start, gives]);
                    }
                    let (site, bytes) = (sites.len() as u32, bytes as u8);
                    emit(Op::Control(ControlOp::Check { site, space, bytes }), &[address]);
                    sites.push(Site { function: index, position, action, bytes });
                }
                block.instructions.push(instruction);
            }
        }
    }
    sites
}
