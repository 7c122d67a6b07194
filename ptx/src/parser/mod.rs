//! A function's body to IR, in one pass. Each instruction family has its file.

mod async_copy;
mod atomic;
mod block_scale;
mod builder;
mod bulk_copy;
mod byte_tiles;
mod call;
pub mod catalogue;
mod cluster;
mod compare;
mod control;
mod convert;
mod dispatch;
mod float;
mod image;
mod integer;
mod legacy;
mod matrix;
mod mbarrier;
mod memory;
mod modifiers;
mod multimem;
mod narrow;
mod opcodes;
mod operands;
mod product;
mod scalar_video;
mod scopes;
mod small_floats;
mod small_pairs;
mod sparse;
mod special;
mod stack;
mod surface;
mod tensor_copy;
mod tensor_map;
mod texture;
mod video;
mod warp;
mod wide;
mod wide_atomic;
mod wmma;

use crate::error::{Result, ensure, invalid};
use crate::ir::{Function, LocalVariable, Reg, Space};
use crate::module::dialect::Dialect;
use crate::module::link::{Linker, Place, SharedKey};
use crate::module::scoped;
use crate::syntax::{Attributes, Declaration, Header, Lexer, Mark, Storage, Type};
use builder::Builder;
pub use builder::Size;
pub use dispatch::Dispatcher;
use modifiers::Modifiers;
use operands::Widening;
use scopes::{Binding, Scopes};

struct Parser<'a, 'l> {
    lexer: Lexer<'a>,
    linker: &'l mut Linker<'a>,
    unit: usize,
    dialect: Dialect,
    is_kernel: bool,
    code: Builder,
    scopes: Scopes<'a>,
    /// The `.param` results with the registers that `ret` copies them to.
    returned: Vec<(u32, Vec<Reg>)>,
    /// The carry flag, `CC.CF`.
    carry: Option<Reg>,
    /// Whether the address of one of the function's own `.param` variables has been taken.
    param_address_taken: bool,
    // The rest belongs to the instruction being read.
    modifiers: Modifiers<'a>,
    operands_read: u32,
    widenings: Vec<Widening>,
}

/// Parses the body at which `lexer` stands. A kernel comes with the offsets of its parameters.
pub fn parse<'a>(
    linker: &mut Linker<'a>,
    unit: usize,
    lexer: Lexer<'a>,
    header: &Header<'a>,
    kernel_offsets: Option<&[u32]>,
) -> Result<Function> {
    let mut parser = Parser {
        lexer,
        code: Builder::new(lexer.mark(), linker.size),
        dialect: linker.dialect(unit),
        linker,
        unit,
        is_kernel: kernel_offsets.is_some(),
        scopes: Scopes::new(),
        returned: Vec::new(),
        carry: None,
        param_address_taken: false,
        modifiers: Modifiers::default(),
        operands_read: 0,
        widenings: Vec::new(),
    };
    parser.code.demotes_doubles = parser.dialect.demotes_doubles;
    match kernel_offsets {
        Some(offsets) => {
            for (param, &offset) in header.params.iter().zip(offsets) {
                let place = Place::Fixed(Space::Param, offset);
                let binding = Binding::Place(place, param.attributes.element_bytes());
                parser.scopes.declare(param.name, binding)?;
            }
        }
        None => parser.receive_arguments(header)?,
    }
    parser.body()
}

