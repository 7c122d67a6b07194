//! A module: PTX units that are indexed when loaded, and parsed a kernel at a time.

pub(crate) mod dialect;
mod externals;
mod index;
mod initializer;
pub(crate) mod link;
mod references;
pub(crate) mod scoped;
mod source;
mod symbols;
mod variables;

use crate::error::{Error, ErrorKind, Result, ensure};
use crate::ir::{PRIVATE_ORIGIN, Program, Space};
use crate::limits;
use crate::syntax::Lexer;
use index::{FunctionItem, Items};
pub use references::Reference;
use references::References;
use std::collections::BTreeSet;
use std::sync::OnceLock;
use symbols::Symbols;
use variables::Variables;

pub struct Module {
    units: Vec<String>,
    own_units: usize,
    items: Items,
    symbols: Symbols,
    variables: Variables,
    references: References,
    /// Found when the first indirect call is linked, because that reads every body.
    address_taken: OnceLock<BTreeSet<usize>>,
}

/// A `.global` or `.const` variable, which the runtime allocates and fills.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    pub size: u64,
    pub align: u32,
    pub managed: bool,
    /// Where a `.const` variable lies in the module's one block of them.
    pub const_offset: u32,
    /// The first bytes; the rest are zero.
    pub initial: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

/// The address of `target` plus `addend`, to be written at `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    /// A variable, or the module's functions.
    pub target: Global,
    pub addend: i64,
    /// Matters for a `.const` variable, whose address is otherwise in its own space.
    pub generic: bool,
    /// Only this byte of the address is written, rather than all eight.
    pub byte: Option<u8>,
}

/// PTX that joins any module which declares one of its functions.
pub struct Library {
    pub text: &'static str,
    /// A name that ends in a dot is an instruction that becomes a call, and needs no declaration.
    pub functions: &'static [&'static str],
}

/// A kernel with all that it reaches.
#[derive(Clone, Debug, PartialEq)]
pub struct LinkedKernel {
    pub program: Program,
    /// `GlobalAddress(n)` is the address of `globals[n]`.
    pub globals: Vec<Global>,
}

/// Memory whose address a kernel gets at its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Global {
    /// An index into [`Module::variables`].
    Variable(usize),
    /// The context's table of textures and surfaces, read from `%anywarp_descriptors`.
    Descriptors,
    /// An index into [`Module::references`]. A handle stands in the place of its address.
    Reference(usize),
    /// Zeroed memory for barriers over the grid. Null unless the launch is cooperative.
    GridWorkspace,
    /// The context's heap, which a [`Library`] reads from `%anywarp_heap`.
    Heap,
    /// The context's [`LOCK_BYTES`] of locks for atomics of 128 bits. They start as zero.
    Locks,
    /// Where the grid leaves its own launches, which a [`Library`] reads from `%anywarp_mailbox`.
    Mailbox,
    /// No memory, but the handle of the kernel's graph if kernels may launch that, and otherwise 0.
    CurrentGraph,
    /// The first of [`Module::function_span`] addresses that stand for the module's functions, and
    /// for nothing in another module. They fit 32 bits, and no memory lies there.
    Functions,
}

/// The size of [`Global::Locks`]: a page, with a lock for each 16 bytes.
pub const LOCK_BYTES: usize = 4096;

impl Variable {
    /// The first bytes with their addresses filled in, given the generic address of each target.
    pub fn initial_value(&self, module: &Module, address_of: impl Fn(Global) -> u64) -> Vec<u8> {
        let mut value = self.initial.clone();
        for &Relocation { offset, target, addend, generic, byte } in &self.relocations {
            let base = match target {
                Global::Variable(index)
                    if !generic && module.variables()[index].space == Space::Const =>
                {
                    u64::from(PRIVATE_ORIGIN) + u64::from(module.variables()[index].const_offset)
                }
                _ => address_of(target),
            };
            let address = base.wrapping_add_signed(addend).to_le_bytes();
            let bytes = byte.map_or(&address[..], |byte| &address[byte.into()..][..1]);
            let at = offset as usize;
            value.resize(value.len().max(at + bytes.len()), 0);
            value[at..at + bytes.len()].copy_from_slice(bytes);
        }
        value
    }
}

