//! Propagates constant arguments through a function as the parser gives it, which is not in SSA form.
//!
//! Each block learns which registers have one value on all the ways into it that have been found
//! possible so far, and a branch on such a value makes only one way possible. So a loop that the
//! arguments end after one trip is found to be no loop.

use crate::ir::{Function, MemoryOp, Operand, Reg, Terminator, fold};
use anywarp_ptx::ir::{BlockId, ConvertOp, Instruction, IntegerOp, Op, Space};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use std::collections::BTreeSet;

type Known = FxHashMap<Reg, u64>;

/// `arguments` has the values of some parameters, by their positions.
pub fn build_in(function: &mut Function, arguments: &[(usize, u64)]) {
    keep_parameters_in_registers(function);
    let mut entries: Vec<Option<Known>> = vec![None; function.blocks.len()];
    entries[0] = Some(arguments.iter().map(|&(at, value)| (function.params[at], value)).collect());
    let mut pending = BTreeSet::from([0]);
    while let Some(index) = pending.pop_first() {
        let (block, mut known) =
            (&function.blocks[index], entries[index].clone().expect("reached"));
        block
            .instructions
            .iter()
            .for_each(|instruction| step(&mut instruction.clone(), &mut known));
        for next in decide(block.terminator, &known).successors() {
            let before = entries[next.index()].as_ref().map(Known::len);
            let entry = entries[next.index()].get_or_insert_with(|| known.clone());
            entry.retain(|reg, value| known.get(reg) == Some(value));
            if before != Some(entry.len()) {
                pending.insert(next.index());
            }
        }
    }
    let number = |count: &mut u32, entry: &Option<Known>| {
        Some(BlockId(std::mem::replace(count, *count + u32::from(entry.is_some()))))
    };
    let numbers: Vec<BlockId> = entries.iter().scan(0, number).collect();
    for (mut block, known) in std::mem::take(&mut function.blocks).into_iter().zip(entries) {
        let Some(mut known) = known else { continue };
        block.instructions.iter_mut().for_each(|instruction| step(instruction, &mut known));
        block.terminator = match decide(block.terminator, &known) {
            Terminator::Jump(target) => Terminator::Jump(numbers[target.index()]),
            Terminator::Branch { condition, if_true, if_false } => {
                let [if_true, if_false] = [if_true, if_false].map(|it| numbers[it.index()]);
                Terminator::Branch { condition, if_true, if_false }
            }
            end => end,
        };
        function.blocks.push(block);
    }
    while remove_dead_code(function) {}
}

/// The parser copies each `.param` through a local variable. One that is only ever accessed whole
/// becomes a register.
fn keep_parameters_in_registers(function: &mut Function) {
    let (mut addresses, mut refused) = (FxHashMap::default(), BTreeSet::new());
    for it in function.instructions() {
        if let Op::Memory(MemoryOp::LocalAddress(local)) = it.op {
            addresses.insert(Operand::Reg(it.dst[0]), local as usize);
        }
    }
    let sizes: Vec<u32> = function.locals.iter().map(|local| local.size).collect();
    let whole = |it: &Instruction| {
        let Op::Memory(MemoryOp::Load(access) | MemoryOp::Store(access)) = it.op else {
            return None;
        };
        let local = *addresses.get(&it.src[0]).filter(|_| access.space == Space::Local)?;
        let is_whole = (access.offset, access.count, access.width.bytes()) == (0, 1, sizes[local]);
        is_whole.then_some((local, access.width))
    };
    for it in function.instructions() {
        let others = it.src.iter().skip(whole(it).is_some().into());
        refused.extend(others.filter_map(|operand| addresses.get(operand).copied()));
    }
    let mut registers = FxHashMap::default();
    for it in function.blocks.iter_mut().flat_map(|block| &mut block.instructions) {
        let Some((local, width)) = whole(it).filter(|it| !refused.contains(&it.0)) else {
            continue;
        };
        let reg = *registers.entry(local).or_insert_with(|| {
            function.registers.push(width);
            Reg(function.registers.len() as u32 - 1)
        });
        it.op = Op::Convert(ConvertOp::Move(width));
        match it.src[..] {
            [_, value] => (it.dst, it.src) = (smallvec![reg], smallvec![value]),
            _ => it.src[0] = reg.into(),
        }
    }
}

fn resolve(operand: Operand, known: &Known) -> Operand {
    operand.reg().and_then(|reg| known.get(&reg)).map_or(operand, |&value| Operand::Imm(value))
}

fn decide(terminator: Terminator, known: &Known) -> Terminator {
    let Terminator::Branch { condition, if_true, if_false } = terminator else { return terminator };
    let taken = |value| Terminator::Jump(if value != 0 { if_true } else { if_false });
    resolve(condition, known).imm().map_or(terminator, taken)
}

/// Simplifies an instruction by what is known, and notes what is known after it.
fn step(it: &mut Instruction, known: &mut Known) {
    it.src.iter_mut().for_each(|operand| *operand = resolve(*operand, known));
    let has = |value| it.src.contains(&Operand::Imm(value));
    let constants: Option<Vec<u64>> = it.src.iter().map(|operand| operand.imm()).collect();
    let folded = || fold::evaluate(crate::ir::Op::from_ptx(it.op)?, &constants?).map(Operand::Imm);
    let result = match (it.op, &it.src[..]) {
        (Op::Convert(ConvertOp::Select(_)), &[yes, no, Operand::Imm(choice)]) => {
            Some(if choice != 0 { yes } else { no })
        }
        (Op::Convert(ConvertOp::Select(_)), &[yes, no, _]) if yes == no => Some(yes),
        (Op::Integer(IntegerOp::And, _), _) if has(0) => Some(Operand::Imm(0)),
        (Op::Integer(IntegerOp::Or, ty), _) if has(ty.width.mask()) => {
            Some(Operand::Imm(ty.width.mask()))
        }
        _ => folded(),
    };
    it.dst.iter().for_each(|reg| _ = known.remove(reg));
    if let Some(result) = result {
        let width = it.op.signature().expect("it is not a call").dst[0];
        (it.op, it.src) = (Op::Convert(ConvertOp::Move(width)), smallvec![result]);
        known.extend(result.imm().map(|value| (it.dst[0], value)));
    }
}

/// How often each register is read.
pub fn uses(function: &Function) -> Vec<u32> {
    let mut uses = vec![0; function.registers.len()];
    let conditions = function.blocks.iter().filter_map(|block| match block.terminator {
        Terminator::Branch { condition, .. } => condition.reg(),
        _ => None,
    });
    let sources = function.instructions().flat_map(|it| &it.src).filter_map(|it| it.reg());
    let results = function.results.iter().copied();
    sources.chain(conditions).chain(results).for_each(|reg| uses[reg.index()] += 1);
    uses
}

/// Returns whether there was any.
fn remove_dead_code(function: &mut Function) -> bool {
    let (mut uses, mut removed) = (uses(function), false);
    for block in function.blocks.iter_mut().rev() {
        block.instructions.reverse();
        block.instructions.retain(|it| {
            let is_needed = crate::ir::Op::from_ptx(it.op).is_none_or(|op| op.has_effects())
                || it.dst.iter().any(|reg| uses[reg.index()] != 0);
            if !is_needed {
                it.src.iter().filter_map(|it| it.reg()).for_each(|reg| uses[reg.index()] -= 1);
                removed = true;
            }
            is_needed
        });
        block.instructions.reverse();
    }
    removed
}
