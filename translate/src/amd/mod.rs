//! The AMD target.
//!
//! The kernel's argument segment is as [`anywarp_contract::amd`] describes it.

mod atomics;
mod flushing;
mod multiply;
mod native;
mod permutes;
mod signs;
mod units;
mod wave;

use crate::analysis::lock_step;
use crate::analysis::pressure::{Pressure, usable};
use crate::gpu::hardware::Hardware;
use crate::gpu::plan::{Barrier, Form, Limits, Plan};
use crate::gpu::{self, Planned, Room, early_loads};
use crate::instrument::{dump, timers};
use crate::ir::{Body, Program, WARP_SIZE};
use crate::link;
use crate::llvm::{Builder, Element, Function, Machine, SUBNORMAL_MODE, Type, Value};
use crate::lower::Native;
use crate::passes::matrix::{self, Style};
use anywarp_contract::amd::{self, Image, Packing, Processor};
use anywarp_contract::{CompileError, CompiledKernel, Response, Variant, launch};
use units::Unit;
use wave::Wave;

/// The threshold is some seconds' worth for LLVM, which CUB's usual kernels stay under.
const LIMITS: Limits =
    Limits { barrier: Barrier::Waves, wave_lanes: 64, spill_threshold: 2_000_000 };

/// Beyond so many of LLVM's instructions, a kernel is compiled in ways that take linear time.
const LARGE_INSTRUCTIONS: usize = 3000;
const LONGEST_BLOCK: usize = 800;

/// Compiles a kernel that `passes::prepare` made for blocks of `threads` to a code object.
pub fn compile(
    program: &Program,
    mut kernel: Body,
    name: &str,
    threads: u32,
    variant: Variant,
) -> Response {
    let Some(processor) = Processor::named(name) else {
        let what = format!("the AMD processor {name} (known: {})", amd::PROCESSORS.join(", "));
        return Err(CompileError::Unsupported { what, line: first_line(program) });
    };
    let style = Style { flushes: flushing::is_wanted(&kernel), cheap_reads: false };
    let adapted = Unit::of(name).and_then(|it| Some((it, it.adapt(&kernel, threads, style)?)));
    let (unit, (plan, packing)) = match adapted {
        Some((unit, (adapted, plan, packing))) => {
            kernel = adapted;
            (Some(unit), (plan, packing))
        }
        None => {
            matrix::expand(&mut kernel, style, |_| false);
            (None, plan(&mut kernel, threads, processor.lanes))
        }
    };
    let registers = processor.registers(packing.work_items(threads));
    early_loads::issue(&mut kernel, registers);
    if unit.is_some() {
        units::avoid_spills(&mut kernel, registers);
    }
    let room = Room { most: processor.lds_bytes, least: processor.lds_bytes };
    let mut planned = Planned::new(program, kernel, plan, variant, room);
    let native = Native {
        atomics: atomics::of(name),
        ..native::native(flushing::is_wanted(&planned.kernel), processor)
    };
    planned.find_bases(native.atomics);
    let features = format!("+wavefrontsize{}", processor.lanes);
    let machine = Machine::new("amdgcn-amd-amdhsa", name, &features)?;
    let object = Builder::scope(&machine, |b| {
        b.module_flag("amdhsa_code_object_version", 500);
        timers::time("emit", || emit(b, &planned, native, packing, name, processor, unit));
        dump("built.ll", || b.text());
        machine.optimise(b, "default<O2>")?;
        atomics::finish(b);
        permutes::hide_from_wide_users(b);
        signs::split_pairs(b);
        if unit.is_some() || b.all_instructions().len() <= LARGE_INSTRUCTIONS {
            return machine.object(b);
        }
        // The rest of these passes take quadratic time, and gain next to nothing without products.
        machine.optimise(b, "function(separate-const-offset-from-gep,early-cse)")?;
        b.cut_blocks(LONGEST_BLOCK, "=s");
        machine.object_in_child(b, &[c"-amdgpu-scalar-ir-passes=0"])
    })?;
    let (needed, limit) =
        (link::scratch_bytes(&object, &program.kernel().name)?, processor.scratch_bytes);
    if needed > limit {
        let what = format!(
            "{needed} bytes of `.local` memory and spilled registers in one thread \
             (the limit on {name} is {limit})"
        );
        return Err(CompileError::Unsupported { what, line: first_line(program) });
    }
    Ok(CompiledKernel::Amd(Image {
        code: timers::time("link", || link::code_object(&object))?,
        symbol: program.kernel().name.clone(),
        variant: planned.variant,
        packing,
        threads,
        fixed_shared_bytes: planned.fixed_shared_bytes(),
        reports: planned.plan.reports,
        bases: planned.bases.offsets,
    }))
}

