//! Graphs that kernels launch.
//!
//! Kernels only note their launches in their graph's [`Environment`]. When that graph has ended, the
//! stream's steering thread runs them, depth first, with each graph's tail launches after its others.

use super::executable::{Culprit, Flaw};
use super::plan::Plan;
use super::submit::command;
use super::{KernelNode, NodeType, UserObject, Work};
use crate::module::children::Environment;
use crate::{Context, Handle, Result, Stream, fail};
use anywarp_device::Queue;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

/// A graph that keeps launching more than one would otherwise fill the host's memory.
const MOST_PENDING: usize = 1 << 16;

type Graphs = Arc<BTreeMap<Handle, Arc<Uploaded>>>;

/// A launch from the host keeps these as they were, so a later upload takes effect in stream order.
static UPLOADED: LazyLock<Mutex<Graphs>> = LazyLock::new(Mutex::default);

/// An executable as it was last uploaded.
struct Uploaded {
    context: Arc<Context>,
    works: Vec<Work>,
    _objects: Vec<Arc<UserObject>>,
}

pub fn needs_environment(work: &Work) -> bool {
    matches!(work, Work::Kernel(kernel) if kernel.prepared.needs_environment())
}

fn bind(work: &mut Work, environment: &Arc<Environment>) {
    if let Work::Kernel(kernel) = &*work
        && let KernelNode { prepared, .. } = &**kernel
        && prepared.needs_environment()
    {
        *work = Work::kernel(prepared.within(environment));
    }
}

/// Gives the context of a plan that kernels may launch.
pub fn check(plan: &Plan, culprit: &mut Culprit) -> Result<Arc<Context>> {
    let mut steps = Vec::new();
    plan.for_each_step(&mut |step| steps.push(step));
    let Some(home) = steps.iter().find_map(|step| step.work.context()) else {
        fail!(InvalidValue, "a graph for the device needs a kernel, a copy or a set");
    };
    for step in steps {
        let (flaw, what) = match (&step.work, step.work.node_type()) {
            (Work::Copy(_, copy), _) if copy.has_pageable_side() => {
                (Flaw::Operation, "a copy of pageable memory".into())
            }
            (work, NodeType::Kernel | NodeType::Memcpy | NodeType::Memset) => {
                if work.context().is_some_and(|it| it.id == home.id) {
                    continue;
                }
                (Flaw::Contexts, "nodes of two contexts".into())
            }
            (_, other) => (Flaw::Operation, format!("a node of type {other:?}")),
        };
        *culprit = Culprit { node: step.node, flaw };
        fail!(InvalidValue, "a graph for the device cannot have {what}");
    }
    Ok(home.clone())
}

pub fn upload(executable: Handle, plan: &Plan, context: &Arc<Context>) {
    let (mut works, _objects) = (Vec::new(), super::demands::Demands::of(plan).objects);
    plan.for_each_step(&mut |step| works.push(step.work.clone()));
    let graph = Arc::new(Uploaded { context: context.clone(), works, _objects });
    let earlier = Arc::make_mut(&mut UPLOADED.lock()).insert(executable, graph);
    drop(earlier);
}

pub fn forget(executable: Handle) {
    let earlier = Arc::make_mut(&mut UPLOADED.lock()).remove(&executable);
    drop(earlier);
}

/// One launch from the host, of a graph whose kernels may launch others.
pub struct Launcher {
    graphs: Graphs,
    listing: Arc<[(Handle, usize)]>,
    environment: Arc<Environment>,
}

impl Launcher {
    pub fn new(executable: Handle) -> Self {
        let graphs = UPLOADED.lock().clone();
        let listing: Arc<[_]> = graphs.iter().map(|(&it, graph)| (it, graph.context.id)).collect();
        let current = if graphs.contains_key(&executable) { executable } else { 0 };
        Self { environment: Environment::new(current, listing.clone()), graphs, listing }
    }

    pub fn bind(&self, plan: &mut Plan) {
        for step in &mut plan.steps {
            bind(&mut step.work, &self.environment);
            step.inner.iter_mut().for_each(|inner| self.bind(inner));
        }
    }

    /// For a stream that has been given the bound plan.
    ///
    /// # Safety
    /// The memory that the launched graphs use stays valid until they have run.
    pub unsafe fn enqueue(self, stream: &Stream) -> Result<()> {
        let home = stream.context.clone();
        let steer = move |queue: &dyn Queue| {
            // SAFETY: the caller's promise.
            unsafe { self.run(&home, queue) }.map_err(|it| super::steering::late("a graph", it))
        };
        Ok(stream.queue().steer(Box::new(steer))?)
    }

    unsafe fn run(self, home: &Context, queue: &dyn Queue) -> Result<()> {
        queue.finish()?;
        let mut pending = Vec::from_iter(self.environment.take_launched().rev());
        while let Some((&handle, graph)) =
            pending.pop().and_then(|it| self.graphs.get_key_value(&it))
        {
            if home.monitor.has_stopped() || graph.context.monitor.has_stopped() {
                break;
            }
            let environment = Environment::new(handle, self.listing.clone());
            // SAFETY: the caller's promise.
            unsafe {
                if graph.context.id == home.id {
                    graph.run(&environment, queue)?;
                } else {
                    let abroad = Stream::internal(graph.context.clone())?;
                    let outcome = graph.run(&environment, abroad.queue());
                    let ended = abroad.queue().finish();
                    abroad.retire();
                    outcome.and(Ok(ended?))?;
                }
            }
            pending.extend(environment.take_launched().rev());
            if pending.len() > MOST_PENDING {
                fail!(LaunchFailed, "its kernels have over {MOST_PENDING} graphs pending");
            }
        }
        Ok(())
    }
}

impl Uploaded {
    /// Waits if its kernels may launch more.
    unsafe fn run(&self, environment: &Arc<Environment>, queue: &dyn Queue) -> Result<()> {
        for mut work in self.works.iter().cloned() {
            bind(&mut work, environment);
            // SAFETY: the caller vouches for the graph's memory.
            command(&work).map_or(Ok(()), |it| unsafe { queue.submit(it) })?;
        }
        if self.works.iter().any(needs_environment) { Ok(queue.finish()?) } else { Ok(()) }
    }
}