impl Module {
    /// Indexes the units and resolves their symbols. A fault in a function or a variable is no
    /// error here: it fails the kernels that use it.
    pub fn parse(units: Vec<String>) -> Result<Self> {
        Self::parse_with(units, &[])
    }

    /// As [`Self::parse`], with the libraries that the units need.
    pub fn parse_with(units: Vec<String>, libraries: &[Library]) -> Result<Self> {
        let is_whole_program = units.len() == 1;
        Self::index(units, libraries, is_whole_program)
    }

    /// As [`Self::parse_with`], but even in a lone unit an `.extern` variable needs a definition.
    pub(crate) fn parse_for_link(units: Vec<String>, libraries: &[Library]) -> Result<Self> {
        Self::index(units, libraries, false)
    }

    fn index(
        mut units: Vec<String>,
        libraries: &[Library],
        is_whole_program: bool,
    ) -> Result<Self> {
        ensure!(!units.is_empty(), "a module needs at least one unit");
        let mut items = Items::default();
        for (unit, text) in units.iter_mut().enumerate() {
            text.truncate(memchr::memchr(0, text.as_bytes()).unwrap_or(text.len()));
            let most = limits::UNIT_BYTES;
            ensure!(text.len() as u64 <= most, "it is over the limit of {} MiB", most >> 20);
            items.scan(unit, text)?;
        }
        if let Some(unit) = toolkit_unit(&items, libraries) {
            units[unit] = crate::image::EMPTY_UNIT.into();
            return Self::index(units, libraries, is_whole_program);
        }
        let own = units.len();
        for Library { text, functions } in libraries {
            let mut declared = items.functions.iter().filter(|it| it.end.is_none());
            let mut opcodes = functions.iter().filter(|name| name.ends_with('.'));
            if declared.any(|it| functions.contains(&&*it.item.name))
                || opcodes.any(|opcode| units[..own].iter().any(|unit| mentions(unit, opcode)))
            {
                items.scan(units.len(), text)?;
                // Its own target says nothing about the module.
                items.dialects[units.len()].target = 20;
                units.push((*text).into());
            }
        }
        let symbols = Symbols::resolve(&items, &units);
        let variables = Variables::build(&items, &symbols, &units, is_whole_program);
        let references = References::find(&items, &symbols);
        Ok(Self {
            units,
            own_units: own,
            items,
            symbols,
            variables,
            references,
            address_taken: OnceLock::new(),
        })
    }

    /// Fails where the index alone shows that NVIDIA's driver refuses the whole module.
    pub fn check_loadable(&self) -> Result<()> {
        const CONST_BYTES: u32 = 64 << 10;
        for kernel in self.items.functions.iter().filter(|it| it.is_kernel) {
            self.symbols.check_unique(kernel.item.unit, &kernel.item.name)?;
        }
        // Of several units, NVIDIA's linker keeps only the constants that are used.
        let bytes = self.const_bytes();
        ensure!(
            bytes <= CONST_BYTES || self.units.len() > 1,
            "the module has {bytes} bytes of constants, and the limit is {CONST_BYTES}"
        );
        Ok(())
    }

    /// Parses the kernels one by one, and gives the error of each that cannot run.
    pub fn faults(&self) -> impl Iterator<Item = Error> {
        self.kernel_names().filter_map(|name| self.kernel(name).err())
    }

    /// The program's own, without the libraries that have joined them.
    pub fn units(&self) -> &[String] {
        &self.units[..self.own_units]
    }

    /// The highest `.target` of the units: 80 for `sm_80`.
    pub fn target(&self) -> u32 {
        self.items.dialects.iter().map(|it| it.target).max().unwrap_or_default()
    }

