//! Compile time and memory for a kernel, and for a module, at ten times the usual size.

use super::{Figure, best};
use crate::Options;
use anyhow::{Result, ensure};
use std::{
    fs,
    io::{BufWriter, Write},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

/// 1,000 instructions: a large kernel of PyTorch's.
const STEPS: usize = 50;
/// With kernels of 200 instructions, 4 MB.
const KERNELS: usize = 500;

type Step = fn(usize) -> String;

const SHAPES: [(&str, Step); 3] = [("mixed", mixed), ("straight", straight), ("looping", looping)];

/// Twenty instructions of accesses and arithmetic, with no branch.
fn straight(n: usize) -> String {
    let half = |n: usize| {
        format!(
            "mad.lo.s32 j, stride, {n}, i; mul.wide.s32 at, j, 4; add.s64 at, at, data;\n\
             ld.global.f32 x, [at]; ld.shared.f32 y, [own]; fma.rn.f32 sum, x, y, sum;\n\
             st.global.f32 [at+4], sum; mul.rn.f32 x, x, sum; add.rn.f32 sum, sum, x;\n\
             st.shared.f32 [own], sum;\n"
        )
    };
    half(2 * n) + &half(2 * n + 1)
}

/// Twenty instructions in two loops.
fn looping(n: usize) -> String {
    let half = |n: usize| {
        format!(
            "mov.u32 j, i; LOOP{n}: mul.wide.s32 at, j, 4; add.s64 at, at, data;\n\
             ld.global.f32 x, [at+{}]; fma.rn.f32 sum, x, x, sum; add.s32 j, j, 256;\n\
             setp.lt.s32 p, j, stride; @p bra LOOP{n}; mul.rn.f32 sum, sum, x;\n\
             st.global.f32 [at], sum;\n",
            1024 * n
        )
    };
    half(2 * n) + &half(2 * n + 1)
}

/// Twenty instructions, with an access of each kind, a divergent branch, a shuffle and a barrier.
fn mixed(n: usize) -> String {
    format!(
        "mad.lo.s32 j, stride, {n}, i; mul.wide.s32 at, j, 4; add.s64 at, at, data;\n\
         ld.global.f32 x, [at]; fma.rn.f32 sum, x, x, sum; mul.f32 y, sum, 0f3F000000;\n\
         setp.lt.f32 p, y, x; @p bra SKIP{n};\n\
         sub.f32 y, y, x; max.f32 sum, y, x; st.global.f32 [at], y;\n\
         SKIP{n}:\n\
         shfl.sync.bfly.b32 y, sum, 1, 31, -1; add.f32 sum, sum, y; st.shared.f32 [own], sum;\n\
         bar.sync 0; ld.shared.f32 x, [other]; fma.rn.f32 sum, x, y, sum;\n\
         mul.f32 x, x, sum; add.f32 sum, sum, x; bar.sync 0;\n"
    )
}

fn write_module(path: &Path, kernels: usize, steps: usize, step: Step) -> Result<()> {
    let (mut file, body) =
        (BufWriter::new(fs::File::create(path)?), String::from_iter((0..steps).map(step)));
    writeln!(file, ".version 8.0\n.target sm_86\n.address_size 64")?;
    for index in 0..kernels {
        writeln!(
            file,
            ".visible .entry k{index}(.param .u64 p_data, .param .u32 p_stride) {{\n\
             .reg .pred p; .reg .b32 i, j, stride, own, other; .reg .b64 at, data;\n\
             .reg .f32 x, y, sum; .shared .f32 tile[256];\n\
             ld.param.u64 data, [p_data]; ld.param.u32 stride, [p_stride];\n\
             mov.u32 i, %tid.x; mov.u32 j, tile; mad.lo.u32 own, i, 4, j;\n\
             mad.lo.s32 other, i, -4, j; add.u32 other, other, 1020; mov.f32 sum, 0f00000000;\n\
             {body}st.global.f32 [at], sum; ret; }}"
        )?;
    }
    Ok(file.flush()?)
}

/// The seconds to compile the first kernel, and the megabytes of the largest process.
fn compile(path: &Path, target: &str, options: &Options) -> Result<[f64; 2]> {
    let mut command = Command::new(options.dist.join("bin/anywarp"));
    command.arg("compile").arg(path).args(["--kernel", "k0", "--target", target]);
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).spawn()?;
    // SAFETY: the structure is plain data, and the child is ours to wait for.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        (status, usage)
    };
    ensure!(status == 0, "{command:?} failed");
    Ok([start.elapsed().as_secs_f64(), usage.ru_maxrss as f64 * 1024.0 / 1e6])
}

pub fn figures(options: &Options) -> Result<Vec<Figure>> {
    let (folder, mut figures) = (tempfile::tempdir()?, Vec::new());
    let (usual, large) = (folder.path().join("usual.ptx"), folder.path().join("large.ptx"));
    let mut compare = |what: String, target: &str| -> Result<()> {
        let [time, memory, large_time, large_memory] = best(2, || {
            let ([a, b], [c, d]) =
                (compile(&usual, target, options)?, compile(&large, target, options)?);
            Ok([a, b, c, d])
        })?;
        let (usual, large) = ([time, memory], [large_time, large_memory]);
        for (index, (measure, unit)) in [("time", "s"), ("memory", "MB")].into_iter().enumerate() {
            let figure = Figure::new(format!("{what}, {measure}"), unit, large[index]);
            figures.push(figure.beside("a tenth the size", usual[index]));
        }
        Ok(())
    };
    for (shape, step) in SHAPES {
        write_module(&usual, 1, STEPS, step).and(write_module(&large, 1, 10 * STEPS, step))?;
        for target in ["cpu", "gfx1100", "spirv"] {
            compare(format!("A {shape} kernel of 10,000 instructions for `{target}`"), target)?;
        }
    }
    write_module(&usual, KERNELS, 10, mixed).and(write_module(&large, 10 * KERNELS, 10, mixed))?;
    compare("One kernel from a module of 5,000".into(), "cpu")?;
    Ok(figures)
}
