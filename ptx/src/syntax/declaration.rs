//! Declarations of registers, variables and parameters.

use super::{Kind, Lexer, Type};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{FloatType, Space, Width};
use crate::limits::RANGE_VARIABLES;
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Register,
    Memory(Space),
}

impl Storage {
    pub fn named(directive: &str) -> Option<Self> {
        Some(Self::Memory(match directive {
            "reg" => return Some(Self::Register),
            "global" => Space::Global,
            "shared" => Space::Shared,
            "local" => Space::Local,
            "const" => Space::Const,
            "param" => Space::Param,
            _ => return None,
        }))
    }
}

/// A type whose values are handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opaque {
    Texture,
    Sampler,
    Surface,
}

/// What the names of one declaration have in common.
#[derive(Clone, Copy, Debug)]
pub struct Attributes {
    pub storage: Storage,
    pub ty: Type,
    /// 1, or the length of a vector.
    pub lanes: u8,
    pub align: u32,
    pub managed: bool,
    pub opaque: Option<Opaque>,
}

#[derive(Clone, Debug)]
pub struct Declaration<'a> {
    pub attributes: Attributes,
    pub name: &'a str,
    /// The `N` of `%r<N>`.
    pub range: Option<u64>,
    /// The lengths of an array; the first is 0 where it is left open.
    pub dimensions: SmallVec<[u64; 2]>,
}

/// No device has this much memory, and sums of such sizes cannot overflow.
pub const MAX_VARIABLE_BYTES: u64 = 1 << 44;

impl Attributes {
    /// Reads from after the state space up to the first name.
    pub fn parse(lexer: &mut Lexer, storage: Storage) -> Result<Self> {
        let (mut ty, mut lanes, mut align, mut managed) = (None, 1, 1, false);
        // What follows `.ptr` describes the memory pointed at, and is only a hint.
        let mut pointee = false;
        let mut opaque = None;
        while let Some(word) = lexer.dotted() {
            match word {
                "align" => {
                    let bytes = u32::try_from(lexer.integer()?).unwrap_or(0);
                    ensure!(bytes.is_power_of_two(), "the alignment is not a power of two");
                    align = if pointee { align } else { bytes };
                }
                "v2" => lanes = 2,
                "v4" => lanes = 4,
                "v8" => lanes = 8,
                "ptr" => pointee = true,
                "global" | "shared" | "local" | "const" if pointee => {}
                "attribute" => {
                    lexer.expect(b'(')?;
                    managed = lexer.eat_dotted("managed") && lexer.eat(b')');
                    if !managed {
                        return Err(unsupported!("only the attribute `.managed` is supported"));
                    }
                }
                "b128" => (ty, lanes) = (Some(Type::bits(Width::B64)), 2 * lanes),
                "texref" | "samplerref" | "surfref" => {
                    use Space::{Global, Param};
                    ensure!(
                        matches!(storage, Storage::Memory(Global | Param)),
                        "a `.{word}` is `.global` or `.param`"
                    );
                    ty = Some(Type::bits(Width::B64));
                    opaque = Some(match word {
                        "texref" => Opaque::Texture,
                        "samplerref" => Opaque::Sampler,
                        _ => Opaque::Surface,
                    });
                }
                _ => {
                    ensure!(ty.is_none(), "unexpected `.{word}` after the type");
                    ty = Some(Type::named(word).ok_or_else(|| invalid!("unknown type `.{word}`"))?);
                }
            }
        }
        let ty = ty.ok_or_else(|| lexer.expected("a type"))?;
        ensure!(
            ty.is_plain()
                || ty.format() == Some(FloatType::F16)
                || (ty.kind == Kind::Pred && storage == Storage::Register && lanes == 1),
            "this cannot be declared as {ty}"
        );
        let align = align.max(ty.width.bytes() * u32::from(lanes));
        Ok(Self { storage, ty, lanes, align, managed, opaque })
    }

    pub fn element_bytes(self) -> u32 {
        self.ty.width.bytes() * u32::from(self.lanes)
    }
}

impl<'a> Declaration<'a> {
    /// Reads one name with its range or dimensions.
    pub fn parse(lexer: &mut Lexer<'a>, attributes: Attributes) -> Result<Self> {
        let name = lexer.name()?;
        let mut declaration = Self { attributes, name, range: None, dimensions: SmallVec::new() };
        if lexer.eat(b'<') {
            let count = lexer.integer()?;
            ensure!(
                attributes.storage == Storage::Register || count <= RANGE_VARIABLES,
                "the range is over the limit of {RANGE_VARIABLES} variables"
            );
            declaration.range = Some(count);
            lexer.expect(b'>')?;
        }
        while lexer.eat(b'[') {
            ensure!(attributes.storage != Storage::Register, "a register cannot be an array");
            ensure!(declaration.range.is_none(), "a range cannot be of arrays");
            ensure!(declaration.dimensions.len() < 32, "the array has too many dimensions");
            let open = lexer.peek() == b']' && declaration.dimensions.is_empty();
            declaration.dimensions.push(if open { 0 } else { lexer.constant()?.integer()? });
            lexer.expect(b']')?;
        }
        ensure!(
            !declaration.dimensions.iter().skip(1).any(|&n| n == 0),
            "`{name}` has an empty row"
        );
        ensure!(declaration.size() <= MAX_VARIABLE_BYTES, "`{name}` is too large");
        Ok(declaration)
    }

    /// Its name, or those of its range.
    pub fn names(&self) -> Vec<String> {
        match self.range {
            Some(count) => (0..count).map(|index| format!("{}{index}", self.name)).collect(),
            None => vec![self.name.into()],
        }
    }

    pub fn size(&self) -> u64 {
        let element = u64::from(self.attributes.element_bytes());
        self.dimensions.iter().fold(element, |size, &length| size.saturating_mul(length))
    }

    /// The size of a variable in a space with 32-bit addresses.
    pub fn small_size(&self) -> Result<u32> {
        ensure!(self.size() <= i32::MAX as u64, "`{}` is too large", self.name);
        Ok(self.size() as u32)
    }

    pub fn is_open_array(&self) -> bool {
        self.dimensions.first() == Some(&0)
    }
}
