//! Reads LLVM's functions as steps.

use super::forms::{self, Form};
use super::steps::{Action, Body, Kind, Module, Place, Step, Storage};
use super::{constants, lacks, slots, stored};
use crate::llvm::edit::{type_of, value};
use crate::llvm::{Builder, Function, Label, Opcode, Type, Value};
use anywarp_contract::CompileError;
use inkwell::llvm_sys::prelude::LLVMValueRef;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub type Outcome<T = ()> = Result<T, CompileError>;

pub fn module(b: &Builder<'_>, entry: Function) -> Outcome<Module> {
    let mut shared = Shared::default();
    shared.body(b, entry)?;
    Ok(shared.module)
}

#[derive(Default)]
struct Shared {
    module: Module,
    constants: FxHashMap<LLVMValueRef, Place>,
    /// `None` while it is being read.
    bodies: FxHashMap<LLVMValueRef, Option<u32>>,
}

impl Shared {
    fn body(&mut self, b: &Builder<'_>, function: Function) -> Outcome<u32> {
        if let Some(known) = self.bodies.get(&function.raw) {
            return known.ok_or_else(|| lacks("recursion"));
        }
        self.bodies.insert(function.raw, None);
        let order = b.blocks(function);
        let mut reader = Reader {
            b,
            shared: self,
            numbers: order.iter().copied().zip(0..).collect(),
            places: Default::default(),
            arrivals: Default::default(),
            storages: Vec::new(),
            computed: Default::default(),
            contents: Default::default(),
            steps: Vec::new(),
            frame_start: 0,
        };
        let result = reader.storage(stored::bytes(function.result), Kind::Memory);
        let parameters = b.params(function).into_iter().map(|it| reader.define(it, Kind::Memory));
        let parameters = parameters.collect();
        for &block in &order {
            reader.block(block, result)?;
        }
        let Reader { steps, storages, frame_start, .. } = reader;
        let mut body = Body { steps, blocks: order.len(), parameters, result, frame_end: 0 };
        slots::assign(&mut body, &storages, &self.module.forms, frame_start);
        let index = self.module.bodies.len() as u32;
        self.module.bodies.push(body);
        self.bodies.insert(function.raw, Some(index));
        Ok(index)
    }
}

pub struct Reader<'a, 'ctx> {
    pub b: &'a Builder<'ctx>,
    shared: &'a mut Shared,
    pub numbers: FxHashMap<Label, u32>,
    /// For an `alloca`, the place that it points to.
    pub places: FxHashMap<LLVMValueRef, Place>,
    /// Where the edges leave each phi's value.
    pub arrivals: FxHashMap<LLVMValueRef, Place>,
    pub storages: Vec<Storage>,
    /// What this block has computed, and what it has last seen in each variable.
    computed: FxHashMap<(Action, SmallVec<[Place; 3]>), Place>,
    pub contents: FxHashMap<Place, Place>,
    steps: Vec<Step>,
    frame_start: u32,
}

impl Reader<'_, '_> {
    pub fn storage(&mut self, bytes: u32, kind: Kind) -> Place {
        self.storages.push(Storage { bytes, kind });
        Place::Stored { storage: self.storages.len() as u32 - 1, offset: 0 }
    }

    pub fn define(&mut self, value: Value, kind: Kind) -> Place {
        let place = self.storage(stored::size_of(value), kind);
        self.places.insert(value.raw, place);
        place
    }

    pub fn step(&mut self, action: Action, result: Option<Place>, operands: &[Place]) {
        self.steps.push(Step { action, result, operands: SmallVec::from_slice(operands) });
    }

    pub fn copy(&mut self, to: Place, from: Value) -> Outcome {
        if !constants::is_undefined(from) {
            let place = self.place(from)?;
            self.copy_bytes(to, place, stored::size_of(from));
        }
        Ok(())
    }

    pub fn copy_bytes(&mut self, to: Place, from: Place, bytes: u32) {
        self.step(Action::Copy { bytes }, Some(to), &[from]);
    }

    /// Where an operand is, after any steps that it takes to put it there.
    pub fn place(&mut self, operand: Value) -> Outcome<Place> {
        if llvm!(LLVMIsConstant(operand.raw)) != 0 {
            return self.constant(operand);
        }
        let place = self.places[&operand.raw];
        if llvm!(LLVMIsAAllocaInst(operand.raw)).is_null() {
            return Ok(place);
        }
        let address = self.storage(8, Kind::Value);
        self.step(Action::Address, Some(address), &[place]);
        Ok(address)
    }

    fn constant(&mut self, constant: Value) -> Outcome<Place> {
        if let Some(&place) = self.shared.constants.get(&constant.raw) {
            return Ok(place);
        }
        let (pool, bytes) = (&mut self.shared.module.constants, stored::size_of(constant));
        let start = pool.len().next_multiple_of(slots::alignment(bytes) as usize);
        pool.resize(start, 0);
        if constants::append(self.b, constant, pool).is_some() {
            self.shared.constants.insert(constant.raw, Place::Constant(start as u32));
            return Ok(Place::Constant(start as u32));
        }
        self.routine(
            constant,
            Form::key(self.b, constant, &[])?,
            || Form::pure(constant, false),
            &[],
        );
        Ok(self.places[&constant.raw])
    }

