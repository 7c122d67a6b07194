//! `cargo xtask bench`. `docs/performance.md` describes the method.

mod amd;
mod applications;
mod chart;
mod convolution;
mod costs;
mod cuda;
mod drivers;
mod fft;
mod gemm;
mod intel;
mod offline;
mod opencl;
mod problem;
mod pytorch;
mod race;
mod report;
mod trace;
mod wide;
mod worker;
mod workloads;

use anyhow::{Context, Result, ensure};
use anywarp_harness::Device;
use clap::{Parser, builder::PossibleValuesParser};
use race::Contender;
use std::{fs, path::PathBuf, process::ExitCode};
use workloads::Workload;

/// Times CUDA kernels under anywarp beside their OpenCL twins on PoCL and Intel's CPU runtime.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Only these kernels
    #[arg(value_name = "KERNEL", value_parser = PossibleValuesParser::new(workloads::ALL.map(|w| w.name)))]
    kernels: Vec<String>,
    /// Instead, count instructions on this simulated AMD GPU, beside the same source compiled as HIP.
    /// intel-cpu sets the code for Intel's GPUs, and the time on its CPU runtime, beside the twins'
    #[arg(long, value_parser = simulated_devices(), conflicts_with = "no_peers")]
    device: Option<String>,
    /// On an AMD GPU, only set anywarp's own GEMM beside rocBLAS
    #[arg(long, requires = "device", conflicts_with = "kernels")]
    gemm: bool,
    /// With intel-cpu, only compare the code, and run nothing
    #[arg(long, requires = "device")]
    code_only: bool,
    /// With intel-cpu, instead measure the code for each kernel in this file
    #[arg(long, value_name = "FILE", requires = "device", conflicts_with = "kernels")]
    ptx: Option<PathBuf>,
    /// The block shape for those kernels [default: as for `anywarp compile`]
    #[arg(long, value_name = "X,Y,Z", requires = "ptx")]
    block: Option<String>,
    /// Instead, measure what anywarp adds: launches, GEMMs, loading, memory and compile time
    #[arg(long, conflicts_with_all = ["device", "no_peers", "kernels"])]
    costs: bool,
    /// With a device, count real applications instead: all, or those whose names contain one of these
    #[arg(long, value_name = "NAME", num_args = 0.., requires = "device", conflicts_with = "kernels")]
    applications: Option<Vec<String>>,
    /// Instead, time cuFFT beside RustFFT and PyTorch's own transforms for the CPU
    #[arg(long, conflicts_with_all = ["device", "no_peers", "kernels", "costs", "chart"])]
    fft: bool,
    /// Instead, time cuDNN's convolutions beside oneDNN's, and a step of training beside PyTorch's own
    #[arg(long, value_name = "PART", num_args = 0..=1, default_missing_value = "all", value_parser = ["all", "layers", "training"])]
    #[arg(conflicts_with_all = ["device", "no_peers", "kernels", "costs", "chart", "fft"])]
    convolution: Option<String>,
    /// Instead, time the interfaces that users call beside each program's own CPU code: all, or these
    #[arg(long, value_name = "PART", num_args = 0.., value_parser = PossibleValuesParser::new(wide::PARTS.iter().map(|it| it.0)))]
    #[arg(conflicts_with_all = ["device", "no_peers", "kernels", "costs", "chart", "fft", "convolution"])]
    wide: Option<Vec<String>>,
    /// With --wide, only the rows whose WHAT/SIZE contains one of these
    #[arg(long, value_name = "TEXT", num_args = 1.., requires = "wide")]
    rows: Vec<String>,
    /// Also draw the results, as SVG, in this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["device", "no_peers", "costs"])]
    chart: Option<PathBuf>,
    /// Time anywarp alone
    #[arg(long)]
    no_peers: bool,
    /// How often each contender has a turn
    #[arg(long, value_name = "N", default_value_t = 10)]
    rounds: u32,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    #[arg(long, hide = true)]
    dist: PathBuf,
    #[arg(long, hide = true)]
    fatbin: PathBuf,
    #[arg(long, hide = true, required_unless_present_any = ["no_peers", "worker", "device", "amd_worker", "cost_worker", "fft", "convolution", "wide"])]
    pocl: Option<PathBuf>,
    #[arg(long, hide = true, required_unless_present_any = ["no_peers", "worker", "device", "amd_worker", "cost_worker", "fft", "convolution", "wide"])]
    intel: Option<PathBuf>,
    #[arg(long, hide = true)]
    worker: Option<Contender>,
    #[arg(long, hide = true)]
    gpusim: Option<PathBuf>,
    #[arg(long, hide = true)]
    amd_worker: Option<amd::Side>,
    #[arg(long, hide = true)]
    ocloc: Option<PathBuf>,
    #[arg(long, hide = true)]
    alike_fatbin: Option<PathBuf>,
    #[arg(long, hide = true)]
    openblas: Option<PathBuf>,
    #[arg(long, hide = true)]
    python: Option<PathBuf>,
    #[arg(long, hide = true)]
    onednn: Option<PathBuf>,
    #[arg(long, hide = true)]
    layers: Option<PathBuf>,
    #[arg(long, hide = true)]
    installer: Option<PathBuf>,
    #[arg(long, hide = true)]
    cost_worker: Option<costs::Job>,
    #[arg(long, hide = true)]
    gemm_worker: Option<usize>,
}

