//! Writes the image: constants, routines, functions and the entry.

use super::forms::Forms;
use super::steps::{Action, Body, Module, Place, Step};
use super::x86::{self, ARGUMENTS, Code, RAX};
use crate::link::Routine;
use anywarp_contract::CpuLevel;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The longest routine that is copied to where it is used.
const MAX_INLINED_BYTES: usize = 24;

enum Reached<'a> {
    Inline(&'a [u8]),
    At(usize),
}

struct Writer<'a> {
    code: Code,
    forms: &'a Forms,
    routines: Vec<Option<Reached<'a>>>,
    bodies: Vec<usize>,
}

pub fn image(module: Module, routines: &[Option<Rc<Routine>>], level: CpuLevel) -> (Vec<u8>, u32) {
    let mut code = Code { bytes: module.constants, level };
    let mut constants = FxHashMap::default();
    for routine in routines.iter().flatten().filter(|it| it.reads_constants()) {
        constants.entry(routine.constants.as_ptr()).or_insert_with(|| {
            let start = code.align(64);
            code.put(&routine.constants);
            start
        });
    }
    let placed = routines.iter().zip(module.forms.values()).map(|(routine, form)| {
        let routine = routine.as_deref()?;
        Some(inlined(routine).filter(|_| !form.leaves).map_or_else(
            || {
                let (start, constants) =
                    (code.align(32), constants.get(&routine.constants.as_ptr()));
                routine.append_to(&mut code.bytes, constants.copied().unwrap_or(0));
                Reached::At(start)
            },
            Reached::Inline,
        ))
    });
    let routines = placed.collect();
    let mut writer = Writer { code, forms: &module.forms, routines, bodies: Vec::new() };
    module.bodies.iter().for_each(|body| writer.body(body));

    let Writer { mut code, bodies, .. } = writer;
    let (start, entry) = (code.align(16), module.bodies.last().expect("there is an entry"));
    code.enter(entry.frame_end);
    code.take_argument();
    code.store_pointer(entry.parameters[0]);
    code.call(bodies[bodies.len() - 1]);
    code.clear_uppers();
    code.leave();
    (code.bytes, start as u32)
}

/// A short routine without its return, if it has no other and does not use the stack.
fn inlined(routine: &Routine) -> Option<&[u8]> {
    let (&last, body) = routine.code.split_last()?;
    let is_plain = last == x86::RETURN && !body.contains(&x86::RETURN);
    // Every address that is counted from `rsp` has this byte.
    let uses_stack = body.contains(&0x24);
    (is_plain && !uses_stack && !routine.reads_constants() && body.len() <= MAX_INLINED_BYTES)
        .then_some(body)
}

impl Writer<'_> {
    fn body(&mut self, body: &Body) {
        self.bodies.push(self.code.align(16));
        // Calls need the stack aligned to 16 bytes.
        self.code.push();
        let (mut labels, mut jumps) = (Vec::new(), Vec::new());
        for step in &body.steps {
            if let Action::Label(_) = step.action {
                labels.push(self.code.bytes.len());
            } else if let Some((opcode, target)) = self.step(step).zip(step.action.target()) {
                jumps.push((self.code.transfer(opcode), target as usize));
            }
        }
        jumps.into_iter().for_each(|(distance, target)| self.code.aim(distance, labels[target]));
    }

    /// For a jump, returns the opcode that is still to be written.
    fn step(&mut self, step: &Step) -> Option<&'static [u8]> {
        let (code, operands) = (&mut self.code, &step.operands);
        match step.action {
            Action::Copy { bytes } => code.copy(step.result?, operands[0], bytes),
            Action::Load { bytes, offset } => {
                code.fetch_pointer(operands[0]);
                code.copy(step.result?, Place::Pointed(offset), bytes);
            }
            Action::Store { bytes, offset } => {
                code.fetch_pointer(operands[0]);
                code.copy(Place::Pointed(offset), operands[1], bytes);
            }
            Action::Integer { op, bytes } => {
                code.integer(op, bytes, step.result?, operands[0], operands[1]);
            }
            Action::Address => {
                code.address(RAX, operands[0]);
                code.store_pointer(step.result?);
            }
            Action::Routine(form) => self.routine(form as usize, step),
            Action::Call(body) => code.call(self.bodies[body as usize]),
            Action::Jump(_) => return Some(x86::JUMP),
            Action::JumpIf(value, _) => {
                code.test(operands[0]);
                return Some(if value { x86::JUMP_UNLESS_ZERO } else { x86::JUMP_IF_ZERO });
            }
            Action::Case { bytes, .. } => {
                code.compare(operands[0], operands[1], bytes);
                return Some(x86::JUMP_IF_ZERO);
            }
            Action::Return => {
                code.move_stack(8);
                code.put(&[x86::RETURN]);
            }
            Action::Unreachable => code.put(x86::UNDEFINED),
            Action::Label(_) => {}
        }
        None
    }

    fn routine(&mut self, form: usize, step: &Step) {
        let code = &mut self.code;
        step.places().zip(ARGUMENTS).for_each(|(place, register)| code.address(register, place));
        let mut pushed = Vec::from_iter(step.places().skip(ARGUMENTS.len()));
        if pushed.len() % 2 == 1 {
            pushed.push(pushed[0]);
        }
        for &place in pushed.iter().rev() {
            code.address(RAX, place);
            code.push();
        }
        if self.forms[form].leaves {
            code.clear_uppers();
        }
        match self.routines[form].as_ref().expect("it is used") {
            Reached::Inline(body) => code.put(body),
            Reached::At(start) => code.call(*start),
        }
        if !pushed.is_empty() {
            code.move_stack(8 * pushed.len() as i32);
        }
    }
}
