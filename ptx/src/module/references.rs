//! A module's `.texref`, `.surfref` and `.samplerref` variables, which have no memory.

use super::index::{Items, Linkage, Shape, VariableItem};
use super::symbols::{Symbol, Symbols};
use crate::error::{Result, ensure, invalid};
use crate::syntax::{Lexer, Opaque};

/// A `.texref` or a `.surfref`, which the program binds by its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub name: String,
    pub is_surface: bool,
}

#[derive(Default)]
pub struct References {
    pub list: Vec<Reference>,
    /// The variable item of each, in ascending order.
    pub items: Vec<usize>,
}

impl References {
    pub fn find(items: &Items, symbols: &Symbols) -> Self {
        let mut references = Self::default();
        for (id, VariableItem { item, shape }) in items.variables.iter().enumerate() {
            let kind = shape.as_ref().ok().and_then(|shape| shape.attributes.opaque);
            if let Some(kind @ (Opaque::Texture | Opaque::Surface)) = kind
                && item.linkage != Linkage::Extern
                && matches!(symbols.find(item.unit, &item.name), Some(Ok(it)) if it == Symbol::Variable(id))
            {
                let (name, is_surface) = (item.name.to_string(), kind == Opaque::Surface);
                references.list.push(Reference { name, is_surface });
                references.items.push(id);
            }
        }
        references
    }
}

/// The value of a `.samplerref`: its fields, laid out as `kernels/texture/form.h` says.
pub fn sampler(shape: &Shape, text: &str) -> Result<u64> {
    const TAG: u64 = 1 << 57;
    const ADDRESS_MODES: &[&str] =
        &["wrap", "mirror", "clamp_ogl", "clamp_to_edge", "clamp_to_border"];
    // Without an initialiser it clamps to the edge.
    let mut value = TAG | 0x3330;
    let Some(mark) = shape.initializer else { return Ok(value) };
    let mut lexer = Lexer::resume(text, mark);
    lexer.expect(b'{')?;
    let fields = lexer.list(|lexer| {
        let field = lexer.name()?;
        let (shift, mask, names): (u32, u64, &[&str]) = match field {
            "filter_mode" => (0, 1, &["nearest", "linear"]),
            "force_unnormalized_coords" => (1, 1, &[]),
            "addr_mode_0" => (4, 7, ADDRESS_MODES),
            "addr_mode_1" => (8, 7, ADDRESS_MODES),
            "addr_mode_2" => (12, 7, ADDRESS_MODES),
            _ => return Err(invalid!("a sampler has no field `{field}`")),
        };
        lexer.expect(b'=')?;
        let setting = match lexer.identifier() {
            Some(name) => names.iter().position(|&it| it == name).unwrap_or(usize::MAX) as u64,
            None => lexer.integer()?,
        };
        ensure!(setting < names.len().max(2) as u64, "`{field}` cannot have this value");
        Ok((mask << shift, setting << shift))
    })?;
    for (mask, bits) in fields {
        value = value & !mask | bits;
    }
    lexer.expect(b'}').map(|()| value)
}
