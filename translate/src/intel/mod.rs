//! The Intel target: SPIR-V for OpenCL, in which a warp is a sub-group of 32.
//!
//! The code is built as for any GPU. [`legalise`] then rewrites what LLVM's SPIR-V target or one of
//! Intel's compilers would get wrong, and [`verify`] makes sure that none of it is left.
//! [`cpu_runtime`] adds what only Intel's CPU runtime needs.

mod arguments;
mod binary;
mod builtins;
mod cpu_runtime;
mod dpas;
mod lanes;
pub mod legalise;
mod native;
mod remainders;
mod spills;
mod sub_group;
pub mod verify;

use crate::analysis::{lock_step, pressure::Pressure};
use crate::gpu::hardware::Hardware;
use crate::gpu::plan::{Barrier, Form, Limits, Plan};
use crate::gpu::{Planned, Room, early_loads};
use crate::instrument::timers;
use crate::ir::{
    BarrierKind, Body, ControlOp, Instruction, MatrixOp, Op, Operand, Program, WARP_SIZE,
};
use crate::llvm::{Builder, Machine, Type, Value};
use crate::passes::pacing::{self, Pace};
use crate::passes::{self, Pass, matrix, reductions, structure};
use anywarp_contract::intel::{Argument, Dpas, Image, LOCAL_BYTES, LOCAL_BYTES_BESIDE_SLAB};
use anywarp_contract::{CompileError, CompiledKernel, Response, Variant};
use sub_group::SubGroup;

/// The threshold is some seconds' worth for Intel's compiler.
const LIMITS: Limits =
    Limits { barrier: Barrier::Threads, wave_lanes: WARP_SIZE, spill_threshold: 500_000 };

/// What a lane has on every supported GPU, if need be in the mode with more registers.
const REGISTERS: u32 = 64;

const ROOM: Room = Room { most: LOCAL_BYTES, least: LOCAL_BYTES_BESIDE_SLAB };

/// Beyond this they become calls.
const MOST_PRODUCTS_IN_PLACE: usize = 2;

/// Enough for any access. Generic addresses are in a window, so they do not show it, and the CPU
/// runtime loses the contents of an array aligned to 128 at a barrier.
const MAX_FRAME_ALIGNMENT: u32 = 32;

/// Compiles a kernel that `passes::prepare` made for blocks of `threads`. It forks, so no other
/// thread may be using LLVM.
pub fn compile(
    program: &Program,
    kernel: Body,
    dpas: Option<Dpas>,
    threads: u32,
    variant: Variant,
) -> Response {
    let with_plan = |mut kernel: Body, dpas: Option<Dpas>| {
        expand_matrices(&mut kernel);
        (plan(&mut kernel, threads, dpas), kernel, dpas)
    };
    let adapted =
        dpas.and_then(|it| dpas::adapt(&kernel, it, threads)).map(|it| with_plan(it, dpas));
    let (plan, mut kernel, dpas) =
        adapted.filter(|it| it.0.form != Form::Yielding).unwrap_or_else(|| with_plan(kernel, None));
    verify::barriers(&kernel, threads)?;
    early_loads::issue(&mut kernel, dpas.map_or(REGISTERS, dpas::registers));
    // On other GPUs the driver's compiler takes the large file when it needs to.
    let is_crowded = dpas == Some(Dpas::Narrow) && Pressure::new(&kernel).peak() > REGISTERS / 2;
    let planned = Planned::new(program, kernel, plan, variant, ROOM);
    let machine = machine()?;
    let (code, arguments) = Builder::scope(&machine, |b| {
        let arguments = timers::time("emit", || emit(b, &planned, dpas));
        timers::time("legalise", || legalise::run(&machine, b))?;
        timers::time("guard the CPU runtime", || cpu_runtime::run(b));
        machine.optimise(b, "verify")?;
        timers::time("check the SPIR-V", || verify::module(b))?;
        // LLVM 22's SPIR-V target remembers addresses from one module to the next, and then drops
        // instructions or numbers two alike.
        Ok::<_, CompileError>((machine.object_in_child(b, &[])?, arguments))
    })?;
    let code = if is_crowded { binary::with_large_register_file(&code) } else { code };
    verify::binary(&code)?;
    Ok(CompiledKernel::Spirv(Image {
        doubles: binary::uses_doubles(&code),
        code,
        variant: planned.variant,
        work_items: threads,
        arguments,
        fixed_shared_bytes: planned.fixed_shared_bytes(),
        reports: planned.plan.reports,
        dpas,
    }))
}

