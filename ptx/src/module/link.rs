//! Gathers one kernel's program: the functions that it reaches, and where its variables lie.

use super::dialect::Dialect;
use super::index::{FunctionItem, Linkage, Shape};
use super::symbols::Symbol;
use super::{Global, LinkedKernel, Module, function_offset, references};
use crate::error::{Error, Result, ensure, unsupported};
use crate::ir::{Param, Program, Reg, Signature, Space};
use crate::parser;
use crate::syntax::{Header, Lexer, Opaque, Storage};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::hash::Hash;

/// What a name in memory stands for.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// The program's n-th module variable.
    Global(u32),
    /// An offset in shared or const memory, or among the kernel's parameters.
    Fixed(Space, u32),
    /// One of the function's local variables.
    Local(u32),
    /// A `.param` of a device function or of a call, which is kept in a local variable.
    CallParam(u32),
    /// An address in a register: an element chosen at run time, or a `.param` of no fixed size.
    Computed {
        space: Space,
        address: Reg,
        is_call_param: bool,
    },
    Function(FunctionId),
    /// A `.samplerref`, whose value stands for its address.
    Sampler(u64),
}

impl Place {
    pub fn is_call_param(self) -> bool {
        matches!(self, Self::CallParam(_) | Self::Computed { is_call_param: true, .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionId(usize);

impl FunctionId {
    /// How far its address lies past [`Global::Functions`].
    pub fn offset(self) -> u64 {
        function_offset(self.0)
    }
}

/// Tells shared variables apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SharedKey {
    Module(usize),
    /// What NVIDIA's driver sets aside for the toolkit's headers.
    Reserved,
    /// By the place of the declaration in a function.
    Function {
        unit: usize,
        offset: usize,
        member: u64,
    },
}

/// What the parser asks while it reads a body. Whatever it names joins the program.
pub struct Linker<'a> {
    module: &'a Module,
    /// Of the functions that have been read.
    pub size: parser::Size,
    functions: Numbering<Member>,
    dispatchers: Vec<parser::Dispatcher>,
    globals: Numbering<Global>,
    shared: FxHashMap<SharedKey, u32>,
    static_shared_bytes: u32,
    static_align: u32,
    dynamic_align: u32,
    /// What the dynamic shared offset is taken to be, and whether any code depends on that.
    assumed_offset: u32,
    assumption_used: bool,
}

/// One of a program's functions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Member {
    Item(usize),
    Dispatcher(usize),
}

/// Numbers things in the order of their first use.
struct Numbering<T> {
    order: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self { order: Vec::new(), numbers: FxHashMap::default() }
    }

    fn number(&mut self, id: T) -> u32 {
        *self.numbers.entry(id).or_insert_with(|| {
            self.order.push(id);
            self.order.len() as u32 - 1
        })
    }
}

/// Dynamic shared memory starts after the static variables, which are known only at the end. So
/// that its address can be an immediate, a kernel that has both kinds is parsed a second time.
pub fn link(module: &Module, kernel: usize) -> Result<LinkedKernel> {
    let item = &module.items.functions[kernel].item;
    module.symbols.find(item.unit, &item.name).transpose()?;
    let mut linker = Linker::new(module, 0);
    let linked = linker.program(kernel)?;
    match linked.program.dynamic_shared_offset {
        offset @ 1.. if linker.assumption_used => Linker::new(module, offset).program(kernel),
        _ => Ok(linked),
    }
}

/// See [`Module::leaf_function`].
pub fn leaf(module: &Module, id: usize) -> Result<crate::ir::Function> {
    let (mut linker, item) = (Linker::new(module, 0), &module.items.functions[id].item);
    let (header, lexer) = linker.open(FunctionId(id))?;
    let function = parser::parse(&mut linker, item.unit, lexer, &header, None)?;
    let is_leaf = linker.functions.order.is_empty() && linker.globals.order.is_empty();
    ensure!(is_leaf && linker.shared.is_empty(), "`{}` uses more of its module", item.name);
    Ok(crate::ir::Function { name: item.name.to_string(), ..function })
}

impl<'a> Linker<'a> {
    fn new(module: &'a Module, assumed_offset: u32) -> Self {
        Self {
            module,
            size: Default::default(),
            functions: Numbering::new(),
            dispatchers: Vec::new(),
            globals: Numbering::new(),
            shared: FxHashMap::default(),
            static_shared_bytes: 0,
            static_align: 1,
            dynamic_align: 16,
            assumed_offset,
            assumption_used: false,
        }
    }

