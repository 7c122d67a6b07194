//! Parses one kernel, and keeps what launches and queries need to know of it.

use super::Library;
use super::occupancy::Habits;
use crate::check::Checker;
use crate::{Result, settings, trace};
use anywarp_augment::Selectors;
use anywarp_ptx::ir::{Param, Program};
use std::sync::{Arc, OnceLock};

pub const MAX_BLOCK_THREADS: u32 = 1024;

const SMALL_INSTRUCTIONS: usize = 16;

/// What the PTX says about a kernel.
pub struct Description {
    pub params: Vec<Param>,
    pub static_shared_bytes: u32,
    pub const_bytes: u32,
    pub local_bytes: u32,
    pub max_threads: u32,
    /// The PTX's target: 80 for `sm_80`.
    pub target: u32,
    pub cluster: anywarp_ptx::ir::ClusterBounds,
    pub(super) cluster_usage: anywarp_augment::clusters::Usage,
    pub(super) param_bytes: u32,
    pub(super) param_align: u32,
    pub(super) required_block: Option<[u32; 3]>,
    pub(super) globals: Vec<anywarp_ptx::Global>,
    pub(super) checker: Option<Arc<dyn anywarp_device::Checker>>,
    registers: OnceLock<u32>,
    habits: OnceLock<Habits>,
    _source: Option<trace::Source>,
    /// Whether its optimised form is about as quick to compile as any other.
    pub(super) is_small: bool,
    pub(super) is_within_limits: bool,
    pub(super) uses_stack: bool,
    pub(super) multiplies_matrices: bool,
    pub(super) selectors: Selectors,
    pub(super) program: Vec<u8>,
}

impl Description {
    pub(super) fn parse(library: &Library, name: &Arc<str>) -> Result<Arc<Self>> {
        let module = library.ptx()?;
        let anywarp_ptx::LinkedKernel { mut program, globals } = module.kernel(name)?;
        anywarp_augment::children::keep_last_error(&mut program);
        let checker = (settings::is_checking() && !library.is_own)
            .then(|| Arc::new(Checker::new(name.clone(), module.clone(), &mut program)) as _);
        let locals = program.functions.iter().flat_map(|function| &function.locals);
        let required = program.required_block.map(|it| it.into_iter().fold(1, u32::saturating_mul));
        let bounds = program.max_threads.into_iter().chain(required);
        Ok(Arc::new(Self {
            static_shared_bytes: program.static_shared_bytes,
            const_bytes: module.const_bytes(),
            local_bytes: locals.map(|local| local.size).fold(0, u32::saturating_add),
            max_threads: bounds.fold(MAX_BLOCK_THREADS, u32::min),
            target: module.target_of(name).unwrap_or_default(),
            cluster: module.cluster_bounds(name).unwrap_or_default(),
            cluster_usage: anywarp_augment::clusters::Usage::of(&program),
            param_bytes: program.param_bytes(),
            param_align: program.param_align,
            is_small: matches!(&program.functions[..], [it] if it.instructions().count() <= SMALL_INSTRUCTIONS),
            is_within_limits: super::ahead::is_within_limits(&program),
            uses_stack: program.uses_stack(),
            multiplies_matrices: program.multiplies_matrices(),
            required_block: program.required_block,
            globals,
            checker,
            registers: OnceLock::new(),
            habits: OnceLock::new(),
            _source: trace::Source::note(name, &module),
            selectors: Selectors::find(&program),
            program: program.to_bytes(),
            params: program.params,
        }))
    }

    pub(super) fn parsed(&self) -> Program {
        Program::from_bytes(&self.program).expect("this build wrote it")
    }

    /// For each thread. It is counted when it is first asked for.
    pub(super) fn registers(&self) -> u32 {
        *self.registers.get_or_init(|| super::registers::count(&self.parsed(), self.max_threads))
    }

    pub(super) fn habits(&self) -> Habits {
        *self.habits.get_or_init(|| Habits::of(&self.parsed()))
    }
}