fn expand_matrices(kernel: &mut Body) {
    let is_product = |op| matches!(op, MatrixOp::Multiply(_));
    let products =
        kernel.instructions().filter(|it| matches!(it.op, Op::Matrix(op) if is_product(op)));
    let calls = products.count() > MOST_PRODUCTS_IN_PLACE;
    matrix::expand(kernel, Default::default(), |op| calls && is_product(op));
}

/// Intel's CPU runtime takes no version above 1.4.
pub fn machine() -> Result<Machine, CompileError> {
    Machine::new("spirv64v1.4-unknown-unknown", "", "")
}

/// A block of one warp needs no barrier, so its threads may exit when they like.
pub fn plan(kernel: &mut Body, threads: u32, dpas: Option<Dpas>) -> Plan {
    let plan = Plan::make(kernel, threads, LIMITS, |kernel| {
        if threads <= WARP_SIZE || lock_step::barriers_are_uniform(kernel, threads) {
            Form::LockStep
        } else {
            Form::YieldingAtBarriers
        }
    });
    if plan.form == Form::LockStep && plan.barriers && threads > WARP_SIZE {
        keep_pace(kernel, threads);
    }
    if plan.form == Form::LockStep {
        // A sub-group's scan follows the order of its work-items, which DPAS makes another.
        reductions::recognise(
            kernel,
            reductions::Hardware { has_scans: dpas.is_none(), scalars: 8 },
        );
    }
    kernel.run(Pass::Remainders, remainders::keep_rolled);
    plan
}

/// Adds the barrier that a second block reduction through one buffer often lacks. A GPU pays for
/// each, so not where the store waits for global memory, as it does in a double-buffered loop.
fn keep_pace(kernel: &mut Body, threads: u32) {
    let mut paced = kernel.clone();
    structure::arrange(&mut paced);
    let flow = lock_step::uniformity(&paced, threads).flow;
    let pace = Pace {
        yields: Instruction::effect(
            Op::Control(ControlOp::Barrier(BarrierKind::Sync)),
            &[Operand::Imm(0); 2],
        ),
        in_step: &|id| flow[id.index()].others.none(),
        loads_delay: false,
    };
    if paced.run_if(Pass::Pacing, |it| pacing::add_yields(it, &pace)) {
        passes::optimise(&mut paced);
        *kernel = paced;
    }
}

fn emit(b: &Builder, planned: &Planned, dpas: Option<Dpas>) -> Vec<Argument> {
    let params = [builtins::GLOBAL_POINTER, builtins::LOCAL_POINTER];
    let body = b.function("body", Type::VOID, &params);
    let pointers = b.begin(body, &params);
    let frame = planned.frame(b, MAX_FRAME_ALIGNMENT);
    let sub_group = SubGroup::new(b, planned, dpas, [pointers[0], pointers[1]]);
    let begin = |_, context: &[Value]| {
        Box::new(SubGroup::new(b, planned, dpas, [context[0], context[1]])) as Box<dyn Hardware>
    };
    planned.emit(b, &sub_group, native::NATIVE, &[pointers[0], pointers[1], frame], &begin);
    let (kernel, arguments) = arguments::bind(b, body, planned.program);
    b.make_opencl_kernel(kernel, planned.plan.threads, WARP_SIZE);
    arguments
}