    fn program(&mut self, kernel: usize) -> Result<LinkedKernel> {
        let (header, lexer) = self.open(FunctionId(kernel))?;
        let start = self.item(FunctionId(kernel)).item.start;
        let offsets = header.kernel_offsets().map_err(|error| lexer.place(error, start))?;
        self.functions.number(Member::Item(kernel));
        let mut functions = Vec::new();
        while let Some(&member) = self.functions.order.get(functions.len()) {
            let id = match member {
                Member::Item(id) => id,
                Member::Dispatcher(index) => {
                    let dispatcher = self.dispatchers[index].clone();
                    functions.push(dispatcher.build(self).map_err(|it| lexer.place(it, start))?);
                    continue;
                }
            };
            let (header, lexer) = self.open(FunctionId(id))?;
            let item = &self.item(FunctionId(id)).item;
            let offsets = functions.is_empty().then_some(&*offsets);
            let mut function = parser::parse(self, item.unit, lexer, &header, offsets)
                .map_err(|error| lexer.place(error, item.start))?;
            function.name = item.name.to_string();
            functions.push(function);
        }
        let sizes = header.params.iter().map(|param| param.size() as u32);
        let program = Program {
            functions,
            params: offsets
                .iter()
                .zip(sizes)
                .map(|(&offset, size)| Param { offset, size })
                .collect(),
            global_count: self.globals.order.len() as u32,
            static_shared_bytes: self.static_shared_bytes,
            dynamic_shared_offset: self.static_shared_bytes.next_multiple_of(self.dynamic_align),
            shared_align: self.static_align.max(self.dynamic_align),
            param_align: header.params.iter().map(|it| it.attributes.align).fold(1, u32::max),
            max_threads: header.max_threads,
            required_block: header.required_block,
        };
        Ok(LinkedKernel { program, globals: std::mem::take(&mut self.globals.order) })
    }

