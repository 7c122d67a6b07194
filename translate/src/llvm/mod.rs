//! A thin layer over LLVM in which one piece of code serves a scalar and a vector alike.
//!
//! inkwell's builder has a Rust type for each kind of value, which would double the lowering, so
//! instructions are built through the C API beneath it.

/// Calls LLVM's C API.
macro_rules! llvm {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        #[allow(unused_unsafe)]
        // SAFETY: every handle comes from the one `Builder` of this compilation, whose context
        // outlives them. Operand types are asserted here or left to LLVM's verifier.
        unsafe { inkwell::llvm_sys::core::$function($($argument),*) }
    }};
}

mod arithmetic;
mod diagnostics;
mod edit;
mod functions;
mod gpu;
mod inspect;
mod isolate;
mod long_blocks;
mod machine;
mod memory;
mod opencl;
pub mod quick;
mod scheduler;
mod types;

pub use functions::{Merge, SUBNORMAL_MODE};
pub use inkwell::llvm_sys::LLVMOpcode as Opcode;
pub use inkwell::{AtomicOrdering, AtomicRMWBinOp, FloatPredicate, IntPredicate};
pub use machine::Machine;
pub use memory::{SyncScope, Synchronisation};
pub use scheduler::with_order;
pub use types::{Element, Function, Label, Type, Value};

use inkwell::context::Context;
use inkwell::llvm_sys::prelude::{LLVMBuilderRef, LLVMContextRef, LLVMTypeRef};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ffi::c_char;

const UNNAMED: *const c_char = c"".as_ptr();

/// Builds one module. Its values, labels and functions must not outlive it.
pub struct Builder<'ctx> {
    context: LLVMContextRef,
    raw: LLVMBuilderRef,
    module: inkwell::module::Module<'ctx>,
    _owner: inkwell::builder::Builder<'ctx>,
    /// What [`Self::int`] has made. LLVM takes far longer to find a vector again.
    integers: RefCell<FxHashMap<(Type, u64), Value>>,
}

impl Builder<'_> {
    /// Runs `build` with a new, empty module for `machine`.
    pub fn scope<T>(machine: &Machine, build: impl FnOnce(&Builder<'_>) -> T) -> T {
        let context = Context::create();
        let (module, owner) = (context.create_module("anywarp.module"), context.create_builder());
        machine.describe(&module);
        build(&Builder {
            context: context.raw(),
            raw: owner.as_mut_ptr(),
            module,
            _owner: owner,
            integers: RefCell::default(),
        })
    }

    /// Another module, which can use this one's types and constants.
    fn sibling(&self, machine: &Machine) -> Self {
        let context = self.module.get_context();
        let (module, owner) = (context.create_module("anywarp.module"), context.create_builder());
        machine.describe(&module);
        Self {
            context: self.context,
            raw: owner.as_mut_ptr(),
            module,
            _owner: owner,
            integers: RefCell::default(),
        }
    }

    fn raw_type(&self, ty: Type) -> LLVMTypeRef {
        let element = match ty.element {
            Element::Void => llvm!(LLVMVoidTypeInContext(self.context)),
            Element::Int(bits) => llvm!(LLVMIntTypeInContext(self.context, bits)),
            Element::F16 => llvm!(LLVMHalfTypeInContext(self.context)),
            Element::BF16 => llvm!(LLVMBFloatTypeInContext(self.context)),
            Element::F32 => llvm!(LLVMFloatTypeInContext(self.context)),
            Element::F64 => llvm!(LLVMDoubleTypeInContext(self.context)),
            Element::Pointer(space) => llvm!(LLVMPointerTypeInContext(self.context, space)),
            Element::Other => unreachable!("such types are only ever read"),
        };
        if ty.lanes == 1 { element } else { llvm!(LLVMVectorType(element, ty.lanes)) }
    }
}
