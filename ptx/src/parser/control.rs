//! Branches, barriers and the ends of threads.

use super::Parser;
use super::scopes::Binding;
use crate::error::{Result, ensure, invalid};
use crate::ir::*;
use crate::syntax::{Lexer, Type};
use std::borrow::Cow;

const BARRIER_COUNT: u64 = 16;
const MAX_LABEL_RANGE: u64 = 1 << 16;

impl Parser<'_, '_> {
    /// `guard` is the predicate, and whether it is negated.
    pub(super) fn bra(&mut self, guard: Option<(Operand, bool)>) -> Result<()> {
        // `.uni` is a promise, and the general case covers it.
        self.modifiers.flag("uni");
        let label = self.lexer.name()?;
        let edge = match guard {
            Some((condition, negated)) => self.code.branch(condition, !negated),
            None => self.code.jump(),
        };
        self.scopes.jump(edge, label.into(), self.code.statement);
        Ok(())
    }

    /// An index beyond the list traps.
    pub(super) fn brx(&mut self) -> Result<()> {
        self.modifiers.require("idx")?;
        self.modifiers.flag("uni");
        let index = self.src(Type::U32)?;
        self.next_operand()?;
        let name = self.lexer.name()?;
        let Some(Binding::BranchTargets(list)) = self.scopes.find(name, &mut self.code) else {
            return Err(invalid!("`{name}` is not a list of `.branchtargets`"));
        };
        let labels = self.lexer.fork(list).list(labels)?;
        for (case, label) in (0..).zip(labels.into_iter().flatten()) {
            let equal = (IntegerOp::Compare(Relation::Eq), IntType::U32);
            let chosen = self.code.compute(equal, &[index, Operand::Imm(case)])?;
            let edge = self.code.branch(chosen, true);
            self.scopes.jump(edge, label, self.code.statement);
        }
        self.stop(Terminator::Trap)
    }

    pub(super) fn stop(&mut self, terminator: Terminator) -> Result<()> {
        self.code.terminate(terminator);
        Ok(())
    }

    /// `bar`, or `barrier`, which alone may say `.aligned`.
    pub(super) fn barrier(&mut self, long_form: bool) -> Result<()> {
        use BarrierKind::*;
        if !long_form && self.modifiers.flag("warp") {
            return self.warp_sync();
        }
        self.modifiers.flag("cta");
        if long_form {
            self.modifiers.flag("aligned");
        }
        let kinds = [("sync", Some(Sync)), ("arrive", Some(Arrive)), ("red", None)];
        let (kind, dst) = match self.modifiers.required(&kinds)? {
            Some(kind) => (kind, None),
            None => {
                let kind =
                    self.modifiers.required(&[("popc", Count), ("and", All), ("or", Any)])?;
                let ty = self
                    .modifiers
                    .ty_where(|ty| ty == if kind == Count { Type::U32 } else { Type::PRED })?;
                (kind, Some(self.dst(ty)?))
            }
        };
        let number = self.src(Type::U32)?;
        ensure!(number.imm().is_none_or(|n| n < BARRIER_COUNT), "barriers are numbered 0 to 15");
        let has_count = kind == Arrive || self.operands_left() > usize::from(dst.is_some());
        let count = if has_count { self.src(Type::U32)? } else { Operand::Imm(0) };
        ensure!(
            count.imm().is_none_or(|count| count % u64::from(WARP_SIZE) == 0),
            "a barrier's thread count is a multiple of {WARP_SIZE}"
        );
        let mut src = vec![number, count];
        if dst.is_some() {
            src.push(self.src(Type::PRED)?);
        }
        self.code.emit(ControlOp::Barrier(kind), dst.as_slice(), &src)
    }

    pub(super) fn operands_left(&self) -> usize {
        let (mut ahead, mut count) = (self.lexer, 0);
        while ahead.eat(b',') {
            ahead.skip_to(b',', b';');
            count += 1;
        }
        count
    }

    /// It only moves registers between the warps of NVIDIA's GPUs.
    pub(super) fn setmaxnreg(&mut self) -> Result<()> {
        self.modifiers.required(&[("inc", ()), ("dec", ())])?;
        ["sync", "aligned", "u32"].into_iter().try_for_each(|it| self.modifiers.require(it))?;
        let count = self.src(Type::U32)?.imm().unwrap_or(0);
        ensure!(
            (24..=256).contains(&count) && count % 8 == 0,
            "it needs a multiple of 8 from 24 to 256"
        );
        Ok(())
    }

    pub(super) fn nanosleep(&mut self) -> Result<()> {
        self.modifiers.require("u32")?;
        let duration = self.src(Type::U32)?;
        self.code.emit(ControlOp::Sleep, &[], &[duration])
    }

    /// Nothing counts the events.
    pub(super) fn pmevent(&mut self) -> Result<()> {
        let limit = if self.modifiers.flag("mask") { 1 << 16 } else { 16 };
        let events = self.src(Type::U32)?.imm();
        ensure!(events.is_some_and(|it| it < limit), "it takes a constant below {limit}");
        Ok(())
    }

    /// A stream's kernels never overlap, so there is nothing to wait for or to let start.
    pub(super) fn griddepcontrol(&mut self) -> Result<()> {
        self.modifiers.required(&[("wait", ()), ("launch_dependents", ())])
    }
}

/// One entry of `.branchtargets`: a label, or `L<3>` for `L0, L1, L2`.
fn labels<'a>(lexer: &mut Lexer<'a>) -> Result<Vec<Cow<'a, str>>> {
    let name = lexer.name()?;
    if !lexer.eat(b'<') {
        return Ok(vec![name.into()]);
    }
    let count = lexer.integer()?;
    ensure!(count <= MAX_LABEL_RANGE, "the range of labels is too long");
    lexer.expect(b'>')?;
    Ok((0..count).map(|index| format!("{name}{index}").into()).collect())
}