/// Also chooses how the threads share waves.
pub fn plan(kernel: &mut Body, threads: u32, wave_lanes: u32) -> (Plan, Packing) {
    let mut packing = Packing::FullWaves;
    let plan = Plan::make(kernel, threads, Limits { wave_lanes, ..LIMITS }, |kernel| {
        if wave_lanes.min(threads) > WARP_SIZE && !lock_step::meetings(kernel, wave_lanes).barriers
        {
            if Packing::HalfWaves.work_items(threads) > amd::MAX_WORK_ITEMS {
                return Form::Yielding;
            }
            packing = Packing::HalfWaves;
        }
        Form::LockStep
    });
    // Lanes that yield everywhere hold up nobody, so their warps can always share a wave.
    let packing = if plan.form == Form::Yielding { Packing::FullWaves } else { packing };
    (plan, packing)
}

/// The line to name for a refusal of the kernel as a whole.
fn first_line(program: &Program) -> u32 {
    let mut instructions = program.kernel().blocks.iter().flat_map(|block| &block.instructions);
    instructions.next().map_or(1, |instruction| instruction.position.line)
}

fn has_flat_scratch(name: &str) -> bool {
    !name.starts_with("gfx90") && !name.starts_with("gfx10")
}

fn emit(
    b: &Builder,
    planned: &Planned,
    native: Native,
    packing: Packing,
    name: &str,
    processor: Processor,
    unit: Option<Unit>,
) {
    let Planned { program, plan, .. } = planned;
    let params = [Type::scalar(Element::Pointer(wave::CONSTANT))];
    let function = b.function(&program.kernel().name, Type::VOID, &params);
    let size =
        gpu::dispatch_offset(program) + amd::EXTENTS_OFFSET + 8 * planned.bases.offsets.len();
    b.make_amd_kernel(function, size as u64, launch::alignment(program.param_align) as u64);
    let arguments = b.begin(function, &params)[0];
    let frame = planned.frame(b, launch::MAX_VARIABLE_ALIGNMENT);
    let items = packing.work_items(plan.threads);
    let has_slab = planned.variant == Variant::Slab;
    let lds = if has_slab { processor.lds_bytes } else { planned.fixed_shared_bytes() };
    b.option(function, "amdgpu-lds-size", &lds.to_string());
    let set_options = |function| {
        b.option(function, "amdgpu-flat-work-group-size", &format!("{items},{items}"));
        b.option(function, "uniform-work-group-size", "true");
        // When LLVM 22 groups loads for XNACK, it can lose half of a wide register that is still needed.
        // Only gfx9 and RDNA 1 have XNACK, and for the others this option changes nothing.
        b.option(function, "amdgpu-max-memory-clause", "1");
        // Then `v_min` and `v_max` treat a signalling NaN as PTX does, with no instruction to quiet it.
        b.option(function, "amdgpu-ieee", "false");
        if native.flushes {
            b.option(function, SUBNORMAL_MODE, "preserve-sign,preserve-sign");
        }
    };
    set_options(function);
    b.flag(function, None, "convergent");
    b.flag(function, None, "nounwind");
    let is_crowded = Pressure::new(&planned.kernel).peak() > usable(processor.registers(items));
    let wave = Wave { b, arguments, threads: plan.threads, processor, packing, unit, is_crowded };
    if packing == Packing::HalfWaves && unit.is_none() {
        wave.dismiss_spare_lanes();
    }
    let begin = |callee: Function, context: &[Value]| {
        set_options(callee);
        // These are the same for the whole wave, so they go in scalar registers. Where a buffer
        // reaches scratch, LLVM 22's caller would put them over that buffer's descriptor.
        if has_flat_scratch(name) {
            (0..context.len() as u32).for_each(|index| b.flag(callee, Some(index), "inreg"));
        }
        Box::new(Wave { arguments: context[0], is_crowded: false, ..wave }) as Box<dyn Hardware>
    };
    planned.emit(b, &wave, native, &[arguments, frame], &begin);
}
