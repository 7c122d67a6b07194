//! Builds a vector from cells. Its sources are shuffled into place in pairs, and then blended.

use super::emit::Emitter;
use super::graph::{Cell, Id, Node, size};
use crate::ir::Width;
use crate::llvm::{Builder, Type, Value};
use crate::lower;
use indexmap::IndexMap;

/// A value, and for some of the result's cells their index and their offset in it.
pub struct Source {
    pub value: Value,
    pub cells: Vec<(usize, usize)>,
}

impl Emitter<'_, '_> {
    /// With `unflushed`, a cell may be a subnormal f32 where it should be zero.
    pub fn assemble(&mut self, width: Width, cells: &[Cell], unflushed: bool) -> Value {
        let b = self.b;
        let lanes = if cells.len() == 1 { 1 } else { cells.len().next_power_of_two().max(4) };
        let ty = Type::of(width).with_lanes(lanes as u32);
        let mut groups = IndexMap::<Option<Id>, Vec<(usize, i64)>>::new();
        for (index, &cell) in cells.iter().enumerate() {
            let number = match cell {
                Cell::Constant(bits) | Cell::Scalar(_, bits) => bits as i64,
                Cell::Part(_, at) => at,
            };
            groups.entry(cell.node()).or_default().push((index, number));
        }
        let mut sources = Vec::new();
        for (node, members) in groups {
            let numbers = || {
                let mut numbers = vec![members[0].1 as u64; lanes];
                members.iter().for_each(|&(index, number)| numbers[index] = number as u64);
                if lanes == 1 { b.int(ty, numbers[0]) } else { b.ints(Type::of(width), numbers) }
            };
            let in_place = members.iter().map(|it| (it.0, it.0 * size(width))).collect();
            let Some(id) = node else {
                sources.push(Source { value: numbers(), cells: in_place });
                continue;
            };
            let mut value = self.value(id);
            if unflushed
                && members.iter().all(|it| it.1 % 4 == 0 && (it.1 == 0 || value.ty.lanes > 1))
            {
                value = lower::before_flush(b, value);
            }
            if let Node::Memory { base, .. } = self.graph.nodes[id] {
                sources.extend(self.windows(value, base, size(width), members));
            } else if value.ty.lanes > 1 {
                let cells = members.iter().map(|&(index, at)| (index, at as usize)).collect();
                sources.push(Source { value, cells });
            } else {
                let mut value = b.splat(value, ty.lanes);
                if members.iter().any(|it| it.1 != 0) {
                    value = b.add(value, numbers());
                }
                sources.push(Source { value, cells: in_place });
            }
        }
        let is_whole = |it: &Source| {
            it.value.ty.element == ty.element && it.cells.iter().all(|it| it.1 % 4 == 0)
        };
        let origins =
            sources.iter().all(is_whole).then(|| Vec::from_iter(sources.iter().map(|it| it.value)));
        let joined = join(b, ty, sources);
        origins.filter(|_| width == Width::B32).map_or(joined, |it| lower::moved(b, &it, joined))
    }
}

fn join(b: &Builder<'_>, ty: Type, sources: Vec<Source>) -> Value {
    let bytes = ty.bits().div_ceil(8) as usize;
    let offsets = sources.iter().flat_map(|it| &it.cells).fold(bytes, |all, it| all | it.1);
    // The widest element that all cells are made of.
    let unit = 1 << offsets.trailing_zeros();
    let (element, each) = (Type::int(ty.bits() / (bytes / unit) as u32), bytes / unit);
    let length = ty.lanes as usize * each;
    // Each with its element for each of the result's.
    let mut parts: Vec<(Value, Vec<Option<u32>>)> = Vec::new();
    for Source { value, cells } in sources {
        let mut picks = vec![None; length];
        for (index, at) in cells {
            (0..each).for_each(|it| picks[index * each + it] = Some((at / unit + it) as u32));
        }
        let count = value.ty.bits() * value.ty.lanes / element.bits();
        parts.push((b.bitcast(value, element.with_lanes(count)), picks));
    }
    if length == 1 {
        let (value, pick) = (parts[0].0, parts[0].1[0].expect("it has its one cell"));
        return if value.ty.lanes == 1 { value } else { b.extract(value, b.i32(pick)) };
    }
    let is_in_place = |(value, picks): &(Value, Vec<Option<u32>>)| {
        value.ty.lanes as usize == length
            && (0..).zip(picks).all(|(index, pick)| pick.is_none_or(|it| it == index))
    };
    while parts.len() > 1 || !is_in_place(&parts[0]) {
        parts = parts.chunks(2).map(|pair| merge(b, &pair[0], &pair[pair.len() - 1])).collect();
    }
    b.bitcast(parts[0].0, ty)
}

type Part = (Value, Vec<Option<u32>>);

fn merge(b: &Builder<'_>, x: &Part, y: &Part) -> Part {
    let lanes = x.0.ty.lanes.max(y.0.ty.lanes).max(2);
    let widened = |value: Value| match value.ty.lanes {
        1 => b.splat(value, lanes),
        own if own == lanes => value,
        own => b.permute(value, (0..lanes).map(|lane| lane.min(own))),
    };
    let picks = Vec::from_iter(x.1.iter().zip(&y.1).map(|(x, y)| x.or(y.map(|it| lanes + it))));
    let value = b.shuffle_some(widened(x.0), widened(y.0), &picks);
    (value, (0..).zip(picks).map(|(index, pick)| pick.map(|_| index)).collect())
}
