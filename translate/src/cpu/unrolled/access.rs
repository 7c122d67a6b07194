//! Loads and stores. Shared memory is only a table of cells, and a load makes no code until its
//! value is needed.

use super::Outcome;
use super::graph::{Cell, Id, Node, Store, size};
use super::walk::{WARP, Walk};
use crate::ir::{Access, Consistency, Instruction, Operand, Space, Width};
use std::collections::BTreeMap;

/// Offsets stay far from overflow.
const MAX_OFFSET: i64 = 1 << 40;

fn displacement(access: Access, index: usize) -> i64 {
    access.offset.wrapping_add((index * size(access.width)) as i64)
}

/// In the parameters or in shared memory.
fn fixed(address: Cell, displacement: i64) -> Outcome<u32> {
    let Cell::Constant(address) = address else { return Err("an unknown index") };
    let address = (address as u32).wrapping_add(displacement as u32);
    if address < anywarp_contract::cpu::SHARED_BYTES { Ok(address) } else { Err("a wild index") }
}

fn based(address: Cell, displacement: i64) -> Outcome<(Id, i64)> {
    let Cell::Scalar(base, offset) = address else { return Err("a scattered access") };
    let offset = (offset as i64).wrapping_add(displacement);
    if (-MAX_OFFSET..MAX_OFFSET).contains(&offset) {
        Ok((base, offset))
    } else {
        Err("a wild offset")
    }
}

impl Walk<'_> {
    pub fn load(&mut self, access: Access, instruction: &Instruction) -> Outcome {
        let addresses = self.addresses(access, instruction.src[0]);
        for (index, &dst) in instruction.dst.iter().enumerate() {
            let (by, mut column) = (displacement(access, index), Vec::new());
            for (position, &address) in addresses.iter().enumerate() {
                column.push(match access.space {
                    Space::Param => self.parameter(fixed(address, by)?, access.width),
                    Space::Shared => match self.shared.get(&fixed(address, by)?) {
                        Some(&(cell, width)) if width == access.width => cell,
                        _ => return Err("a load of shared memory that matches no store"),
                    },
                    _ => self.global(access, based(address, by)?, self.threads[position])?,
                });
            }
            self.define(dst, column);
        }
        Ok(())
    }

    fn addresses(&mut self, access: Access, operand: Operand) -> Vec<Cell> {
        let mut addresses = self.column(operand);
        self.load_as_scalars(&mut addresses, access.space.address_width());
        addresses
    }

    /// Where each warp has loaded one value, arithmetic on it can stay scalar.
    pub fn load_as_scalars(&mut self, column: &mut [Cell], width: Width) {
        let is_loaded = |it: &Cell| matches!(*it, Cell::Part(id, _) if matches!(self.graph.nodes[id], Node::Memory { .. }));
        let is_alike = |(cells, threads): (&[Cell], &[usize])| {
            cells[0] == cells[1] || threads[0] / WARP != threads[1] / WARP
        };
        if column.iter().all(is_loaded)
            && column.windows(2).zip(self.threads.windows(2)).all(is_alike)
        {
            column
                .iter_mut()
                .for_each(|it| *it = Cell::Scalar(self.graph.assemble(width, vec![*it]), 0));
        }
    }

    fn parameter(&mut self, offset: u32, width: Width) -> Cell {
        let offset = self.known.parameters + offset as usize;
        let word = |at| self.known.sizes.get(&((offset + at) as u32)).map(|&it| u64::from(it));
        match (width, word(0), word(4)) {
            (Width::B32, Some(word), _) => Cell::Constant(word),
            (Width::B64, Some(low), Some(high)) => Cell::Constant(high << 32 | low),
            _ => Cell::Scalar(self.graph.add(Node::Argument(offset, width)), 0),
        }
    }

    fn global(
        &mut self,
        access: Access,
        (base, offset): (Id, i64),
        thread: usize,
    ) -> Outcome<Cell> {
        let is_fixed = access.consistency == Consistency::ReadOnly;
        let stores = (!is_fixed).then_some(self.graph.store_steps.len());
        let (memory, width) = (self.graph.add(Node::Memory { base, stores }), access.width);
        if let Some((condition, truth)) = self.side {
            let Cell::Scalar(condition, _) = self.cell(condition, thread) else {
                return Err("a load on an unknown condition");
            };
            let load = Node::LoadIf { memory, offset, width, condition, truth };
            return Ok(Cell::Scalar(self.graph.add(load), 0));
        }
        self.graph.read.entry(base).or_default().push(offset..offset + size(width) as i64);
        Ok(Cell::Part(memory, offset))
    }

    pub fn store(&mut self, access: Access, src: &[Operand]) -> Outcome {
        let (width, bytes) = (access.width, size(access.width));
        let mut places = BTreeMap::new();
        for (position, address) in self.addresses(access, src[0]).into_iter().enumerate() {
            for (index, &value) in src[1..].iter().enumerate() {
                let (cell, by) =
                    (self.cell(value, self.threads[position]), displacement(access, index));
                if access.space != Space::Shared {
                    places.insert(based(address, by)?, cell);
                    continue;
                }
                let start = fixed(address, by)?;
                let near = self.shared.range(start.saturating_sub(15)..start + bytes as u32);
                let hit = near.filter(|&(&at, it)| at + size(it.1) as u32 > start).map(|it| *it.0);
                for at in Vec::from_iter(hit) {
                    self.shared.remove(&at);
                }
                self.shared.insert(start, (cell, width));
            }
        }
        if places.is_empty() {
            return Ok(());
        }
        let places = Vec::from_iter(places);
        for mut run in places.chunk_by(|a, b| (a.0.0, a.0.1 + bytes as i64) == b.0) {
            while let [((base, offset), _), ..] = *run {
                let count = (1 << run.len().ilog2()).min((4 * self.known.lanes / bytes).max(1));
                let value =
                    self.graph.assemble(width, run[..count].iter().map(|it| it.1).collect());
                self.graph.stores.push(Store { step: self.graph.step, base, offset, value, count });
                run = &run[count..];
            }
        }
        self.graph.store_steps.push(self.graph.step);
        self.graph.step += 1;
        Ok(())
    }
}