    fn item(&self, id: FunctionId) -> &'a FunctionItem {
        &self.module.items.functions[id.0]
    }

    /// A function's header, and a lexer that stands after it.
    fn open(&self, id: FunctionId) -> Result<(Header<'a>, Lexer<'a>)> {
        let function = self.item(id);
        if let Some(fault) = &function.fault {
            return Err(fault.clone());
        }
        let mut lexer = self.module.lexer(function);
        let mut header = Header::parse(&mut lexer);
        if function.is_kernel && self.dialect(function.item.unit).has_params_in_body() {
            header = header.and_then(|header| header.with_params_of_body(lexer));
        }
        Ok((header.map_err(|error| lexer.place(error, function.item.start))?, lexer))
    }

    pub fn dialect(&self, unit: usize) -> Dialect {
        self.module.items.dialects[unit]
    }

    pub fn header(&self, id: FunctionId) -> Result<Header<'a>> {
        let function = self.item(id);
        ensure!(!function.is_kernel, "the kernel {} cannot be called", function.item.name);
        Ok(self.open(id)?.0)
    }

    /// The function's index in the program, or `None` if no unit defines it.
    pub fn callee(&mut self, id: FunctionId) -> Option<u32> {
        self.item(id).end.map(|_| self.functions.number(Member::Item(id.0)))
    }

    /// The index in the program of the dispatcher for a signature, which `make` gives the first time.
    pub fn dispatcher(
        &mut self,
        signature: &Signature,
        make: impl FnOnce(&Self) -> Result<parser::Dispatcher>,
    ) -> Result<u32> {
        let known = self.dispatchers.iter().position(|it| it.signature == *signature);
        if known.is_none() {
            self.dispatchers.push(make(self)?);
        }
        Ok(self.functions.number(Member::Dispatcher(known.unwrap_or(self.dispatchers.len() - 1))))
    }

    pub fn name(&self, id: FunctionId) -> &'a str {
        &self.item(id).item.name
    }

    /// What a module-level name means in `unit`, with the size of its elements.
    pub fn find(&mut self, unit: usize, name: &str) -> Result<Option<(Place, u32)>> {
        let module = self.module;
        let id = match module.symbols.find(unit, name).transpose()? {
            None => return Ok(None),
            Some(Symbol::Function(id)) => return Ok(Some((Place::Function(FunctionId(id)), 0))),
            Some(Symbol::Variable(id)) => id,
        };
        let item = &module.items.variables[id];
        let shape = item.shape.as_ref().map_err(Clone::clone)?;
        let align = shape.attributes.align;
        let place = if let Some(kind) = shape.attributes.opaque {
            self.reference(id, kind, shape)?
        } else if shape.attributes.storage != Storage::Memory(Space::Shared) {
            let slot = module.variables.slots[id].clone()?;
            match &module.variables.list[slot] {
                variable if variable.space == Space::Const => {
                    Place::Fixed(Space::Const, variable.const_offset)
                }
                _ => Place::Global(self.global(Global::Variable(slot))),
            }
        } else if item.item.linkage == Linkage::Extern {
            Place::Fixed(Space::Shared, self.dynamic_shared(align))
        } else {
            Place::Fixed(
                Space::Shared,
                self.static_shared(SharedKey::Module(id), shape.size, align)?,
            )
        };
        Ok(Some((place, shape.attributes.element_bytes())))
    }

    fn reference(&mut self, id: usize, kind: Opaque, shape: &Shape) -> Result<Place> {
        let (module, item) = (self.module, &self.module.items.variables[id].item);
        ensure!(shape.dimensions.is_empty(), "`{}` cannot be an array", item.name);
        if kind == Opaque::Sampler && item.linkage != Linkage::Extern {
            return references::sampler(shape, &module.units[item.unit]).map(Place::Sampler);
        }
        if shape.initializer.is_some() {
            return Err(unsupported!(
                "only a sampler can have an initialiser, not `{}`",
                item.name
            ));
        }
        let index = module.references.items.binary_search(&id);
        let index = index.map_err(|_| Error::undefined(&item.name))?;
        Ok(Place::Global(self.global(Global::Reference(index))))
    }

    /// The index in the program of a [`super::Library`]'s function.
    pub fn built_in(&mut self, name: &str) -> Result<u32> {
        match self.module.symbols.exported(name).transpose()? {
            Some(Symbol::Function(id)) => self.callee(FunctionId(id)),
            _ => None,
        }
        .ok_or_else(|| unsupported!("it needs `{name}`, which no library here defines"))
    }

    /// The number under which the program names `global`.
    pub fn global(&mut self, global: Global) -> u32 {
        self.globals.number(global)
    }

    /// The offset of a shared variable, which takes room from its first use on.
    pub fn static_shared(&mut self, key: SharedKey, size: u64, align: u32) -> Result<u32> {
        if let Some(&address) = self.shared.get(&key) {
            return Ok(address);
        }
        let address = u64::from(self.static_shared_bytes).next_multiple_of(align.into());
        ensure!(address + size <= i32::MAX as u64, "the shared variables are too large");
        self.static_shared_bytes = (address + size) as u32;
        self.static_align = self.static_align.max(align);
        self.shared.insert(key, address as u32);
        Ok(address as u32)
    }

    /// The offset of the launch's dynamic shared memory.
    pub fn dynamic_shared(&mut self, align: u32) -> u32 {
        self.dynamic_align = self.dynamic_align.max(align);
        self.assumption_used = true;
        self.assumed_offset
    }

    /// The first function of a call table, which stands for the signature of them all.
    pub fn first_in_table(&self, unit: usize, name: &str) -> Option<FunctionId> {
        let module = self.module;
        let Symbol::Variable(table) = module.symbols.find(unit, name)?.ok()? else { return None };
        let table = &module.items.variables[table];
        let start = table.shape.as_ref().ok()?.initializer?;
        let mut lexer = Lexer::resume(&module.units[table.item.unit], start);
        lexer.eat(b'{');
        match module.symbols.find(table.item.unit, lexer.identifier()?)?.ok()? {
            Symbol::Function(id) => Some(FunctionId(id)),
            Symbol::Variable(_) => None,
        }
    }

    /// The defined device functions whose address is taken anywhere in the module.
    pub fn indirect_targets(&self) -> Vec<FunctionId> {
        let taken = self.module.address_taken.get_or_init(|| address_taken(self.module));
        let callable = |&id: &FunctionId| !self.item(id).is_kernel && self.item(id).end.is_some();
        taken.iter().map(|&id| FunctionId(id)).filter(callable).collect()
    }
}

/// Reads tokens rather than statements, so that a body which does not parse hides nothing.
pub(super) fn address_taken(module: &Module) -> BTreeSet<usize> {
    let mut taken = module.variables.functions.clone();
    for function in &module.items.functions {
        let mut lexer = module.lexer(function);
        let Some(end) = function.end else { continue };
        lexer.skip_to(b'{', b'{');
        while lexer.mark().offset < end {
            match lexer.identifier() {
                Some("call") => lexer.skip_to(b';', b';'),
                Some(name) => {
                    if let Some(Ok(Symbol::Function(id))) =
                        module.symbols.find(function.item.unit, name)
                    {
                        taken.insert(id);
                    }
                }
                None if lexer.dotted().is_some() => {}
                None => lexer.skip_token(),
            }
        }
    }
    taken
}
