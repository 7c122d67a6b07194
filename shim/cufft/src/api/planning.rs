//! Making plans, and asking for the size of their work areas.

use crate::Result;
use crate::convert::{extended_types, many, plain, types};
use crate::handles::{self, Entry, Handle};
use anywarp_common::entry::give;
use anywarp_common::{Out, export, fail};
use anywarp_fft::{Plan, Problem};
use std::ffi::c_int;

fn create(handle: Out<Handle>, problem: impl FnOnce() -> Result<Option<Problem>>) -> Result<()> {
    let Some(handle) = handle else { fail!(INVALID_VALUE, "the pointer for the handle is null") };
    let problem = problem()?;
    anywarp_fft::open()?;
    let plan = problem.map(|problem| Plan::new(problem, true)).transpose()?;
    handle.write(handles::add(Entry { plan, ..Entry::default() }));
    Ok(())
}

fn make(
    handle: Handle,
    bytes: Out<usize>,
    problem: impl FnOnce() -> Result<Problem>,
) -> Result<()> {
    handles::with(handle, |entry| {
        if entry.plan.is_some() {
            fail!(INVALID_PLAN, "handle {handle} has a plan already");
        }
        let plan = Plan::new(problem()?, !entry.is_manual)?;
        give(bytes, plan.work_bytes).map(|()| entry.plan = Some(plan))
    })
}

fn estimate(bytes: Out<usize>, problem: impl FnOnce() -> Result<Problem>) -> Result<()> {
    give(bytes, anywarp_fft::work_bytes(&problem()?)?)
}

fn get_size(
    handle: Handle,
    bytes: Out<usize>,
    problem: impl FnOnce() -> Result<Problem>,
) -> Result<()> {
    handles::with(handle, |_| estimate(bytes, problem))
}

/// Each entry has the arguments that describe a problem, that problem, and its functions: those that
/// make a plan in a handle and give its size, and those that need no handle.
macro_rules! forms {
    ($(
        ($($argument:ident: $type:ty),*) => $problem:expr,
        $make:ident $get_size:ident $($plan:ident $estimate:ident)?;
    )*) => {$(
        forms!(@with_handle ($($argument: $type),*) $problem, $make $get_size);
        forms!(@without ($($argument: $type),*) $problem, $($plan $estimate)?);
    )*};
    (@with_handle ($($argument:ident: $type:ty),*) $problem:expr, $make:ident $get_size:ident) => {
        export! {
            fn $make(handle: Handle, $($argument: $type,)* bytes: Out<usize>) {
                make(handle, bytes, || $problem)
            }

            fn $get_size(handle: Handle, $($argument: $type,)* bytes: Out<usize>) {
                get_size(handle, bytes, || $problem)
            }
        }
    };
    (@without ($($argument:ident: $type:ty),*) $problem:expr, $plan:ident $estimate:ident) => {
        export! {
            fn $plan(handle: Out<Handle>, $($argument: $type),*) {
                create(handle, || $problem.map(Some))
            }

            fn $estimate($($argument: $type,)* bytes: Out<usize>) {
                estimate(bytes, || $problem)
            }
        }
    };
    (@without $arguments:tt $problem:expr,) => {};
}

forms! {
    (nx: c_int, kind: c_int, batch: c_int) => plain(&[nx], kind, batch),
        cufftMakePlan1d cufftGetSize1d cufftPlan1d cufftEstimate1d;
    (nx: c_int, ny: c_int, kind: c_int) => plain(&[nx, ny], kind, 1),
        cufftMakePlan2d cufftGetSize2d cufftPlan2d cufftEstimate2d;
    (nx: c_int, ny: c_int, nz: c_int, kind: c_int) => plain(&[nx, ny, nz], kind, 1),
        cufftMakePlan3d cufftGetSize3d cufftPlan3d cufftEstimate3d;
    (
        rank: c_int, n: *const c_int, inembed: *const c_int, istride: c_int, idist: c_int,
        onembed: *const c_int, ostride: c_int, odist: c_int, kind: c_int, batch: c_int
    ) => {
        let sides = [(inembed, istride, idist), (onembed, ostride, odist)];
        // SAFETY: the program vouches for its arrays.
        unsafe { many(rank, n, sides, types(kind)?, batch) }
    }, cufftMakePlanMany cufftGetSizeMany cufftPlanMany cufftEstimateMany;
    (
        rank: c_int, n: *const i64, inembed: *const i64, istride: i64, idist: i64,
        onembed: *const i64, ostride: i64, odist: i64, kind: c_int, batch: i64
    ) => {
        let sides = [(inembed, istride, idist), (onembed, ostride, odist)];
        // SAFETY: the program vouches for its arrays.
        unsafe { many(rank, n, sides, types(kind)?, batch) }
    }, cufftMakePlanMany64 cufftGetSizeMany64;
}

macro_rules! extended {
    ($($name:ident: $action:expr;)*) => {$(export! {
        fn $name(
            handle: Handle, rank: c_int, n: *const i64,
            inembed: *const i64, istride: i64, idist: i64, input: c_int,
            onembed: *const i64, ostride: i64, odist: i64, output: c_int,
            batch: i64, bytes: Out<usize>, execution: c_int,
        ) {
            let sides = [(inembed, istride, idist), (onembed, ostride, odist)];
            // SAFETY: the program vouches for its arrays.
            let problem = || unsafe { many(rank, n, sides, extended_types(input, output, execution)?, batch) };
            $action(handle, bytes, problem)
        }
    })*};
}

extended! {
    cufftXtMakePlanMany: make;
    cufftXtGetSizeMany: get_size;
}

export! {
    fn cufftCreate(handle: Out<Handle>) {
        create(handle, || Ok(None))
    }

    fn cufftGetSize(handle: Handle, bytes: Out<usize>) {
        handles::with_plan(handle, |plan, _| give(bytes, plan.work_bytes))
    }

    fn cufftDestroy(handle: Handle) {
        handles::destroy(handle)
    }
}
