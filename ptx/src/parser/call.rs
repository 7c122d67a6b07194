//! Calls and returns. Arguments travel in registers, as [`Function`] describes.

use super::operands::{Fit, Named};
use super::scopes::Binding;
use super::{Dispatcher, Parser};
use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::ir::*;
use crate::module::link::{FunctionId, Place};
use crate::syntax::{Declaration, Header, Lexer, Storage};

/// The widths of the registers in which a parameter travels.
fn pieces(param: &Declaration) -> Vec<Width> {
    if param.attributes.storage == Storage::Register {
        return vec![param.attributes.ty.width; param.attributes.lanes.into()];
    }
    // It stays in the caller's local memory, and only its address travels.
    if param.is_open_array() {
        return vec![Width::B32];
    }
    let size = param.size() as usize;
    let mut widths = vec![Width::B64; size / 8];
    widths.extend(
        [Width::B32, Width::B16, Width::B8].iter().filter(|w| size & w.bytes() as usize != 0),
    );
    widths
}

/// The widths of a function's results and of its arguments.
fn signature(header: &Header) -> Signature {
    Signature {
        dst: header.results.iter().flat_map(pieces).collect(),
        src: header.params.iter().flat_map(pieces).collect(),
    }
}

fn undefined(name: &str) -> Error {
    if ["cuda", "cnp", "__cuda"].iter().any(|prefix| name.starts_with(prefix)) {
        unsupported!("`{name}` of CUDA's device runtime is not supported")
    } else if matches!(name, "vfprintf" | "__profile") {
        unsupported!("the device function `{name}` is not supported")
    } else {
        Error::undefined(name)
    }
}

enum Callee {
    Direct(FunctionId),
    Indirect(Operand),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    ToRegisters,
    ToMemory,
}