impl<'a> Parser<'a, '_> {
    fn body(mut self) -> Result<Function> {
        self.lexer.expect(b'{')?;
        self.scopes.open()?;
        while self.scopes.in_body() {
            let start = self.lexer.mark();
            self.code.statement = start;
            self.statement()
                .and_then(|()| self.code.size())
                .map_err(|error| self.lexer.place(error, start))?;
        }
        self.ret()?;
        self.linker.size = self.code.size()?;
        for jump in &self.scopes.jumps {
            let target = self.scopes.target(jump);
            self.code
                .connect(jump.edge, target.map_err(|error| self.lexer.place(error, jump.start))?);
        }
        Ok(self.code.finish())
    }

    fn statement(&mut self) -> Result<()> {
        if let Some(name) = self.lexer.identifier() {
            return if self.lexer.eat(b':') { self.labelled(name) } else { self.instruction(name) };
        }
        if self.lexer.eat(b'@') {
            self.guarded()
        } else if self.lexer.eat(b'{') {
            self.scopes.open()
        } else if self.lexer.eat(b'}') {
            self.scopes.close();
            Ok(())
        } else {
            let word = self.lexer.dotted().ok_or_else(|| self.lexer.expected("a statement"))?;
            self.directive(word)
        }
    }

    fn labelled(&mut self, name: &'a str) -> Result<()> {
        let binding = if self.lexer.eat_dotted("callprototype") {
            let start = self.lexer.mark();
            Header::parse(&mut self.lexer)?;
            Binding::Prototype(start)
        } else if self.lexer.eat_dotted("calltargets") {
            Binding::CallTargets(self.name_list())
        } else if self.lexer.eat_dotted("branchtargets") {
            Binding::BranchTargets(self.name_list())
        } else {
            return self.scopes.define_label(name, self.code.label_here());
        };
        self.lexer.expect(b';')?;
        self.scopes.declare(name, binding)
    }

    /// Skips a list of names, which is read where it is used.
    fn name_list(&mut self) -> Mark {
        let start = self.lexer.mark();
        self.lexer.skip_to(b';', b';');
        start
    }

    fn guarded(&mut self) -> Result<()> {
        let negated = self.lexer.eat(b'!');
        let name = self.lexer.name()?;
        let condition = self.typed_register(name, Type::PRED)?.into();
        let opcode = self.lexer.name()?;
        if opcode == "bra" {
            return self.instruction_with(opcode, |parser| parser.bra(Some((condition, negated))));
        }
        if opcode == "cp" && self.copies_tensor() {
            let wants = if negated { self.code.not(condition)? } else { condition };
            return self.instruction_with(opcode, |parser| parser.tensor_copy(wants));
        }
        let skip = self.code.branch(condition, negated);
        self.instruction(opcode)?;
        self.code.land(skip);
        Ok(())
    }

    fn instruction(&mut self, opcode: &'a str) -> Result<()> {
        self.instruction_with(opcode, |parser| parser.dispatch(opcode))
    }

    fn instruction_with(
        &mut self,
        opcode: &str,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.modifiers.read(&mut self.lexer);
        if self.dialect.version < 32 || self.dialect.flushes() {
            self.imply_modifiers(opcode);
        }
        self.operands_read = 0;
        read(self)
            .and_then(|()| self.modifiers.finish(opcode))
            .map_err(|error| self.modifiers.explain(opcode, error))?;
        ensure!(self.lexer.peek() != b',', "too many operands");
        self.lexer.expect(b';')?;
        self.widen_results()
    }

    fn directive(&mut self, word: &str) -> Result<()> {
        match word {
            "loc" => self.skip_location(),
            "file" => self.lexer.skip_file(),
            "pragma" => self.lexer.skip_pragma(),
            "extern" if self.lexer.eat_dotted("shared") => {
                self.declarations(Storage::Memory(Space::Shared), true)
            }
            "global" | "const" => self.module_variables(word),
            // The module knows it already.
            "extern" | "func" if word == "func" || self.lexer.eat_dotted("func") => {
                Header::parse(&mut self.lexer)?;
                self.lexer.expect(b';')
            }
            "param" if self.is_kernel && self.dialect.has_params_in_body() => {
                let attributes = Attributes::parse(&mut self.lexer, Storage::Memory(Space::Param))?;
                for param in self.lexer.list(|it| Declaration::parse(it, attributes))? {
                    let is_known = self.scopes.find(param.name, &mut self.code).is_some();
                    ensure!(is_known, "the parameters must come before the instructions");
                }
                self.lexer.expect(b';')
            }
            _ => {
                let storage = Storage::named(word);
                self.declarations(
                    storage.ok_or_else(|| invalid!("unknown directive `.{word}`"))?,
                    false,
                )
            }
        }
    }

    /// `.loc file line column [, function_name label [+ n], inlined_at file line column]`.
    fn skip_location(&mut self) -> Result<()> {
        let triple = |lexer: &mut Lexer| (0..3).try_for_each(|_| lexer.integer().map(drop));
        triple(&mut self.lexer)?;
        while self.lexer.eat(b',') {
            match self.lexer.name()? {
                "function_name" => {
                    self.lexer.dotted().map_or_else(|| self.lexer.name(), Ok)?;
                    self.lexer.displacement()?;
                }
                "inlined_at" => triple(&mut self.lexer)?,
                other => return Err(invalid!("`.loc` has no attribute `{other}`")),
            }
        }
        Ok(())
    }

    fn declarations(&mut self, storage: Storage, external: bool) -> Result<()> {
        let attributes = Attributes::parse(&mut self.lexer, storage)?;
        loop {
            let declaration = Declaration::parse(&mut self.lexer, attributes)?;
            if external {
                let place =
                    Place::Fixed(Space::Shared, self.linker.dynamic_shared(attributes.align));
                self.scopes
                    .declare(declaration.name, Binding::Place(place, attributes.element_bytes()))?;
            } else if let Some(count) = declaration.range {
                let eager = if storage == Storage::Register { 0 } else { count };
                let members = (0..eager).map(|member| self.bind(&declaration, member));
                let members = members.collect::<Result<_>>()?;
                self.scopes.declare_range(declaration.name, count, attributes, members)?;
                self.code.size()?;
            } else {
                self.declare(&declaration)?;
                self.code.size()?;
            }
            if !self.lexer.eat(b',') {
                return self.lexer.expect(b';');
            }
        }
    }

    /// The module has allocated them already, under names that tell their scopes apart.
    fn module_variables(&mut self, space: &str) -> Result<()> {
        let statement = self.code.statement;
        let storage = Storage::named(space).expect("it is `global` or `const`");
        let attributes = Attributes::parse(&mut self.lexer, storage)?;
        loop {
            let declaration = Declaration::parse(&mut self.lexer, attributes)?;
            let mut members = Vec::new();
            for name in declaration.names() {
                let found = self.linker.find(self.unit, &scoped::name(&name, statement))?;
                let (place, element) = found.ok_or_else(|| operands::undeclared(&name))?;
                members.push(Binding::Place(place, element));
            }
            match declaration.range {
                Some(count) => {
                    self.scopes.declare_range(declaration.name, count, attributes, members)?
                }
                None => self.scopes.declare(declaration.name, members[0])?,
            }
            if self.lexer.eat(b'=') {
                self.lexer.skip_initializer()?;
            }
            if !self.lexer.eat(b',') {
                return self.lexer.expect(b';');
            }
        }
    }

    fn declare(&mut self, declaration: &Declaration<'a>) -> Result<Binding> {
        let binding = self.bind(declaration, 0)?;
        self.scopes.declare(declaration.name, binding).map(|()| binding)
    }

    /// Makes room for a variable, or for one member of a range.
    fn bind(&mut self, declaration: &Declaration<'a>, member: u64) -> Result<Binding> {
        ensure!(!declaration.is_open_array(), "`{}` has no size", declaration.name);
        let Attributes { storage, align, .. } = declaration.attributes;
        let (size, element) = (declaration.small_size()?, declaration.attributes.element_bytes());
        Ok(match storage {
            Storage::Register => Binding::registers(&mut self.code, declaration.attributes),
            Storage::Memory(Space::Shared) => {
                let (unit, offset) = (self.unit, self.lexer.mark().offset);
                let key = SharedKey::Function { unit, offset, member };
                Binding::Shared { key, size, align, element }
            }
            // It is copied eight bytes at a time.
            Storage::Memory(Space::Param) => {
                let local = self.code.local(LocalVariable { size, align: align.max(8) });
                Binding::Place(Place::CallParam(local), element)
            }
            Storage::Memory(_) => Binding::Place(
                Place::Local(self.code.local(LocalVariable { size, align })),
                element,
            ),
        })
    }
}
