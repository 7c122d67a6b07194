//! One run of a graph, as its kernels see it: which graph it is, and which graphs they launch.

use super::{Root, fill_in};
use crate::Handle;
use crate::module::Prepared;
use anywarp_device::Launch;
use anywarp_ptx::Global;
use parking_lot::Mutex;
use std::sync::Arc;

pub struct Environment {
    /// 0 for a graph that only the host can launch.
    current: Handle,
    /// The graphs that kernels may launch, each with the id of its context.
    uploaded: Arc<[(Handle, usize)]>,
    /// Each with whether it is a tail launch.
    launched: Mutex<Vec<(Handle, bool)>>,
}

impl Environment {
    pub fn new(current: Handle, uploaded: Arc<[(Handle, usize)]>) -> Arc<Self> {
        Arc::new(Self { current, uploaded, launched: Mutex::default() })
    }

    /// For a kernel of this context. A graph can relaunch itself only once.
    pub(super) fn launchable(&self, context: usize) -> impl Iterator<Item = Handle> {
        let has_relaunched = self.launched.lock().iter().any(|it| it.0 == self.current);
        let own = self.uploaded.iter().filter(move |it| it.1 == context).map(|it| it.0);
        own.filter(move |&graph| !has_relaunched || graph != self.current)
    }

    pub(super) fn note(&self, graph: Handle, is_tail: bool) {
        self.launched.lock().push((graph, is_tail));
    }

    /// What its kernels have launched, in the order in which that must run.
    pub fn take_launched(&self) -> impl DoubleEndedIterator<Item = Handle> + use<> {
        let mut launched = std::mem::take(&mut *self.launched.lock());
        launched.sort_by_key(|&(_, is_tail)| is_tail);
        launched.into_iter().map(|(graph, _)| graph)
    }
}

impl Prepared {
    /// Whether its kernel launches graphs, or asks which one it is in.
    pub fn needs_environment(&self) -> bool {
        let description = self.function.kernel.try_description();
        description.is_ok_and(|it| it.globals.contains(&Global::CurrentGraph))
    }

    pub fn within(&self, environment: &Arc<Environment>) -> Self {
        let mut launch = Launch::clone(&self.launch());
        let function = self.function.clone();
        fill_in(&mut launch, &function, Global::CurrentGraph, environment.current as u64);
        if launch.family.take().is_some() {
            let environment = Some(environment.clone());
            launch.family = Some(Arc::new(Root { function, launch: launch.clone(), environment }));
        }
        self.with_launch(launch)
    }
}
