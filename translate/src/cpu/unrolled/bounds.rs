//! Assumes that a block lies wholly within the bounds that its threads test, as all but the last do.

use super::graph::{Assumption, Cell, Graph};
use crate::ir::{IntegerOp, Op, Relation};

impl Graph {
    /// The outcome for all threads, if `op` compares an index that follows the block with a limit.
    pub fn within_bounds(&mut self, op: Op, columns: &[Vec<Cell>]) -> Option<bool> {
        let (Op::Integer(IntegerOp::Compare(relation), ty), [x, y]) = (op, columns) else {
            return None;
        };
        let is_same = |column: &[Cell]| column.iter().all(|&it| it == column[0]);
        let is_less = match relation {
            Relation::Lt | Relation::Le => true,
            Relation::Gt | Relation::Ge => false,
            Relation::Eq | Relation::Ne => return None,
        };
        let is_first = is_same(y);
        let (indices, limits) = if is_first { (x, y) } else { (y, x) };
        let (Cell::Scalar(base, _), limit) = (indices[0], limits[0]) else { return None };
        let offset = |it: &Cell| match *it {
            Cell::Scalar(id, offset) if id == base => Some(ty.width.sign_extend(offset)),
            _ => None,
        };
        let offsets: Vec<i64> = indices.iter().map(offset).collect::<Option<_>>()?;
        let (least, most) = (*offsets.iter().min()?, *offsets.iter().max()?);
        let is_limit = match limit {
            Cell::Constant(limit) => ty.width.sign_extend(limit) > most,
            Cell::Scalar(id, _) => !self.facts[id].varies && !self.facts[id].is_late,
            Cell::Part(..) => false,
        };
        if least == most || !is_same(limits) || !is_limit || !self.facts[base].varies {
            return None;
        }
        let [least, most] = [least, most].map(|it| it as u64 & ty.width.mask());
        self.exact(base, least, ty)?;
        self.exact(base, most, ty)?;
        let (last, outcome) = (Cell::Scalar(base, most), is_less == is_first);
        let test = self.scalar(op, &if is_first { [last, limit] } else { [limit, last] });
        self.assumptions.insert(Assumption::Is(test, outcome), (0, 0));
        Some(outcome)
    }
}
