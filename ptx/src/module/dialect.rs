//! A unit's `.version` and `.target`, which old PTX needs in order to be read.

use crate::error::{Result, ensure, invalid};
use crate::ir::{FloatType, Width};
use crate::syntax::{Constant, Lexer, Type};

#[derive(Clone, Copy, Debug, Default)]
pub struct Dialect {
    /// 14 for PTX 1.4.
    pub version: u32,
    /// 80 for `sm_80`.
    pub target: u32,
    /// `map_f64_to_f32`.
    pub demotes_doubles: bool,
}

impl Dialect {
    /// Reads the two directives with which a unit starts.
    pub(super) fn parse(lexer: &mut Lexer) -> Result<Self> {
        let version = lexer.statement(|lexer| {
            ensure!(lexer.eat_dotted("version"), "PTX starts with `.version`");
            let number = lexer.constant()?.encode(Type::float(FloatType::F64));
            let number = number.map_err(|_| invalid!("a version is MAJOR.MINOR"))?;
            Ok((f64::from_bits(number) * 10.0).round() as u32)
        })?;
        let mut dialect = Self { version, ..Self::default() };
        lexer.statement(|lexer| {
            ensure!(lexer.eat_dotted("target"), "`.target` must follow `.version`");
            dialect.add_target(lexer)
        })?;
        Ok(dialect)
    }

    /// Reads what follows a `.target`. The highest one counts.
    pub(super) fn add_target(&mut self, lexer: &mut Lexer) -> Result<()> {
        let mut target = None;
        for name in lexer.list(Lexer::name)? {
            match name {
                "debug" | "texmode_unified" | "texmode_independent" => {}
                "map_f64_to_f32" => self.demotes_doubles = true,
                _ => {
                    let number = name.strip_prefix("sm_").or(name.strip_prefix("compute_"));
                    target = number.and_then(|it| it.trim_end_matches(['a', 'f']).parse().ok());
                    ensure!(target >= Some(10), "unknown target `{name}`");
                }
            }
        }
        let target = target.ok_or_else(|| invalid!("the target names no architecture"))?;
        self.target = self.target.max(target);
        ensure!(!self.demotes_doubles || self.target < 13, "`map_f64_to_f32` ends with sm_12");
        Ok(())
    }

    /// Whether f32 operations flush subnormals without `.ftz`.
    pub fn flushes(self) -> bool {
        self.target < 20
    }

    /// Whether a kernel declares its parameters in its body.
    pub fn has_params_in_body(self) -> bool {
        self.version < 14
    }

    /// The bits of a constant as a value of `ty`.
    pub fn encode(self, constant: Constant, ty: Type) -> Result<u64> {
        let is_demoted = self.demotes_doubles && ty.format().is_some() && ty.width == Width::B64;
        constant.encode(if is_demoted { Type::F32 } else { ty })
    }
}
