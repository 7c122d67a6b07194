//! Which registers may hold a NaN of LLVM's choosing, and whose bits matter.

use crate::ir::FloatType::{BF16, F16, F32, F64};
use crate::ir::{
    Body, Clamp, ConvertOp, FloatMode, FloatOp, FloatType, Instruction, MatrixOp, MatrixType, Op,
    Operand, Reg, Width,
};
use crate::lower::Format;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Zero, or not reached yet.
    Open,
    /// Known but for which NaN it is. A 32-bit register may hold two of 16 bits.
    Loose(FloatType),
    Exact,
}

/// What a value's readers depend on.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    Number(FloatType),
    Bits,
}

impl Need {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, it) | (it, Self::Nothing) => it,
            _ if self == other => self,
            _ => Self::Bits,
        }
    }
}

pub struct States {
    states: Vec<State>,
    /// Of the readers of each register.
    needs: Vec<Need>,
    is_finite: Vec<bool>,
    widths: Vec<Width>,
}

fn matrix_format(ty: MatrixType) -> Option<FloatType> {
    let formats = [MatrixType::F16, MatrixType::BF16, MatrixType::F32, MatrixType::F64];
    Some([F16, BF16, F32, F64][formats.iter().position(|&it| it == ty)?])
}

/// Whether some part of the bits is a NaN of this format. With `or_infinite`, or is infinite.
fn has_nan(bits: u64, ty: FloatType, or_infinite: bool) -> bool {
    let format = Format::of(ty);
    let mut parts = (0..64).step_by(ty.width().bits() as usize).map(|shift| bits >> shift);
    parts.any(|it| (it & (format.sign() - 1)) + u64::from(or_infinite) > format.infinity())
}

/// The operands of which the result is one, or is made, but for its sign.
fn passed(it: &Instruction) -> std::ops::Range<usize> {
    use ConvertOp::{Move, Pack, Select, Unpack};
    match it.op {
        Op::Float(FloatOp::Min(rules) | FloatOp::Max(rules), mode) => {
            let is_number =
                |it: &Operand| matches!(*it, Operand::Imm(it) if !has_nan(it, mode.ty, false));
            let is_exact = rules.propagate_nan || rules.xorsign_abs || it.src.iter().any(is_number);
            if is_exact { 0..0 } else { 0..2 }
        }
        Op::Float(FloatOp::CopySign, _) => 1..2,
        Op::Convert(Select(_) | Pack { part: Width::B16, count: 2 }) => 0..2,
        Op::Float(FloatOp::Neg | FloatOp::Abs, _)
        | Op::Convert(Move(_) | Unpack { part: Width::B16, count: 2 })
        | Op::Matrix(MatrixOp::Transpose) => 0..1,
        op => 0..usize::from(op.reads_lane()),
    }
}

/// What an instruction needs of an operand, apart from what it passes on.
fn own_need(it: &Instruction, index: usize) -> Need {
    use ConvertOp::{FloatToFloat, FloatToInt, RoundToIntegral};
    match it.op {
        Op::Float(FloatOp::CopySign, _) if index == 0 => Need::Bits,
        Op::Float(FloatOp::Min(rules) | FloatOp::Max(rules), _) if rules.xorsign_abs => Need::Bits,
        Op::Float(_, FloatMode { ty, .. })
        | Op::Convert(FloatToInt { from: ty, .. } | FloatToFloat { from: ty, .. })
        | Op::Convert(RoundToIntegral { ty, .. }) => Need::Number(ty),
        Op::Matrix(MatrixOp::Multiply(product)) => {
            let [a, b, c, _] = product.registers();
            let parts = [(a, product.a), (a + b, product.b), (a + b + c, product.c)];
            let ty = parts.iter().find(|it| index < it.0).and_then(|it| matrix_format(it.1));
            ty.map_or(Need::Bits, Need::Number)
        }
        _ if passed(it).contains(&index) => Need::Nothing,
        _ => Need::Bits,
    }
}

impl States {
    pub fn new(body: &Body) -> Self {
        let count = body.registers.len();
        let mut this = Self {
            states: vec![State::Open; count],
            needs: vec![Need::Nothing; count],
            is_finite: vec![false; count],
            widths: body.registers.clone(),
        };
        // What a constant is depends on the format that it meets, so those that meet none come last.
        for is_last in [false, true] {
            while this.sweep_forwards(body, is_last) {}
        }
        while this.sweep_backwards(body) {}
        this
    }

