//! A graph in Graphviz's language.

use super::{Graph, Work};
use std::fmt::Write;

fn details(work: &Work) -> String {
    let show = |[x, y, z]: [usize; 3]| format!("{x}x{y}x{z}");
    match work {
        Work::Kernel(kernel) => {
            let shape = kernel.prepared.shape;
            let [grid, block] = [shape.grid, shape.block].map(|it| show(it.map(|size| size as _)));
            format!("grid {grid}, block {block}, {} shared bytes", shape.dynamic_shared_bytes)
        }
        Work::Copy(_, copy) => {
            let (from, to) = (copy.transfer.from.address, copy.transfer.to.address);
            format!("{} bytes from {from:#x} to {to:#x}", show(copy.extent))
        }
        Work::Set(_, set) => {
            let (bytes, to) = (show(set.fill.extent), set.fill.to.address);
            format!("{bytes} bytes at {to:#x} to {:02x?}", &set.fill.pattern[..set.element_bytes])
        }
        Work::Host(host) => format!("function {:p}, data {:#x}", host.function, host.data),
        Work::Wait(event) | Work::Record(event) => format!("event {:#x}", event.handle),
        Work::Allocate(block, bytes) => format!("{bytes} bytes at {:#x}", block.start),
        Work::Free(block) => format!("{:#x}", block.start),
        Work::Batch(batch) => format!("{} operations", batch.operations.len()),
        Work::Conditional(it) => format!("handle {:#x}", it.condition.handle),
        Work::Library(..) => "a library's call".into(),
        Work::Empty | Work::Child(_) => String::new(),
    }
}

impl Graph {
    /// With `detailed`, each node also shows its handle and its parameters.
    pub fn to_dot(&self, detailed: bool) -> String {
        let mut text = String::from("digraph dot {\n");
        self.write_cluster(&mut text, detailed);
        text + "}\n"
    }

    fn write_cluster(&self, text: &mut String, detailed: bool) {
        let (state, graph) = (self.state.lock(), self.handle);
        let _ = writeln!(text, "subgraph cluster_{graph:x} {{\nlabel=\"graph {graph:#x}\"");
        for (index, node) in state.nodes.values().enumerate() {
            let (handle, work) = (node.handle, &node.work);
            let mut label = format!("{index}: {:?}", work.node_type());
            let _ = match work {
                Work::Kernel(kernel) => write!(label, " {}", kernel.prepared.function.kernel.name),
                Work::Child(child) => write!(label, " {:#x}", child.handle),
                Work::Conditional(it) => write!(label, " {:?} {:x?}", it.construct, it.handles),
                _ => Ok(()),
            };
            if detailed {
                let _ = write!(label, "\\nnode {handle:#x}\\n{}", details(work));
            }
            let _ = writeln!(text, "n{handle:x} [label=\"{label}\"];");
            for edge in state.edges.dependencies(handle) {
                let _ = writeln!(text, "n{:x} -> n{handle:x};", edge.node);
            }
        }
        text.push_str("}\n");
        state.children().for_each(|child| child.write_cluster(text, detailed));
    }
}
