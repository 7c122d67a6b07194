//! Executable graphs.

use super::plan::{Cycle, Plan, Step};
use super::replay::Replay;
use super::update::{self, Mismatch};
use super::{Graph, NodeType, Owner, Work, checked, on_device};
use crate::handle::{self, Handle, Table};
use crate::observer::{self, Resource};
use crate::{Context, Error, Result, Status, Stream, fail, refusal, timeline};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::sync::Arc;

static EXECUTABLES: Table<Arc<Executable>> = Table::new("executable graph");

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether a launch frees what the last one left allocated.
    pub frees_on_launch: bool,
    pub uses_node_priority: bool,
    /// Whether kernels may launch it.
    pub is_for_device: bool,
}

/// Why a graph cannot be instantiated, with the numbers of `CUgraphInstantiateResult`.
#[derive(Clone, Copy, Default)]
pub enum Flaw {
    #[default]
    Other = 1,
    Structure = 2,
    Operation = 3,
    Contexts = 4,
    UnusedHandle = 5,
}

#[derive(Clone, Copy, Default)]
pub struct Culprit {
    /// 0 if no node is at fault.
    pub node: Handle,
    pub flaw: Flaw,
}

pub struct Executable {
    handle: Handle,
    pub options: Options,
    /// The context of one that kernels may launch.
    home: Option<Arc<Context>>,
    state: Mutex<(Plan, Replay)>,
}

impl From<Cycle> for Error {
    fn from(Cycle(node): Cycle) -> Self {
        Self::new(Status::InvalidValue, format!("the graph has a cycle, at or before {node:#x}"))
    }
}

impl Graph {
    /// The graph's plan, if an executable other than `holder` may have it.
    fn plan_for(&self, holder: Option<&Executable>, culprit: &mut Culprit) -> Result<Plan> {
        let state = self.state.lock();
        if state.owner == Owner::Capture {
            drop(state);
            timeline::spoil_capture_into(self.handle);
            fail!(CaptureUnsupported, "the graph is still being captured");
        }
        let is_holder = holder.is_some_and(|it| std::ptr::eq(it, state.executable.as_ptr()));
        if state.executable.strong_count() != 0 && !is_holder {
            state.forbid_memory_nodes("have two executables at once")?;
            state.forbid_conditionals("have two executables at once")?;
        }
        state.check_bodies(None, &mut FxHashSet::default(), culprit)?;
        // The refused kernel may be one that this graph should have had.
        refusal::check()?;
        let blame = |found: &Cycle| *culprit = Culprit { node: found.0, flaw: Flaw::Structure };
        Ok(Plan::of_locked(&state).inspect_err(blame)?)
    }

    /// If the graph has a cycle, the culprit is a node that it holds up.
    pub fn instantiate(&self, options: Options, culprit: &mut Culprit) -> Result<Handle> {
        self.forbid_body("be instantiated")?;
        let plan = self.plan_for(None, culprit)?;
        let home = options.is_for_device.then(|| on_device::check(&plan, culprit)).transpose()?;
        let state = Mutex::new((plan, Replay::default()));
        let handle = handle::fresh();
        let executable = Arc::new(Executable { handle, options, home, state });
        self.state.lock().executable = Arc::downgrade(&executable);
        EXECUTABLES.insert(handle, executable);
        observer::tell(Resource::Instantiated { graph: self.handle, executable: handle });
        Ok(handle)
    }
}

impl Executable {
    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        checked(EXECUTABLES.get(handle))
    }

    /// Its launches still run.
    pub fn destroy(handle: Handle) -> Result<()> {
        checked(EXECUTABLES.remove(handle))?.home.as_ref().inspect(|_| on_device::forget(handle));
        Ok(())
    }

    /// Takes over the graph's work, or says why not and stays as it was.
    pub fn update(self: &Arc<Self>, graph: &Graph) -> Result<Option<Mismatch>> {
        graph.forbid_body("update an executable")?;
        let new = graph.plan_for(Some(self), &mut Culprit::default())?;
        let (plan, replay) = &mut *self.state.lock();
        match plan.updated(&new, self.options.uses_node_priority) {
            Ok(updated) => *plan = updated,
            Err(mismatch) => return Ok(Some(mismatch)),
        }
        replay.expire();
        graph.state.lock().executable = Arc::downgrade(self);
        Ok(None)
    }

    fn with_step<T>(&self, node: Handle, action: impl FnOnce(&mut Step) -> Result<T>) -> Result<T> {
        Graph::of_node(node)?;
        let (plan, replay) = &mut *self.state.lock();
        replay.expire();
        match plan.find(node) {
            Some(step) => action(step),
            None => fail!(InvalidValue, "the executable was not made from the node {node:#x}"),
        }
    }

    pub fn work_of(&self, node: Handle) -> Result<Work> {
        self.with_step(node, |step| Ok(step.work.clone()))
    }

    /// For any type of node but a child graph.
    pub fn set_work(&self, node: Handle, work: Work) -> Result<()> {
        self.with_step(node, |step| {
            step.work.expect(work.node_type())?;
            if let (Work::Copy(_, old), Work::Copy(_, new)) = (&step.work, &work)
                && [old, new].iter().any(|copy| copy.extent[1..] != [1, 1])
            {
                fail!(InvalidValue, "only a one-dimensional copy can be changed in an executable");
            }
            if update::obstacle(&step.work, &work).is_some() {
                fail!(InvalidValue, "the node cannot change its context, device or shape");
            }
            step.work = work;
            Ok(())
        })
    }

    pub fn set_child(&self, node: Handle, graph: &Graph) -> Result<()> {
        let new = graph.plan_for(Some(self), &mut Culprit::default())?;
        self.with_step(node, |step| {
            step.work.expect(NodeType::Graph)?;
            let child = &mut step.inner[0];
            match child.updated(&new, self.options.uses_node_priority) {
                Ok(updated) => *child = updated,
                Err(Mismatch { change, .. }) => {
                    fail!(GraphExecUpdateFailure, "the child graph differs in its {change:?}")
                }
            }
            Ok(())
        })
    }

    /// Reads or changes whether a node runs.
    pub fn enabled<T>(&self, node: Handle, action: impl FnOnce(&mut bool) -> T) -> Result<T> {
        self.with_step(node, |step| match step.work.node_type() {
            NodeType::Kernel | NodeType::Memcpy | NodeType::Memset => Ok(action(&mut step.enabled)),
            other => fail!(InvalidValue, "a node of type {other:?} cannot be disabled"),
        })
    }

    /// A node's code is on its device from the moment that it is added, so this concerns only memory
    /// and what kernels launch.
    pub fn upload(&self, stream: &Stream) -> Result<()> {
        stream.forbid_capture("uploading a graph")?;
        let (plan, replay) = &mut *self.state.lock();
        self.home.iter().for_each(|home| on_device::upload(self.handle, plan, home));
        replay.upload(plan, stream)
    }

    /// # Safety
    /// The memory that the nodes name, and that their kernels touch, is still valid.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        stream.forbid_capture("launching a graph")?;
        let (plan, replay) = &mut *self.state.lock();
        self.home.iter().for_each(|home| on_device::upload(self.handle, plan, home));
        // SAFETY: the caller's promise.
        unsafe { replay.run(self.handle, plan, stream, self.options.frees_on_launch) }
            .inspect_err(refusal::note_graph)
    }
}