    pub fn kind(&self, place: Place) -> Option<Kind> {
        Some(self.storages[place.storage()?].kind)
    }

    /// Defines `value` by a step without effects, unless this block has had the same one.
    pub fn once(&mut self, value: Value, action: Action, operands: &[Place]) {
        let key = (action, SmallVec::from_slice(operands));
        if let Some(&known) = self.computed.get(&key) {
            self.places.insert(value.raw, known);
            return;
        }
        let result = self.define(value, Kind::Value);
        self.computed.insert(key, result);
        self.step(action, Some(result), operands);
    }

    pub fn routine(
        &mut self,
        value: Value,
        key: forms::Key,
        form: impl FnOnce() -> Form,
        operands: &[Place],
    ) {
        let entry = self.shared.module.forms.entry(key);
        let action = Action::Routine(entry.index() as u32);
        let has_effects = entry.or_insert_with(form).has_effects;
        if has_effects || value.ty == Type::VOID || self.b.opcode(value) == Some(Opcode::LLVMLoad) {
            let result = (value.ty != Type::VOID).then(|| self.define(value, Kind::Value));
            self.step(action, result, operands);
        } else {
            self.once(value, action, operands);
        }
    }

    fn block(&mut self, block: Label, result: Place) -> Outcome {
        let b = self.b;
        self.step(Action::Label(self.numbers[&block]), None, &[]);
        // Clearing a table takes as long as it has ever been.
        (self.computed, self.contents) = Default::default();
        for it in b.instructions_in(block) {
            match llvm!(LLVMGetInstructionOpcode(it.raw)) {
                Opcode::LLVMAlloca => self.alloca(it)?,
                Opcode::LLVMPHI => self.phi(it, block),
                Opcode::LLVMBr | Opcode::LLVMSwitch => self.branch(it, block)?,
                Opcode::LLVMRet => {
                    b.operands(it).into_iter().try_for_each(|value| self.copy(result, value))?;
                    self.step(Action::Return, None, &[]);
                }
                Opcode::LLVMUnreachable => self.step(Action::Unreachable, None, &[]),
                opcode => self.instruction(it, opcode)?,
            }
        }
        Ok(())
    }

    fn instruction(&mut self, it: Value, opcode: Opcode) -> Outcome {
        let b = self.b;
        if let Some(callee) = b.callee(it).filter(|it| llvm!(LLVMIsDeclaration(it.raw)) == 0) {
            return self.call(it, callee);
        }
        if self.direct(it, opcode)? || self.without_routine(it, opcode)? {
            return Ok(());
        }
        let operands = forms::operands(b, it);
        let passed = operands.iter().filter(|(_, is_built_in)| !is_built_in);
        let places: Outcome<SmallVec<[Place; 4]>> = passed.map(|it| self.place(it.0)).collect();
        self.routine(it, Form::key(b, it, &operands)?, || Form::of(b, it), &places?);
        Ok(())
    }

    fn call(&mut self, call: Value, callee: Function) -> Outcome {
        let index = self.shared.body(self.b, callee)?;
        let Body { ref parameters, result, frame_end, .. } =
            self.shared.module.bodies[index as usize];
        self.frame_start = self.frame_start.max(frame_end);
        for (parameter, argument) in parameters.clone().into_iter().zip(self.b.operands(call)) {
            self.copy(parameter, argument)?;
        }
        self.step(Action::Call(index), None, &[]);
        if call.ty != Type::VOID {
            let place = self.define(call, Kind::Value);
            self.copy_bytes(place, result, stored::size_of(call));
        }
        Ok(())
    }

    /// One that is only ever loaded and stored whole is a variable, and is laid out like a value.
    fn alloca(&mut self, alloca: Value) -> Outcome {
        let (b, raw) = (self.b, llvm!(LLVMGetAllocatedType(alloca.raw)));
        let (ty, count) = (type_of(raw), value(llvm!(LLVMGetOperand(alloca.raw, 0))));
        if ty.bits() == 0 || b.constant(count) != Some(1) {
            return Err(lacks(b.describe(alloca)));
        }
        let is_whole = |user: Value| match b.opcode(user) {
            Some(Opcode::LLVMLoad) => user.ty == ty,
            Some(Opcode::LLVMStore) => {
                let stored = value(llvm!(LLVMGetOperand(user.raw, 0)));
                stored.ty == ty && stored != alloca
            }
            _ => false,
        };
        let is_variable = b.users(alloca).into_iter().all(is_whole);
        let kind = if is_variable { Kind::Variable } else { Kind::Memory };
        let place = self.storage(stored::bytes(ty), kind);
        self.places.insert(alloca.raw, place);
        Ok(())
    }
}