impl<'a> Parser<'a, '_> {
    /// Copies between a `.param` variable and the registers in which it travels.
    fn transfer(&mut self, direction: Transfer, local: u32, registers: &[Reg]) -> Result<()> {
        let base = self.code.compute(MemoryOp::LocalAddress(local), &[])?;
        let mut offset = 0;
        for &reg in registers {
            let width = self.code.function.registers[reg.index()];
            let access = Access::weak(Space::Local, offset, width, 1);
            match direction {
                Transfer::ToRegisters => self.code.emit(MemoryOp::Load(access), &[reg], &[base])?,
                Transfer::ToMemory => {
                    self.code.emit(MemoryOp::Store(access), &[], &[base, reg.into()])?
                }
            }
            offset += i64::from(width.bytes());
        }
        Ok(())
    }

    fn carriers(&mut self, param: &Declaration) -> Vec<Reg> {
        pieces(param).into_iter().map(|width| self.code.register(width)).collect()
    }

    /// Declares a device function's parameter or result. Returns its registers, and its local
    /// variable if it is a `.param`.
    fn formal(&mut self, param: &Declaration<'a>) -> Result<(Vec<Reg>, Option<u32>)> {
        if param.is_open_array() {
            let address = self.code.register(Width::B32);
            let place = Place::Computed { space: Space::Local, address, is_call_param: true };
            let binding = Binding::Place(place, param.attributes.element_bytes());
            return self.scopes.declare(param.name, binding).map(|()| (vec![address], None));
        }
        Ok(match self.declare(param)? {
            Binding::Register { first, lanes, .. } => {
                ((first.0..).take(lanes.into()).map(Reg).collect(), None)
            }
            Binding::Place(Place::CallParam(local), _) => (self.carriers(param), Some(local)),
            _ => unreachable!("a header has only registers and `.param` variables"),
        })
    }

    pub(super) fn receive_arguments(&mut self, header: &Header<'a>) -> Result<()> {
        for param in &header.params {
            let (registers, local) = self.formal(param)?;
            if let Some(local) = local {
                self.transfer(Transfer::ToMemory, local, &registers)?;
            }
            self.code.function.params.extend(registers);
        }
        for result in &header.results {
            let (registers, local) = self.formal(result)?;
            self.code.function.results.extend(&registers);
            self.returned.extend(local.map(|local| (local, registers)));
        }
        Ok(())
    }

    pub(super) fn ret(&mut self) -> Result<()> {
        for (local, registers) in self.returned.clone() {
            self.transfer(Transfer::ToRegisters, local, &registers)?;
        }
        self.stop(Terminator::Return)
    }

    /// `call (results), callee, (arguments), prototype`. The lists can only be read once the
    /// callee's header is known, so they are skipped at first.
    pub(super) fn call(&mut self) -> Result<()> {
        self.modifiers.flag("uni");
        let has_results = self.lexer.peek() == b'(';
        let results = self.skip_list()?;
        if has_results {
            self.lexer.expect(b',')?;
        }
        let callee = self.callee()?;
        let mut arguments = None;
        let mut more = self.lexer.eat(b',');
        if more && self.lexer.peek() == b'(' {
            arguments = self.skip_list()?;
            more = self.lexer.eat(b',');
        }
        let header = match callee {
            Callee::Direct(id) if !more => self.linker.header(id)?,
            Callee::Direct(_) => return Err(invalid!("a direct call takes no prototype")),
            Callee::Indirect(_) if more => self.prototype()?,
            Callee::Indirect(_) => return Err(invalid!("an indirect call needs a prototype")),
        };
        let end = self.lexer;

        let (mut dst, mut src, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        self.actuals(arguments, &header.params, "arguments", |parser, param, local| {
            if param.is_open_array() {
                let address = local.map(|it| parser.code.compute(MemoryOp::LocalAddress(it), &[]));
                src.push(address.unwrap_or(Ok(Operand::Imm(0)))?);
                return Ok(());
            }
            if let Some(local) = local {
                let registers = parser.carriers(param);
                src.extend(registers.iter().map(|&reg| Operand::Reg(reg)));
                return parser.transfer(Transfer::ToRegisters, local, &registers);
            }
            src.extend(parser.vector_value(
                param.attributes.ty,
                param.attributes.lanes,
                Fit::Exact,
            )?);
            Ok(())
        })?;
        self.actuals(results, &header.results, "results", |parser, result, local| {
            if let Some(local) = local {
                let registers = parser.carriers(result);
                dst.extend(&registers);
                stored.push((local, registers));
            } else {
                dst.extend(parser.vector_register(
                    result.attributes.ty,
                    result.attributes.lanes,
                    Fit::Exact,
                )?);
            }
            Ok(())
        })?;
        self.lexer = end;

        match callee {
            Callee::Direct(id) => self.call_directly(id, &signature(&header), &dst, &src)?,
            Callee::Indirect(pointer) => {
                self.call_indirectly(pointer, &signature(&header), &dst, &src)?
            }
        }
        stored
            .iter()
            .try_for_each(|(local, registers)| self.transfer(Transfer::ToMemory, *local, registers))
    }

    /// Skips a `( )` list if one is next, and returns a lexer at its first item.
    fn skip_list(&mut self) -> Result<Option<Lexer<'a>>> {
        if !self.lexer.eat(b'(') {
            return Ok(None);
        }
        let (first, mut depth) = (self.lexer, 1);
        while depth > 0 {
            match self.lexer.peek() {
                b'(' => depth += 1,
                b')' => depth -= 1,
                b';' | 0 => return Err(self.lexer.expected("`)`")),
                _ => {}
            }
            self.lexer.skip_token();
        }
        Ok((first.peek() != b')').then_some(first))
    }

    fn callee(&mut self) -> Result<Callee> {
        let name = self.lexer.name()?;
        match self.named(name)? {
            Named::Address(Place::Function(id), 0) => Ok(Callee::Direct(id)),
            Named::Register(reg, ty) if ty.format().is_none() && ty.width.bits() >= 32 => {
                Ok(Callee::Indirect(self.code.resize(reg.into(), ty.width, Width::B64)?))
            }
            Named::Unknown => Err(super::operands::undeclared(name)),
            _ => Err(invalid!("`{name}` is not a function or a pointer to one")),
        }
    }

    /// The header that the last operand of an indirect call gives or implies.
    fn prototype(&mut self) -> Result<Header<'a>> {
        let name = self.lexer.name()?;
        let example = match self.scopes.find(name, &mut self.code) {
            Some(Binding::Prototype(start)) => return Header::parse(&mut self.lexer.fork(start)),
            Some(Binding::CallTargets(start)) => {
                match self.linker.find(self.unit, self.lexer.fork(start).name()?)? {
                    Some((Place::Function(id), _)) => Some(id),
                    _ => None,
                }
            }
            _ => self.linker.first_in_table(self.unit, name),
        };
        let example = example
            .ok_or_else(|| invalid!("`{name}` is not a prototype or a list of functions"))?;
        self.linker.header(example)
    }

    /// Matches a list against `formals`. `each` gets the local variable of a `.param` operand,
    /// and reads any other operand itself.
    fn actuals(
        &mut self,
        list: Option<Lexer<'a>>,
        formals: &[Declaration],
        what: &str,
        mut each: impl FnMut(&mut Self, &Declaration, Option<u32>) -> Result<()>,
    ) -> Result<()> {
        let miscounted = || invalid!("wrong number of {what}: the function has {}", formals.len());
        let Some(list) = list else {
            return match formals {
                [] => Ok(()),
                [only] if only.is_open_array() => each(self, only, None),
                _ => Err(miscounted()),
            };
        };
        self.lexer = list;
        for (index, formal) in formals.iter().enumerate() {
            if formal.is_open_array() && self.lexer.peek() == b')' {
                each(self, formal, None)?;
                continue;
            }
            if index > 0 && !self.lexer.eat(b',') {
                return Err(miscounted());
            }
            let mut ahead = self.lexer;
            let local = match ahead
                .identifier()
                .and_then(|name| self.scopes.find(name, &mut self.code))
            {
                Some(Binding::Place(Place::CallParam(local), _)) => {
                    self.lexer = ahead;
                    let size = self.code.function.locals[local as usize].size;
                    let fits = (u64::from(size) == formal.size() || formal.is_open_array())
                        && formal.attributes.ty.width != Width::Pred;
                    ensure!(fits, "`{}` takes {} bytes, not {size}", formal.name, formal.size());
                    Some(local)
                }
                _ => {
                    let scalar = formal.dimensions.is_empty()
                        && (formal.attributes.lanes == 1
                            || formal.attributes.storage == Storage::Register);
                    ensure!(scalar, "`{}` needs a `.param` variable", formal.name);
                    None
                }
            };
            each(self, formal, local)?;
        }
        if self.lexer.peek() == b')' { Ok(()) } else { Err(miscounted()) }
    }

    fn call_directly(
        &mut self,
        id: FunctionId,
        signature: &Signature,
        dst: &[Reg],
        src: &[Operand],
    ) -> Result<()> {
        use Width::{B32, B64};
        if let Some(index) = self.linker.callee(id) {
            return self.code.emit(Op::Call(index), dst, src);
        }
        match (self.linker.name(id), &*signature.dst, &*signature.src) {
            ("vprintf", [B32], [B64, B64]) => self.code.emit(ControlOp::Printf, dst, src),
            // The last argument is the size of a character, always 1.
            ("__assertfail", [], [B64, B64, B32, B64, B64]) => {
                self.code.emit(ControlOp::AssertFail, &[], &src[..4])?;
                self.stop(Terminator::Exit)
            }
            (name @ ("__anywarp_bad_handle" | "__anywarp_outside_surface"), [], []) => {
                let is_outside = name == "__anywarp_outside_surface";
                self.code.emit(ControlOp::ImageFault { is_outside }, &[], &[])?;
                self.stop(Terminator::Trap)
            }
            (name @ ("vprintf" | "__assertfail"), ..) => {
                Err(invalid!("`{name}` is declared wrongly"))
            }
            (name, ..) => Err(undefined(name)),
        }
    }

    fn call_indirectly(
        &mut self,
        pointer: Operand,
        wanted: &Signature,
        dst: &[Reg],
        src: &[Operand],
    ) -> Result<()> {
        let statement = self.code.statement;
        let dispatcher = self.linker.dispatcher(wanted, |linker| {
            let mut targets = Vec::new();
            for id in linker.indirect_targets() {
                if signature(&linker.header(id)?) == *wanted {
                    targets.push(id);
                }
            }
            Ok(Dispatcher { signature: wanted.clone(), targets, statement })
        })?;
        self.code.emit(Op::Call(dispatcher), dst, &[src, &[pointer]].concat())
    }
}
