//! Both sides of a real call.
//!
//! Callees never recurse, so each has a fixed place in the thread's local memory, above that of all
//! its own callees. That place starts with a word that says whether the call has returned, since a
//! callee may also end the thread. The results follow, and then the arguments that are too many to be
//! operands. So a target only has to pass words to a function.

use super::{Call, Inliner, Owner};
use crate::ir::IntegerOp::Compare;
use crate::ir::Operand::{self, Imm};
use crate::ir::{
    Access, BlockId, CallOp, Editor, IntType, LocalVariable, MemoryOp, Op, Reg, Relation, Space,
    Terminator, Width,
};
use anywarp_contract::CompileError;

const MOST_OPERANDS: usize = 24;
const SLOT_BYTES: u32 = 8;

/// What a body needs and does, apart from its code.
#[derive(Clone, Default)]
pub struct Inlined {
    pub owners: Vec<Owner>,
    /// The local memory that lies before its variables.
    pub reserved: u32,
    pub align: u32,
    /// If it takes the stack's top and end as its last arguments: what it aligns there.
    pub(super) stack_align: Option<u32>,
    pub(super) may_end: bool,
    first_slot: u32,
}

#[derive(Clone)]
pub struct Callee {
    /// Its place in [`crate::ir::Body::callees`].
    pub index: u32,
    /// With all that lies before it.
    pub frame: LocalVariable,
    /// Whether it may see what another thread has just written.
    pub polls: bool,
    pub inlined: Inlined,
}

/// A slot or an operand holds at least a word.
fn carrier(width: Width) -> Width {
    if width == Width::B64 { width } else { Width::B32 }
}

fn widen(editor: &mut Editor<'_>, value: Operand, width: Width) -> Operand {
    match width {
        Width::B32 | Width::B64 => value,
        Width::Pred => editor.select(Width::B32, value, Imm(1), Imm(0)),
        _ => editor.resize(value, IntType::unsigned(width), Width::B32),
    }
}

fn narrow(editor: &mut Editor<'_>, value: Operand, width: Width) -> Operand {
    match width {
        Width::B32 | Width::B64 => value,
        Width::Pred => editor.u32(Compare(Relation::Ne), value, Imm(0)),
        _ => editor.resize(value, IntType::U32, width),
    }
}

pub fn store(editor: &mut Editor<'_>, address: Operand, offset: u32, value: Operand, width: Width) {
    let access = Access::weak(Space::Local, offset.into(), carrier(width), 1);
    let value = widen(editor, value, width);
    editor.emit(Op::Memory(MemoryOp::Store(access)), &[], &[address, value]);
}

pub fn load(editor: &mut Editor<'_>, address: Operand, offset: u32, width: Width) -> Operand {
    let access = Access::weak(Space::Local, offset.into(), carrier(width), 1);
    let value = editor.value(Op::Memory(MemoryOp::Load(access)), &[address]);
    narrow(editor, value, width)
}

/// The places of the arguments that are operands, the wide ones first, and those of the rest.
fn split(widths: &[Width]) -> (Vec<usize>, Vec<usize>) {
    let mut order = Vec::from_iter(0..widths.len());
    order.sort_by_key(|&it| widths[it] != Width::B64);
    let rest = order.split_off(order.len().min(MOST_OPERANDS));
    (order, rest)
}

fn offsets(skipped: usize) -> impl Iterator<Item = u32> {
    (1 + skipped as u32..).map(|slot| slot * SLOT_BYTES)
}

impl Inlined {
    fn slots(&self, editor: &mut Editor<'_>) -> Operand {
        editor.value(Op::Memory(MemoryOp::Address(Space::Local, self.first_slot)), &[])
    }
}