    fn sweep_forwards(&mut self, body: &Body, is_last: bool) -> bool {
        let before = self.states.clone();
        for block in &body.blocks {
            for phi in &block.phis {
                let state = self.join(phi.incoming.iter().map(|it| it.1), is_last);
                self.states[phi.dst.index()] = state;
            }
            for it in block.instructions.iter().filter(|it| !it.dst.is_empty()) {
                self.is_finite[it.dst[0].index()] = matches!(
                    it.op,
                    Op::Float(_, FloatMode { clamp: Clamp::Unit, .. })
                        | Op::Convert(ConvertOp::FloatToFloat { clamp: Clamp::Unit, .. })
                        | Op::Convert(ConvertOp::IntToFloat { to: F32 | F64, .. })
                );
                let state = self.result(it, is_last);
                it.dst.iter().for_each(|dst| self.states[dst.index()] = state);
            }
        }
        before != self.states
    }

    /// Of a value that is one of these.
    fn join(&self, operands: impl Iterator<Item = Operand> + Clone, is_last: bool) -> State {
        let states = operands.clone().filter_map(Operand::reg).map(|reg| self.states[reg.index()]);
        let states = states.filter(|&it| it != State::Open);
        let state = states.reduce(|x, y| if x == y { x } else { State::Exact });
        let must_stay = |operand| match (operand, state) {
            (Operand::Imm(bits), Some(State::Loose(ty))) => has_nan(bits, ty, false),
            (Operand::Imm(bits), None) => bits != 0 && is_last,
            _ => false,
        };
        if { operands }.any(must_stay) { State::Exact } else { state.unwrap_or(State::Open) }
    }

    fn result(&self, it: &Instruction, is_last: bool) -> State {
        use FloatOp::{Add, Approx, Compare, Fma, Max, Min, Mul, Sub, Test};
        if !passed(it).is_empty() {
            let state = self.join(it.src[passed(it)].iter().copied(), is_last);
            return match (state, it.op) {
                // The sign is applied to the settled NaN, as it would be behind a phi with other bits.
                (State::Loose(_), Op::Float(FloatOp::Neg | FloatOp::CopySign, _)) => State::Exact,
                (State::Loose(ty), Op::Float(_, mode)) if ty != mode.ty => State::Exact,
                (State::Loose(F32), Op::Convert(ConvertOp::Unpack { .. }) | Op::Matrix(_)) => {
                    State::Exact
                }
                _ => state,
            };
        }
        let is_finite = |operand: &Operand, ty| match *operand {
            Operand::Imm(bits) => !has_nan(bits, ty, true),
            Operand::Reg(reg) => self.is_finite[reg.index()],
        };
        let loose = match it.op {
            Op::Float(op, FloatMode { ty, clamp: Clamp::None, ftz, .. }) => match op {
                Compare(_) | Test(_) | Min(_) | Max(_) => None,
                Add | Sub | Mul | Fma if it.src.iter().all(|it| is_finite(it, ty)) => None,
                // PTX names its NaN.
                Approx(_) if ty == F64 && ftz => None,
                _ => Some(ty),
            },
            Op::Convert(
                ConvertOp::FloatToFloat { to: ty, clamp: Clamp::None, .. }
                | ConvertOp::RoundToIntegral { ty, clamp: Clamp::None, .. },
            ) => Some(ty),
            Op::Matrix(MatrixOp::Multiply(product)) => matrix_format(product.d),
            _ => None,
        };
        loose.map_or(State::Exact, State::Loose)
    }

    fn sweep_backwards(&mut self, body: &Body) -> bool {
        let before = self.needs.clone();
        for block in body.blocks.iter().rev() {
            for it in block.instructions.iter().rev() {
                for (index, &operand) in it.src.iter().enumerate() {
                    self.add_need(operand, self.need_of_operand(it, index));
                }
            }
            for phi in &block.phis {
                let need = self.need_of_source(phi.dst);
                phi.incoming.iter().for_each(|&(_, operand)| self.add_need(operand, need));
            }
        }
        before != self.needs
    }

    fn add_need(&mut self, operand: Operand, need: Need) {
        if let Some(reg) = operand.reg() {
            self.needs[reg.index()] = self.needs[reg.index()].and(need);
        }
    }

    pub fn need_of_operand(&self, it: &Instruction, index: usize) -> Need {
        let results = it.dst.iter().filter(|_| passed(it).contains(&index));
        results.map(|&dst| self.need_of_source(dst)).fold(own_need(it, index), Need::and)
    }

    /// Of an operand that becomes `result`. A loose result is settled where it is read.
    pub fn need_of_source(&self, result: Reg) -> Need {
        match self.states[result.index()] {
            State::Exact => self.needs[result.index()],
            _ => Need::Nothing,
        }
    }

    /// The operand's format and width, if it must be settled.
    pub fn is_too_loose(&self, operand: Operand, need: Need) -> Option<(FloatType, Width)> {
        let index = operand.reg()?.index();
        let State::Loose(ty) = self.states[index] else { return None };
        (need.and(Need::Number(ty)) == Need::Bits).then_some((ty, self.widths[index]))
    }
}
