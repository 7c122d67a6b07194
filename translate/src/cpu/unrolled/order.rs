//! Decides when each node is computed. Within a step, that is just before its first use, which
//! takes one vector at a time through all of the step's instructions and so needs few registers.

use super::graph::{Graph, Id, Store};

pub enum Task<'a> {
    /// The node and whatever it still needs.
    Compute(Id),
    Store(&'a Store),
}

/// What to compute once for a run of blocks, and what to do for each.
pub fn plan(graph: &Graph) -> (Vec<Id>, Vec<Task<'_>>) {
    let (facts, count) = (&graph.facts, graph.nodes.len());
    // For a node that a store needs: the last step that uses it, and whether each block does.
    let mut uses: Vec<Option<(usize, bool)>> = vec![None; count];
    let note = |it: &mut Option<(usize, bool)>, step: usize, varies: bool| {
        *it = Some(it.map_or((step, varies), |old| (old.0.max(step), old.1 || varies)))
    };
    for store in &graph.stores {
        note(&mut uses[store.base], store.step, true);
        note(&mut uses[store.value], store.step, true);
    }
    for id in (0..count).rev() {
        for input in uses[id].map(|_| graph.nodes[id].inputs()).into_iter().flatten() {
            note(&mut uses[input], facts[id].step, facts[id].varies);
        }
    }
    let once = (0..count).filter(|&id| !facts[id].varies && uses[id].is_some_and(|it| it.1));
    let outlives = |&id: &Id| facts[id].varies && uses[id].is_some_and(|it| it.0 > facts[id].step);
    let computed = (0..count).filter(outlives).map(|id| (facts[id].step, Task::Compute(id)));
    let stores = graph.stores.iter().map(|it| (it.step, Task::Store(it)));
    let mut tasks = Vec::from_iter(computed.chain(stores));
    tasks.sort_by_key(|it| it.0);
    (once.collect(), tasks.into_iter().map(|it| it.1).collect())
}
