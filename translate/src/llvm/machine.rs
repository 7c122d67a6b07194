//! Optimisation and code generation for one processor.

use super::Builder;
use crate::instrument::{dump, timers};
use anywarp_contract::CompileError;
use inkwell::OptimizationLevel;
use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    CodeModel, FileType, InitializationConfig, RelocMode, Target, TargetMachine, TargetTriple,
};
use std::ffi::CStr;
use std::sync::Once;

const CODE_GENERATION: &str = "LLVM: generate code";

pub struct Machine(TargetMachine);

// inkwell has no feature for this target.
unsafe extern "C" {
    safe fn LLVMInitializeSPIRVTargetInfo();
    safe fn LLVMInitializeSPIRVTarget();
    safe fn LLVMInitializeSPIRVTargetMC();
    safe fn LLVMInitializeSPIRVAsmPrinter();
}

fn bug(error: impl ToString) -> CompileError {
    CompileError::Bug(error.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
}

/// # Safety
/// No other thread is in LLVM.
unsafe fn set_options(options: &[&'static CStr]) {
    let words = Vec::from_iter([c"anywarp"].iter().chain(options).map(|it| it.as_ptr()));
    // SAFETY: the strings are static, and the caller vouches for the threads.
    unsafe { LLVMParseCommandLineOptions(words.len() as i32, words.as_ptr(), c"".as_ptr()) };
}

impl Machine {
    pub fn new(triple: &str, processor: &str, features: &str) -> Result<Self, CompileError> {
        timers::time("LLVM: set up", || Self::create(triple, processor, features))
    }

    fn create(triple: &str, processor: &str, features: &str) -> Result<Self, CompileError> {
        static TARGETS: Once = Once::new();
        TARGETS.call_once(|| {
            Target::initialize_x86(&InitializationConfig::default());
            Target::initialize_amd_gpu(&InitializationConfig::default());
            LLVMInitializeSPIRVTargetInfo();
            LLVMInitializeSPIRVTarget();
            LLVMInitializeSPIRVTargetMC();
            LLVMInitializeSPIRVAsmPrinter();
            let options = [
                // In LLVM 22 this pass reads an analysis that has been freed.
                c"-amdgpu-enable-uniform-intrinsic-combine=0",
                // By default it adds up a wave's atomics on one address lane by lane, in a loop.
                c"-amdgpu-atomic-optimizer-strategy=DPP",
                c"-spirv-ext=+SPV_KHR_shader_clock,+SPV_KHR_integer_dot_product,+SPV_INTEL_cache_controls,+SPV_EXT_shader_atomic_float_add",
            ];
            // SAFETY: no other thread has used LLVM yet.
            unsafe { set_options(&options) };
        });
        // SPIR-V is compiled again, and must stay as it was verified.
        let level = if triple.starts_with("spirv") {
            OptimizationLevel::None
        } else {
            OptimizationLevel::Default
        };
        let triple = TargetTriple::create(triple);
        let target = Target::from_triple(&triple).map_err(bug)?;
        let machine = target.create_target_machine(
            &triple,
            processor,
            features,
            level,
            RelocMode::PIC,
            CodeModel::Small,
        );
        machine.map(Self).ok_or_else(|| bug(format!("LLVM has no machine for {processor}")))
    }

    pub(super) fn describe(&self, module: &Module<'_>) {
        module.set_triple(&self.0.get_triple());
        module.set_data_layout(&self.0.get_target_data().get_data_layout());
    }

    /// Its name and its features.
    pub(super) fn processor(&self) -> [String; 2] {
        [&*self.0.get_cpu(), self.0.get_feature_string()].map(|it| it.to_string_lossy().into())
    }

    pub fn verify(&self, builder: &Builder<'_>) -> Result<(), CompileError> {
        timers::time("LLVM: verify", || builder.module.verify()).map_err(bug)
    }

    /// Verifies the module, runs `passes` (in `opt`'s syntax) and returns a relocatable ELF object.
    pub fn compile(&self, builder: &Builder<'_>, passes: &str) -> Result<Vec<u8>, CompileError> {
        dump("built.ll", || builder.text());
        self.optimise(builder, passes)?;
        self.object(builder)
    }

    /// Verifies the module, and runs `passes`.
    pub fn optimise(&self, builder: &Builder<'_>, passes: &str) -> Result<(), CompileError> {
        self.verify(builder)?;
        self.run_passes(builder, passes)
    }

    pub fn run_passes(&self, builder: &Builder<'_>, passes: &str) -> Result<(), CompileError> {
        let run = || builder.module.run_passes(passes, &self.0, PassBuilderOptions::create());
        timers::time("LLVM: optimise", run).map_err(bug)?;
        dump("optimised.ll", || builder.text());
        Ok(())
    }

    /// Generates code in a copy of the process, since `options` or the target spoil LLVM's global state.
    pub fn object_in_child(
        &self,
        builder: &Builder<'_>,
        options: &[&'static CStr],
    ) -> Result<Vec<u8>, CompileError> {
        let generate = || {
            // SAFETY: the copy has only this thread.
            unsafe { set_options(options) };
            self.object(builder)
        };
        timers::time(CODE_GENERATION, || super::isolate::in_child(generate))
    }

    /// Generates code. The caller must check that its frame fits.
    pub fn object(&self, builder: &Builder<'_>) -> Result<Vec<u8>, CompileError> {
        let generate = || self.0.write_to_memory_buffer(&builder.module, FileType::Object);
        let generate = || super::scheduler::switched(generate);
        let (object, error) = builder.catch_error(|| timers::time(CODE_GENERATION, generate));
        // LLVM still writes the object, so the target can give its own reason for that.
        if let Some(error) = error.filter(|error| !error.contains("stack frame size")) {
            return Err(bug(error));
        }
        let object = object.map_err(bug)?;
        dump("o", || object.as_slice());
        Ok(object.as_slice().to_vec())
    }
}
