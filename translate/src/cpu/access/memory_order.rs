//! Finds the vector accesses that need no transposition.
//!
//! A load of `float4` gives four registers: every lane's `x`, every lane's `y`, and so on. If the same
//! is done to each of the four, and the results are only stored, it does not matter which register
//! holds which element. The first may as well hold the first quarter of the warp's memory:
//!
//! ```text
//! a, b = load.v2 [p]         a = x0 y0 x1 y1 ...     b = x16 y16 x17 y17 ...
//! c = a * s;  d = b * s      the same instructions, with `s` uniform
//! store.v2 [q], c, d         two plain stores
//! ```
//!
//! So the search starts at each store's values, as a bundle, and goes back through the block to the
//! loads. Bundles that share an instruction stand or fall together.

use super::{Analysis, bytes_of, shape_of, stride, weak_access};
use crate::analysis::divergence::shape::Shape;
use crate::ir::{Block, Body, Instruction, Operand, Reg};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

type Bundle = SmallVec<[Operand; 4]>;

/// The registers that hold a run of memory, and not an element of each lane.
pub fn in_memory_order(kernel: &Body, analysis: &Analysis) -> FxHashSet<Reg> {
    let mut uses = vec![0; kernel.registers.len()];
    for block in &kernel.blocks {
        let carried = block.phis.iter().flat_map(|phi| &phi.incoming).map(|&(_, value)| value);
        block
            .operands()
            .chain(carried)
            .filter_map(Operand::reg)
            .for_each(|it| uses[it.index()] += 1);
    }
    let mut found = FxHashSet::default();
    for block in &kernel.blocks {
        let stores =
            block.instructions.iter().filter(|it| it.dst.is_empty() && is_run(analysis, it));
        let mut search = Search { block, analysis, homes: Default::default(), nodes: Vec::new() };
        search.run(stores.map(|store| store.src[1..].into()).collect());
        found.extend(search.survivors(&uses));
    }
    found
}

fn is_run(analysis: &Analysis, it: &Instruction) -> bool {
    weak_access(it).is_some_and(|access| {
        access.count > 1 && stride(analysis, it.src[0]) == Some(bytes_of(access))
    })
}

/// One load or store, or the same arithmetic for each element.
struct Node {
    instructions: SmallVec<[usize; 4]>,
    is_sound: bool,
    /// How many operands of other nodes are its results.
    uses: usize,
    neighbours: Vec<usize>,
}

struct Search<'a> {
    block: &'a Block,
    analysis: &'a Analysis,
    /// The instruction that defines each of the block's registers, and which result it is.
    homes: FxHashMap<Operand, (usize, usize)>,
    nodes: Vec<Node>,
}

impl Search<'_> {
    fn add(&mut self, instructions: SmallVec<[usize; 4]>) -> usize {
        self.nodes.push(Node { instructions, is_sound: true, uses: 0, neighbours: Vec::new() });
        self.nodes.len() - 1
    }

    fn run(&mut self, stored: Vec<Bundle>) {
        let all = &self.block.instructions;
        for (index, instruction) in all.iter().enumerate().filter(|_| !stored.is_empty()) {
            let results = instruction.dst.iter().enumerate();
            self.homes.extend(results.map(|(result, &reg)| (reg.into(), (index, result))));
        }
        let mut work = Vec::from_iter(stored.into_iter().map(|it| (self.add(SmallVec::new()), it)));
        let mut owners = FxHashMap::<usize, usize>::default();
        while let Some((user, bundle)) = work.pop() {
            if !self.analysis.varies(bundle[0]) && bundle.iter().all(|&it| it == bundle[0]) {
                continue;
            }
            let Some(instructions) = self.definitions(&bundle) else {
                self.nodes[user].is_sound = false;
                continue;
            };
            let node = match instructions.iter().find_map(|it| owners.get(it)) {
                Some(&node) => node,
                None => {
                    let node = self.add(instructions.clone());
                    owners.extend(instructions.iter().map(|&it| (it, node)));
                    let first = &all[instructions[0]];
                    let operands = (0..first.src.len()).filter(|_| first.op.is_arithmetic());
                    let column =
                        |at: usize| instructions.iter().map(|&it| all[it].src[at]).collect();
                    work.extend(operands.map(|at| (node, column(at))));
                    node
                }
            };
            self.nodes[user].is_sound &= self.nodes[node].instructions == instructions;
            self.nodes[user].neighbours.push(node);
            self.nodes[node].neighbours.push(user);
            self.nodes[node].uses += bundle.len();
        }
    }

    /// The load whose results these are, or the like instructions of which each gives one.
    fn definitions(&self, bundle: &[Operand]) -> Option<SmallVec<[usize; 4]>> {
        let all = &self.block.instructions;
        let is_vector = |it: &Operand| shape_of(self.analysis, *it) == Some(&Shape::Varying);
        let homes = bundle.iter().map(|it| self.homes.get(it).copied().filter(|_| is_vector(it)));
        let homes: SmallVec<[_; 4]> = homes.collect::<Option<_>>()?;
        let (first, result) = homes[0];
        if is_run(self.analysis, &all[first]) {
            let is_whole =
                all[first].dst.iter().map(|&it| Operand::Reg(it)).eq(bundle.iter().copied());
            return is_whole.then(|| [first][..].into());
        }
        let is_alike = |(at, home): (usize, &(usize, usize))| {
            (all[home.0].op, home.1) == (all[first].op, result) && !homes[..at].contains(home)
        };
        (all[first].op.is_arithmetic() && homes.iter().enumerate().all(is_alike))
            .then(|| homes.iter().map(|it| it.0).collect())
    }

    fn results(&self, node: &Node) -> impl Iterator<Item = Reg> {
        node.instructions.iter().flat_map(|&it| &self.block.instructions[it].dst).copied()
    }

    fn survivors(&self, uses: &[usize]) -> Vec<Reg> {
        let stands = |node: &Node| {
            node.is_sound
                && self.results(node).map(|it| uses[it.index()]).sum::<usize>() == node.uses
        };
        let mut standing = Vec::from_iter(self.nodes.iter().map(stands));
        let mut fallen = Vec::from_iter((0..standing.len()).filter(|&it| !standing[it]));
        while let Some(node) = fallen.pop() {
            let neighbours = self.nodes[node].neighbours.iter().copied();
            fallen.extend(neighbours.filter(|&it| std::mem::take(&mut standing[it])));
        }
        let nodes = self.nodes.iter().zip(standing).filter(|it| it.1);
        nodes.flat_map(|(node, _)| self.results(node)).collect()
    }
}