impl Inliner<'_> {
    /// Appends the call to `block`. Returns the block in which the caller goes on.
    pub(super) fn call(&mut self, block: BlockId, function: u32, call: &Call) -> BlockId {
        let Callee { index, frame, polls, inlined } =
            self.plan.callee(function).expect("it is one");
        self.inlined.reserved = self.inlined.reserved.max(frame.size);
        self.inlined.align = self.inlined.align.max(frame.align);
        let source = &self.program.functions[function as usize];
        let width = |reg: &Reg| source.registers[reg.index()];
        let mut widths = Vec::from_iter(source.params.iter().map(width));
        let mut arguments = call.src.to_vec();
        if let Some(align) = inlined.stack_align {
            self.align_stack(align);
            arguments.extend(self.stack().bounds().map(Operand::Reg));
            widths.extend([Width::B32; 2]);
        }

        let ((operands, rest), editor) = (split(&widths), &mut self.kernel.append_to(block));
        let slots = inlined.slots(editor);
        for (it, offset) in rest.into_iter().zip(offsets(call.dst.len())) {
            store(editor, slots, offset, arguments[it], widths[it]);
        }
        let src =
            Vec::from_iter(operands.iter().map(|&it| widen(editor, arguments[it], widths[it])));
        let wide = operands.iter().filter(|&&it| widths[it] == Width::B64).count() as u8;
        let op =
            CallOp::Call { callee: *index, wide, narrow: src.len() as u8 - wide, polls: *polls };
        editor.emit(Op::Call(op), &[], &src);
        for ((&dst, result), offset) in call.dst.iter().zip(&source.results).zip(offsets(0)) {
            let value = load(editor, slots, offset, width(result));
            editor.assign(dst, value);
        }
        if !inlined.may_end {
            return block;
        }
        self.inlined.may_end = true;
        let condition = load(editor, slots, 0, Width::Pred);
        let (if_true, if_false) = (self.new_block(), self.new_block());
        self.end(block, Terminator::Branch { condition, if_true, if_false });
        if_true
    }

    pub(super) fn callee_body(&mut self, entry: BlockId, index: u32) -> Result<(), CompileError> {
        let function = &self.program.functions[index as usize];
        let [mut params, results] = [&function.params, &function.results].map(|registers| {
            let widths = registers.iter().map(|reg| function.registers[reg.index()]);
            Vec::from_iter(widths.map(|width| self.kernel.new_register(width)))
        });
        let src = params.iter().map(|&it| it.into()).collect();
        let position = function.instructions().next().map(|it| it.position).unwrap_or_default();
        let start = self.new_block();
        let last = self.expand(start, index, &Call { dst: results[..].into(), src, position })?;
        self.end(entry, Terminator::Jump(start));
        params.extend(self.stack.iter().flat_map(|it| it.bounds()));

        let [widths, result_widths] = [&params, &results]
            .map(|all| Vec::from_iter(all.iter().map(|&it| self.kernel.width(it))));
        let ((operands, rest), inlined) = (split(&widths), &mut self.inlined);
        inlined.first_slot = inlined.reserved.next_multiple_of(SLOT_BYTES);
        inlined.reserved =
            inlined.first_slot + SLOT_BYTES * (1 + results.len() + rest.len()) as u32;
        inlined.align = inlined.align.max(SLOT_BYTES);
        self.kernel.parameters = operands.iter().map(|&it| carrier(widths[it])).collect();

        let editor = &mut self.kernel.append_to(entry);
        let slots = inlined.slots(editor);
        for (index, it) in (0..).zip(operands) {
            let op = CallOp::Parameter { index, width: carrier(widths[it]), is_uniform: false };
            let value = editor.value(Op::Call(op), &[]);
            let value = narrow(editor, value, widths[it]);
            editor.assign(params[it], value);
        }
        for (it, offset) in rest.into_iter().zip(offsets(results.len())) {
            let value = load(editor, slots, offset, widths[it]);
            editor.assign(params[it], value);
        }
        for (block, has_returned) in [(entry, 0), (last, 1)].into_iter().filter(|_| inlined.may_end)
        {
            store(&mut self.kernel.append_to(block), slots, 0, Imm(has_returned), Width::B32);
        }
        for ((&result, width), offset) in results.iter().zip(result_widths).zip(offsets(0)) {
            store(&mut self.kernel.append_to(last), slots, offset, result.into(), width);
        }
        Ok(())
    }
}