    /// The `.target` of a kernel's own unit.
    pub fn target_of(&self, kernel: &str) -> Option<u32> {
        let unit = self.items.functions[self.symbols.kernel(kernel)?].item.unit;
        Some(self.items.dialects[unit].target)
    }

    /// `None` if there is no such kernel, or its header is broken.
    pub fn cluster_bounds(&self, kernel: &str) -> Option<crate::ir::ClusterBounds> {
        let mut lexer = self.lexer(&self.items.functions[self.symbols.kernel(kernel)?]);
        Some(crate::syntax::Header::parse(&mut lexer).ok()?.cluster)
    }

    /// In the order of the text.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let listed = |(id, function): &(usize, &FunctionItem)| {
            self.symbols.kernel(&function.item.name) == Some(*id)
        };
        self.items.functions.iter().enumerate().filter(listed).map(|(_, f)| &*f.item.name)
    }

    /// Those that are broken or unsupported are left out.
    pub fn variables(&self) -> &[Variable] {
        &self.variables.list
    }

    pub fn references(&self) -> &[Reference] {
        &self.references.list
    }

    /// The size of the block that holds all `.const` variables.
    pub fn const_bytes(&self) -> u32 {
        self.variables.const_bytes
    }

    /// See [`Global::Functions`].
    pub fn function_span(&self) -> u32 {
        function_offset(self.items.functions.len()) as u32
    }

    /// The kernels whose address is taken, each with how far it lies past [`Global::Functions`].
    pub fn addressed_kernels(&self) -> impl Iterator<Item = (u64, &str)> {
        let taken = self.address_taken.get_or_init(|| link::address_taken(self));
        taken.iter().filter_map(|&id| {
            let name = &*self.items.functions[id].item.name;
            (self.symbols.kernel(name) == Some(id)).then_some((function_offset(id), name))
        })
    }

    /// Parses, links and verifies a kernel and the functions that it reaches.
    pub fn kernel(&self, name: &str) -> Result<LinkedKernel> {
        let id = self.symbols.kernel(name).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the module has no kernel named {name}"))
        })?;
        let kernel = link::link(self, id).map_err(|error| error.in_kernel(name))?;
        crate::verify(&kernel.program)?;
        Ok(kernel)
    }

    /// A device function of the first unit that names nothing else, and so can join any program.
    pub fn leaf_function(&self, name: &str) -> Result<crate::ir::Function> {
        match self.symbols.find(0, name).transpose()? {
            Some(symbols::Symbol::Function(id)) => link::leaf(self, id),
            _ => Err(Error::undefined(name)),
        }
    }

    fn lexer(&self, function: &FunctionItem) -> Lexer<'_> {
        Lexer::resume(&self.units[function.item.unit], function.header)
    }
}

impl std::fmt::Debug for Module {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kernels = self.kernel_names().count();
        write!(f, "Module(sm_{}, {kernels} kernels)", self.target())
    }
}

fn mentions(text: &str, word: &str) -> bool {
    let text = text.as_bytes();
    let ends_a_name = |at: usize| text[..at].last().is_some_and(u8::is_ascii_alphanumeric);
    !memchr::memmem::find_iter(text, word).all(ends_a_name)
}

/// The low bits are clear, since nvcc keeps a flag there.
fn function_offset(id: usize) -> u64 {
    id as u64 * 16
}

/// A unit that is the toolkit's own version of a library, and gives way to it. That is one which
/// defines the library's first function, if CUDA reserves its name.
fn toolkit_unit(items: &Items, libraries: &[Library]) -> Option<usize> {
    let is_first = |name: &str| libraries.iter().any(|it| it.functions.first() == Some(&name));
    let mut defined = items.functions.iter().filter(|it| it.end.is_some()).map(|it| &it.item);
    defined.find(|it| it.name.starts_with("__cuda") && is_first(&it.name)).map(|it| it.unit)
}
