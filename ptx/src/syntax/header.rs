//! What stands before a function's body, and call prototypes.

use super::{Attributes, Declaration, Lexer, Storage};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{ClusterBounds, Space};

/// CUDA's limit for all the parameters of a kernel; here also that for one of a function.
const MAX_PARAM_BYTES: u64 = 32764;

#[derive(Clone, Debug, Default)]
pub struct Header<'a> {
    pub results: Vec<Declaration<'a>>,
    pub params: Vec<Declaration<'a>>,
    pub max_threads: Option<u32>,
    pub required_block: Option<[u32; 3]>,
    pub cluster: ClusterBounds,
}

impl<'a> Header<'a> {
    /// Reads from after `.entry`, `.func` or `.callprototype` up to the `{` or `;`.
    pub fn parse(lexer: &mut Lexer<'a>) -> Result<Self> {
        if lexer.eat_dotted("attribute") {
            return Err(unsupported!("attributes of functions are not supported"));
        }
        let results = parameters(lexer)?;
        ensure!(!results.iter().any(Declaration::is_open_array), "a result needs a size");
        lexer.name()?;
        let mut header = Self { results, params: parameters(lexer)?, ..Self::default() };
        while lexer.peek() == b'.' {
            lexer.statement(|lexer| header.directive(lexer))?;
        }
        Ok(header)
    }

    /// Adds the parameters that a kernel declares in its body, as it did before PTX 1.4.
    pub fn with_params_of_body(mut self, mut lexer: Lexer<'a>) -> Result<Self> {
        lexer.expect(b'{')?;
        while let Some(word) = lexer.dotted() {
            match word {
                "param" => {
                    let attributes = Attributes::parse(&mut lexer, Storage::Memory(Space::Param))?;
                    self.params.extend(lexer.list(|it| Declaration::parse(it, attributes))?);
                }
                "loc" | "file" => lexer.skip_line(),
                _ => lexer.skip_to(b';', b';'),
            }
            lexer.eat(b';');
        }
        Ok(self)
    }

    fn directive(&mut self, lexer: &mut Lexer) -> Result<()> {
        match lexer.dotted().unwrap_or_default() {
            "maxntid" => {
                self.max_threads = Some(shape(lexer)?.into_iter().fold(1, u32::saturating_mul));
            }
            "reqntid" => self.required_block = Some(shape(lexer)?),
            // Hints to NVIDIA's register allocator.
            "maxnreg"
            | "minnctapersm"
            | "maxnctapersm"
            | "abi_preserve"
            | "abi_preserve_control" => drop(lexer.integer()?),
            "noreturn" => {}
            "pragma" => lexer.skip_pragma()?,
            "reqnctapercluster" => self.cluster.required = Some(shape(lexer)?),
            "maxclusterrank" => self.cluster.most_blocks = lexer.integer()?.try_into().ok(),
            "explicitcluster" => self.cluster.is_explicit = true,
            "blocksareclusters" => self.cluster.grid_counts_clusters = true,
            word => return Err(invalid!("unknown directive `.{word}`")),
        }
        Ok(())
    }

    /// The offset of each of a kernel's parameters.
    pub fn kernel_offsets(&self) -> Result<Vec<u32>> {
        ensure!(self.results.is_empty(), "a kernel cannot return a value");
        let mut end = 0u64;
        let place = |param: &Declaration| {
            let Attributes { storage, align, .. } = param.attributes;
            ensure!(storage != Storage::Register, "a kernel's parameters must be `.param`");
            ensure!(!param.is_open_array(), "`{}` has no size", param.name);
            let offset = end.next_multiple_of(align.into());
            end = offset + param.size();
            ensure!(end <= MAX_PARAM_BYTES, "the parameters exceed {MAX_PARAM_BYTES} bytes");
            Ok(offset as u32)
        };
        self.params.iter().map(place).collect()
    }
}

fn parameters<'a>(lexer: &mut Lexer<'a>) -> Result<Vec<Declaration<'a>>> {
    if !lexer.eat(b'(') || lexer.eat(b')') {
        return Ok(Vec::new());
    }
    let list = lexer.list(|lexer| lexer.statement(parameter))?;
    lexer.statement(|lexer| lexer.expect(b')'))?;
    Ok(list)
}

fn parameter<'a>(lexer: &mut Lexer<'a>) -> Result<Declaration<'a>> {
    let storage = match lexer.dotted() {
        Some("param") => Storage::Memory(Space::Param),
        Some("reg") => Storage::Register,
        _ => return Err(invalid!("a parameter starts with `.param` or `.reg`")),
    };
    let attributes = Attributes::parse(lexer, storage)?;
    let param = Declaration::parse(lexer, attributes)?;
    ensure!(param.range.is_none(), "a parameter cannot be a range");
    if param.size() > MAX_PARAM_BYTES {
        return Err(unsupported!("parameters over {MAX_PARAM_BYTES} bytes are not supported"));
    }
    Ok(param)
}

fn shape(lexer: &mut Lexer) -> Result<[u32; 3]> {
    let lengths = lexer.list(Lexer::integer)?;
    ensure!(lengths.len() <= 3, "a block has at most three dimensions");
    let mut shape = [1; 3];
    for (slot, length) in shape.iter_mut().zip(lengths) {
        *slot = u32::try_from(length).unwrap_or(0);
        ensure!(*slot > 0, "a block cannot be {length} threads long");
    }
    Ok(shape)
}
