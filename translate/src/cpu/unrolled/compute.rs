//! Packs the distinct computations of an instruction's threads into vectors.

use super::graph::{Cell, Node, cell_of, size};
use super::walk::{WARP, Walk};
use crate::ir::{ConvertOp, FloatOp, Instruction, IntegerOp, Op, Operand};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

/// One thread's operands.
type Row = SmallVec<[Cell; 4]>;

fn commutes(op: Op) -> bool {
    use IntegerOp::{Add, And, Max, Min, MulLo, Or, Xor};
    matches!(op, Op::Integer(Add | MulLo | Min | Max | And | Or | Xor, _))
        || matches!(
            op,
            Op::Float(FloatOp::Add | FloatOp::Mul | FloatOp::Min(_) | FloatOp::Max(_), _)
        )
}

/// Whether it may be a step towards an address or a condition.
fn is_integer(op: Op) -> bool {
    matches!(op, Op::Integer(..) | Op::Convert(ConvertOp::IntToInt { .. } | ConvertOp::Select(_)))
}

impl Walk<'_> {
    /// Runs the first of the instructions, and any that go with it. Returns how many.
    pub fn arithmetic(&mut self, instructions: &[Instruction]) -> usize {
        let (op, together) = (instructions[0].op, &instructions[..self.siblings(instructions)]);
        let mut columns = Vec::new();
        for (index, width) in op.signature().src.into_iter().enumerate() {
            let mut column =
                Vec::from_iter(together.iter().flat_map(|it| self.column(it.src[index])));
            if is_integer(op) {
                self.load_as_scalars(&mut column, width);
            }
            columns.push(column);
        }
        if self.decides.contains(&together[0].dst[0])
            && let Some(outcome) = self.graph.within_bounds(op, &columns)
        {
            self.define(together[0].dst[0], std::iter::repeat(Cell::Constant(outcome.into())));
            return 1;
        }
        for (index, results) in self.compute(op, &columns, together.len() > 1).iter().enumerate() {
            for (instruction, column) in together.iter().zip(results.chunks(self.threads.len())) {
                self.define(instruction.dst[index], column.iter().copied());
            }
        }
        together.len()
    }

    /// Conversions of neighbouring values, such as a `float2`'s, can keep them in memory's order.
    fn siblings(&self, instructions: &[Instruction]) -> usize {
        let op = instructions[0].op;
        let Op::Convert(ConvertOp::FloatToFloat { from, .. }) = op else { return 1 };
        let place = |operand| match self.cell(operand, self.threads[0]) {
            Cell::Part(id, at) => Some((id, at)),
            _ => None,
        };
        let Some((source, start)) = place(instructions[0].src[0]) else { return 1 };
        let is_sibling = |&(index, it): &(usize, &Instruction)| {
            let is_result = |earlier: &Instruction| Operand::from(earlier.dst[0]) == it.src[0];
            it.op == op
                && !instructions[..index].iter().any(is_result)
                && place(it.src[0]).is_some_and(|(id, at)| {
                    id == source && at.abs_diff(start) < 4 * size(from.width()) as u64
                })
        };
        instructions.iter().enumerate().take_while(is_sibling).count()
    }

    /// The column of each result. If `sorted`, lanes follow the order of the operands' places.
    pub fn compute(&mut self, op: Op, columns: &[Vec<Cell>], sorted: bool) -> Vec<Vec<Cell>> {
        let signature = op.signature();
        let mut rows = IndexSet::<Row, FxBuildHasher>::default();
        let mut known = Vec::new();
        for thread in 0..columns[0].len() {
            let mut row: Row = columns.iter().map(|column| column[thread]).collect();
            let results = (0..signature.dst.len()).map(|it| self.graph.simplified(op, &row, it));
            let results: Option<Row> = results.collect();
            if results.is_none() && commutes(op) {
                row.swap(0, 1);
                if !rows.contains(&row) {
                    row.swap(0, 1);
                }
            }
            known.push(results.ok_or_else(|| rows.insert_full(row).0));
        }
        let mut order = Vec::from_iter(0..rows.len());
        if sorted {
            order.sort_by_key(|&it| &rows[it]);
        }
        let is_scalar = is_integer(op)
            && rows.len() <= self.known.threads.div_ceil(WARP).max(2)
            && !rows.iter().flatten().any(|it| matches!(it, Cell::Part(..)));
        let mut computed = vec![Row::new(); rows.len()];
        for chunk in order.chunks(if is_scalar { 1 } else { self.known.lanes }) {
            for (result, &width) in signature.dst.iter().enumerate() {
                let id = match op {
                    Op::Convert(ConvertOp::Pack { part, .. }) if chunk.len() > 1 => {
                        let parts = chunk.iter().flat_map(|&it| rows[it].iter().copied());
                        self.graph.assemble(part, parts.collect())
                    }
                    _ => {
                        let operands = signature.src.iter().enumerate().map(|(index, &width)| {
                            let cells = chunk.iter().map(|&it| rows[it][index]);
                            self.graph.assemble(width, cells.collect())
                        });
                        let operands = operands.collect();
                        self.graph.add(Node::Apply { op, operands, result })
                    }
                };
                for (index, &row) in chunk.iter().enumerate() {
                    computed[row].push(cell_of(id, chunk.len(), index, width));
                }
            }
        }
        let column = |result: usize| {
            let cell =
                |it: &Result<Row, usize>| it.as_ref().unwrap_or_else(|&it| &computed[it])[result];
            known.iter().map(cell).collect()
        };
        (0..signature.dst.len()).map(column).collect()
    }
}
