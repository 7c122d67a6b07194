//! `--fft`: cuFFT on the CPU device in f32, beside the library beneath it and beside PyTorch's own
//! transforms for the CPU.

mod library;
mod pytorch;

use crate::{Options, drivers, report};
use anyhow::{Context, Result, ensure};
use anywarp_driver::Driver;
use libloading::Library;
use pytorch::PyTorch;
use rustfft::num_complex::Complex32;
use serde_json::{Value, json};
use std::{process::Command, time::Instant};

/// Powers of two, and primes beside some of them.
const LENGTHS: [usize; 13] = [
    256,
    1024,
    4096,
    1 << 14,
    1 << 16,
    1 << 18,
    1 << 20,
    1 << 22,
    360_000,
    257,
    16381,
    262_139,
    4_194_301,
];

/// A batch has about this many points.
const BATCH_POINTS: usize = 1 << 20;

const ROUND_SECONDS: f64 = 0.1;

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    length: usize,
    batch: usize,
    is_real: bool,
}

impl Size {
    fn all() -> Vec<Self> {
        let mut sizes = Vec::new();
        for (is_real, is_batched) in [(false, true), (true, true), (false, false)] {
            let batch = |length: usize| if is_batched { (BATCH_POINTS / length).max(1) } else { 1 };
            for length in LENGTHS.into_iter().filter(|length| !is_real || length % 2 == 0) {
                let size = Self { length, batch: batch(length), is_real };
                sizes.extend((!sizes.contains(&size)).then_some(size));
            }
        }
        sizes
    }

    fn bins(self) -> usize {
        if self.is_real { self.length / 2 + 1 } else { self.length }
    }
}

#[derive(Default)]
struct Stopwatch(Vec<f64>);

impl Stopwatch {
    fn time<T>(&mut self, action: impl FnOnce() -> T) -> T {
        let (start, result) = (Instant::now(), action());
        self.0.push(start.elapsed().as_secs_f64());
        result
    }
}

/// The least time of one round, since other load only adds to a time.
fn best_seconds(mut run: impl FnMut(&mut Stopwatch) -> Result<()>) -> Result<f64> {
    let (mut stopwatch, start) = (Stopwatch::default(), Instant::now());
    while stopwatch.0.len() < 2 || start.elapsed().as_secs_f64() < ROUND_SECONDS {
        run(&mut stopwatch)?;
    }
    Ok(stopwatch.0.into_iter().fold(f64::INFINITY, f64::min))
}

struct Cufft {
    driver: Driver,
    library: Library,
    /// Device memory for any input, and for any output.
    buffers: [u64; 2],
}

impl Cufft {
    /// From the call until the device is idle. The plan is made and first used before.
    fn seconds(&self, size: Size, input: &[f32], output: &mut [Complex32]) -> Result<f64> {
        const TYPES: [i32; 2] = [0x29, 0x2a];
        let ([from, to], mut plan) = (self.buffers, 0);
        self.driver.upload(from, input)?;
        // SAFETY: these are the types in NVIDIA's headers, and the buffers have room.
        let seconds = unsafe {
            let make = self
                .library
                .get::<unsafe extern "C" fn(&mut i32, i32, i32, i32) -> u32>(b"cufftPlan1d")?;
            let run = self
                .library
                .get::<unsafe extern "C" fn(i32, u64, u64, i32) -> u32>(b"cufftXtExec")?;
            let status = make(
                &mut plan,
                size.length as i32,
                TYPES[usize::from(size.is_real)],
                size.batch as i32,
            );
            ensure!(status == 0, "cufftPlan1d returned {status}");
            let seconds = best_seconds(|stopwatch| {
                stopwatch.time(|| {
                    ensure!(run(plan, from, to, -1) == 0, "cufftXtExec failed");
                    Ok(self.driver.synchronize()?)
                })
            });
            self.library.get::<unsafe extern "C" fn(i32) -> u32>(b"cufftDestroy")?(plan);
            seconds
        };
        output.copy_from_slice(bytemuck::cast_slice(
            &self.driver.download::<f32>(to, 2 * output.len())?,
        ));
        seconds
    }
}

pub fn measure(options: &Options) -> Result<Value> {
    let python = options.python.as_ref().context("no PyTorch is given")?;
    let mut launched = Command::new(options.dist.join("bin/anywarp"));
    launched.args(["run", "--device", "cpu", "--"]).arg(python);
    let mut torches =
        [PyTorch::start(&mut launched, "cuda")?, PyTorch::start(&mut Command::new(python), "cpu")?];
    // SAFETY: no other thread runs yet.
    unsafe { std::env::set_var("ANYWARP_DEVICE", "cpu") };
    let driver = drivers::anywarp(options)?;
    let bytes = size_of::<Complex32>() * LENGTHS.into_iter().fold(2 * BATCH_POINTS, usize::max);
    let buffers = [driver.allocate(bytes)?, driver.allocate(bytes)?];
    // SAFETY: it is ours, and does nothing on loading.
    let library = unsafe { Library::new(options.dist.join("lib/libcufft.so.12")) }?;
    let cufft = Cufft { library, driver, buffers };

    println!("{}. Ratios are the peer's time over cuFFT's.\n", report::machine());
    println!(
        "| Input | Points | Batch | cuFFT, µs | ns for each n log₂ n | RustFFT | PyTorch on the CPU | The same, over `torch.fft` on `cuda` |"
    );
    println!("|---|---:|---:|---:|---:|---:|---:|---:|");
    let mut rows = Vec::new();
    for size @ Size { length, batch, is_real } in Size::all() {
        let reals = (length * batch) << usize::from(!is_real);
        let input =
            Vec::from_iter((0..reals).map(|index| (index * index % 1021) as f32 / 510.0 - 1.0));
        let [mut found, mut expected] =
            [(); 2].map(|()| vec![Complex32::ZERO; size.bins() * batch]);
        let mut best = [f64::INFINITY; 4];
        for _ in 0..options.rounds {
            let times = [
                cufft.seconds(size, &input, &mut found)?,
                library::seconds(size, &input, &mut expected)?,
                torches[0].seconds(size)?,
                torches[1].seconds(size)?,
            ];
            best = std::array::from_fn(|index| best[index].min(times[index]));
        }
        let energy = |values: &mut dyn Iterator<Item = Complex32>| {
            values.map(|it| f64::from(it.norm_sqr())).sum::<f64>()
        };
        let error = energy(&mut found.iter().zip(&expected).map(|(found, right)| found - right));
        ensure!(
            error <= 1e-11 * energy(&mut expected.into_iter()),
            "the results of {length} points differ"
        );
        let [ours, beneath, through_torch, torch] = best;
        let (kind, steps) = (
            if is_real { "Real" } else { "Complex" },
            (length * batch) as f64 * (length as f64).log2(),
        );
        println!(
            "| {kind} | {length} | {batch} | {:.1} | {:.3} | {:.2} | {:.2} | {:.2} |",
            ours * 1e6,
            ours * 1e9 / steps,
            beneath / ours,
            torch / ours,
            torch / through_torch
        );
        rows.push(json!({
            "length": length, "batch": batch, "real": is_real,
            "seconds": { "cufft": ours, "rustfft": beneath, "torch_cuda": through_torch, "torch_cpu": torch },
        }));
    }
    Ok(json!({ "fft": rows }))
}
