//! `multimem`. No device has multicast objects, so an address stands for one place in memory, and a
//! reduction over its places is a load.

use super::Parser;
use super::memory::Spelled;
use super::operands::Fit;
use crate::error::{Result, ensure};
use crate::ir::{Consistency, MemoryOp, Scope, Space, Width};
use crate::syntax::Type;

/// Vectors of 8-bit floats, which are only moved.
const SMALL: [(&str, Width); 6] = [
    ("e4m3", Width::B8),
    ("e5m2", Width::B8),
    ("e4m3x2", Width::B16),
    ("e5m2x2", Width::B16),
    ("e4m3x4", Width::B32),
    ("e5m2x4", Width::B32),
];

impl Parser<'_, '_> {
    pub(super) fn multimem(&mut self) -> Result<()> {
        if self.modifiers.flag("red") {
            return self.atomic(false, Scope::System);
        }
        let loads = self.modifiers.required(&[("ld_reduce", true), ("st", false)])?;
        let space = if self.modifiers.flag("global") { Space::Global } else { Space::Generic };
        let consistency = self.consistency()?;
        ensure!(consistency != Consistency::Volatile, "it does not take `.volatile`");
        let ty = match self.modifiers.choice(&SMALL) {
            Some(width) => Type::bits(width),
            None => self.modifiers.ty()?,
        };
        let count = self.modifiers.lanes();
        let bytes = ty.width.bytes() * u32::from(count);
        ensure!((4..=16).contains(&bytes), "it moves 4, 8 or 16 bytes");
        if loads {
            self.modifiers
                .required(&["add", "min", "max", "and", "or", "xor"].map(|it| (it, ())))?;
            self.modifiers.choice(&[("acc::f32", ()), ("acc::f16", ())]);
            self.next_operand()?;
            let dst = self.vector_register(ty, count, Fit::Exact)?;
            let at = self.address(Spelled::Space(space))?;
            return self.code.emit(
                MemoryOp::Load(at.access(ty, count, consistency)),
                &dst,
                &[at.base],
            );
        }
        let at = self.address(Spelled::Space(space))?;
        self.next_operand()?;
        let mut src = self.vector_value(ty, count, Fit::Exact)?;
        src.insert(0, at.base);
        self.code.emit(MemoryOp::Store(at.access(ty, count, consistency)), &[], &src)
    }
}