fn simulated_devices() -> PossibleValuesParser {
    // The twin of `tensor_gemm` needs a matrix unit that the older GPUs lack.
    Device::all()
        .filter(|device| device.is_simulated() && !device.gets_a_share())
        .map(|device| device.name)
        .into()
}

fn main() -> ExitCode {
    let options = Options::parse();
    let mut chosen = workloads::ALL.iter().filter(|workload| {
        options.kernels.is_empty() || options.kernels.iter().any(|name| name == workload.name)
    });
    let outcome = match (options.worker, options.amd_worker, &options.device) {
        _ if let Some(job) = options.cost_worker => costs::work(job, &options),
        _ if let Some(index) = options.gemm_worker => gemm::work(index, &options),
        _ if options.fft => fft::measure(&options).and_then(|results| save(&results, &options)),
        _ if let Some(part) = &options.convolution => {
            convolution::measure(part, &options).and_then(|it| save(&it, &options))
        }
        _ if let Some(parts) = &options.wide => wide::measure(parts, &options),
        _ if options.costs => costs::measure(&options).and_then(|results| save(&results, &options)),
        (Some(contender), ..) => {
            work(contender, chosen.next().expect("clap checks names"), &options)
        }
        (_, Some(side), _) => amd::work(side, chosen.next().expect("clap checks names"), &options),
        (.., Some(device)) if let Some(filters) = &options.applications => {
            applications::measure(device, filters, &options).and_then(|it| save(&it, &options))
        }
        (.., Some(device)) if device == Device::INTEL_CPU.name => {
            intel::compare(&Vec::from_iter(chosen), &options)
        }
        (.., Some(device)) => on_amd(device, chosen, &options),
        _ => compare(&Vec::from_iter(chosen), &options),
    };
    if let Err(error) = outcome {
        eprintln!("bench: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn on_amd(
    device: &str,
    chosen: impl Iterator<Item = &'static Workload>,
    options: &Options,
) -> Result<()> {
    let mut results = match options.gemm {
        true => serde_json::json!({ "device": device, "simulated": true }),
        false => amd::compare(device, chosen, options)?,
    };
    if options.kernels.is_empty() {
        results["gemm"] = gemm::compare(device, options)?;
    }
    save(&results, options)
}

fn work(contender: Contender, workload: &Workload, options: &Options) -> Result<()> {
    let problem = (workload.problem)(problem::Size::Full);
    let name = format!("{} on {}", workload.name, contender.name());
    match contender {
        Contender::Anywarp | Contender::AnywarpOneCore | Contender::AnywarpOnIntel => {
            let cuda = cuda::Cuda::new(drivers::anywarp(options)?, &options.fatbin, &problem)?;
            worker::serve(&name, cuda, &problem)
        }
        Contender::Pocl | Contender::Intel => {
            worker::serve(&name, opencl::OpenCl::new(&problem)?, &problem)
        }
    }
}

fn save(results: &serde_json::Value, options: &Options) -> Result<()> {
    let Some(path) = &options.json else { return Ok(()) };
    fs::write(path, format!("{results:#}\n"))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn compare(chosen: &[&'static Workload], options: &Options) -> Result<()> {
    let mut contenders = vec![Contender::Anywarp, Contender::AnywarpOneCore];
    if !options.no_peers {
        contenders.extend([Contender::Pocl, Contender::Intel]);
    }
    let (rows, failures) = race::all(chosen, &contenders, options);
    report::print_table(&rows);
    save(&report::to_json(&rows), options)?;
    if let Some(path) = &options.chart {
        fs::write(path, chart::draw(&rows))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(failures == 0, "{failures} runs failed");
    Ok(())
}
