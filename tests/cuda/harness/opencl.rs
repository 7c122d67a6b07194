//! The Intel device's errors, its cache, and what only GPUs need, on the mock of their driver
//! and on the real one.

use crate::build::{CUDA_12, CUDA_13, Recipe, source};
use crate::programs::{cublas, driver_api, kernels, trials_of};
use crate::run::{self, Output};
use crate::{Skipped, fft, onemkl, sanitizers, setting, trial};
use anyhow::{Result, anyhow, ensure};
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// The cases that Intel's CPU runtime cannot run. `docs/intel.md` lists them too.
const EXCEPTIONS: [(&str, &str); 2] = [
    ("a_fault_ends_another_streams_waiting_kernel", ONE_WORKER),
    ("kernels_in_two_branches_wait_for_each_other", ONE_WORKER),
];

const ONE_WORKER: &str =
    "it needs two kernels at once, and on two cores the CPU runtime has one worker";

const GPU_SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../harness/scripts");

const BUILT: &str = "the OpenCL driver built a binary";

pub fn skip_if_excepted(case: &str) -> Result<()> {
    match EXCEPTIONS.iter().find(|(excepted, _)| *excepted == case) {
        Some((_, reason)) => Err(anyhow!(Skipped(reason.to_string()))),
        None => Ok(()),
    }
}

pub fn trials() -> Vec<Trial> {
    let cases = [
        ("dg2", "a_compiler_that_refuses"),
        ("dg2", "a_compiler_that_crashes"),
        ("dg2", "a_compiler_that_aborts_with_no_cache"),
        ("dg2", "a_compiler_that_exits"),
        ("dg2", "a_compiler_that_hangs"),
        ("dg2", "a_compiler_over_its_memory_cap"),
        ("dg2", "a_compiler_that_crashes_on_the_copier_of_rows"),
        ("dg2", "one_compiler_serves_every_kernel_and_ends_with_its_program"),
        ("dg2", "an_allocation_over_4_gib"),
        ("dg2", "attributes"),
        ("integrated", "an_integrated_gpu_says_so"),
        ("dg2,dg2", "managed_memory_is_the_only_visible_gpus"),
        ("dg2,dg2", "managed_memory_of_several_gpus_is_the_hosts"),
        ("dg2", "managed_memory_stays_with_the_host_on_request"),
        ("bmg", "managed_memory_stays_with_the_host_where_atomics_work_there"),
        ("bmg", "managed_memory_moves_on_request"),
        ("dg2", "shared_memory_leaves_room_for_the_compilers_own"),
        ("dg2", "doubles_beside_integers"),
        ("pvc", "doubles_beside_integers"),
    ];
    let mut trials = Vec::from(cases.map(|(gpu, case)| {
        trial(named(gpu, case), move || Machine::new(gpu)?.passes(&program(), case))
    }));
    let suites = [
        ("dg2,dg2", "queues", driver_api(CUDA_12, "opencl_queues.cpp")),
        ("dg2", "managed", managed_program()),
        ("bmg,bmg", "two_gpus", kernels(CUDA_13, "two_gpus.cu")),
        ("dg2", "limits", kernels(CUDA_12, "limits.cu")),
        ("dg2", "memory", driver_api(CUDA_12, "memory.cpp")),
    ];
    for (gpus, name, recipe) in suites {
        trials.extend(trials_of(&named(gpus, name), &recipe, move |recipe, case| {
            Machine::new(gpus)?.passes(recipe, case)
        }));
    }
    trials.extend(
        ["dg2", "pvc", "bmg"]
            .map(|gpu| trial(format!("opencl::{gpu}::the_real_driver"), move || real_driver(gpu))),
    );
    for gpu in ["dg2", "pvc", "bmg"] {
        let cases = ["the_driver_moves_managed_memory", "occupancy_is_the_compiled_kernels"];
        trials.extend(cases.map(|case| {
            trial(format!("opencl::{gpu}::{case}"), move || {
                let dist = dist_for_capture()?;
                run::succeed(captured(gpu, dist.path(), case)?.env("GPU", gpu)).map(drop)
            })
        }));
    }
    trials.extend(["tgllp", "adlp"].map(|gpu| {
        trial(format!("opencl::{gpu}::gets_true_advice"), move || small_work_groups(gpu))
    }));
    trials.extend([
        trial("opencl::no_driver", no_driver),
        trial("opencl::a_broken_driver", broken_driver),
        trial("opencl::a_driver_without_gpus", without_gpus),
        trial("opencl::a_driver_without_the_extensions", without_extensions),
        trial("opencl::a_driver_without_cache_controls", without_cache_controls),
        trial("opencl::dg2::managed::under_a_plain_preload", saved_under_a_plain_preload),
        trial("opencl::dg2::managed::onemkl_moves_none_that_is_attached", leaves_onemkl),
        trial("opencl::max::onemkl_stays_in_the_queue", onemkl_stays_in_the_queue),
        trial("opencl::bmg::the_real_onemkl_needs_no_host", || real_onemkl("bmg")),
        trial("opencl::auto_takes_the_discrete_gpus", choice),
        trial("opencl::each_way_to_install_the_driver", installations),
        trial("opencl::a_driver_with_its_own_cpp_library", own_cpp_library),
        trial("opencl::the_drivers_binary_is_cached", cached_binary),
    ]);
    trials
}

fn named(gpus: &str, test: &str) -> String {
    format!("opencl::{}::{test}", gpus.split(',').next().unwrap_or(gpus))
}

fn program() -> Recipe {
    driver_api(CUDA_12, "opencl.cpp")
}

fn managed_program() -> Recipe {
    driver_api(CUDA_13, "opencl_managed.cpp")
}

/// Has the CPU runtime, and the mock as the driver of some GPUs.
pub struct Machine {
    folder: TempDir,
    settings: Vec<OsString>,
}

impl Machine {
    pub fn new(gpus: &str) -> Result<Self> {
        let machine = Self { folder: run::scratch_folder()?, settings: Vec::new() };
        let driver = machine.path("libigdrcl.so");
        symlink(setting("ANYWARP_TEST_OPENCL_MOCK")?, &driver)?;
        Ok(machine
            .with("OCL_ICD_FILENAMES", driver)
            .with("MOCK_OPENCL_GPUS", gpus)
            .with("ANYWARP_INTEL_TYPE", "")
            .with("HIP_VISIBLE_DEVICES", "-1"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn with(mut self, name: &str, value: impl AsRef<Path>) -> Self {
        self.settings.push([name.as_ref(), value.as_ref().as_os_str()].join("=".as_ref()));
        self
    }

    fn anywarp(&self, device: &str) -> Result<Command> {
        self.command(device, &run::dist()?.join("bin/anywarp"))
    }

    fn command(&self, device: &str, program: &Path) -> Result<Command> {
        let mut command = Device::INTEL_CPU.command("env")?;
        command.args(&self.settings).arg(program);
        command.env("ANYWARP_DEVICE", device).env("ANYWARP_CACHE_DIR", self.path("cache"));
        Ok(command)
    }

    pub fn case(&self, recipe: &Recipe, case: &str) -> Result<Command> {
        let mut command = self.anywarp("intel")?;
        command.args(["run", "--"]).arg(recipe.build()?).arg(case);
        Ok(command)
    }

    fn passes(&self, recipe: &Recipe, case: &str) -> Result<()> {
        skip_if_excepted(case)?;
        let stdout = run::succeed_quietly(&mut self.case(recipe, case)?)?;
        ensure!(stdout.contains(&format!("passed: {case}")), "it ended early:\n{stdout}");
        Ok(())
    }

    /// `auto` lists devices whose lines have these words. Gives what it says besides.
    fn lists(&self, devices: &[&str]) -> Result<String> {
        let Output { stdout, stderr, .. } = run::succeed(self.anywarp("auto")?.arg("devices"))?;
        let are_right = stdout.lines().zip(devices).all(|(line, words)| line.contains(words));
        ensure!(are_right && stdout.lines().count() == devices.len(), "it lists:\n{stdout}");
        Ok(stderr)
    }

    /// `--device intel` stops the program from starting, with one line that has all the words.
    /// `auto` takes anywarp's own CPU device, and says why only if there is a GPU.
    fn has_no_usable_gpu(&self, is_said: bool, words: &[&str]) -> Result<()> {
        let refusal = run::output(self.anywarp("intel")?.args(["run", "--", "echo"]))?;
        ensure!(refusal.code == Some(1) && refusal.stdout.is_empty(), "the program ran");
        one_line(&refusal.stderr, words)?;
        let said = self.lists(&["(cpu, "])?;
        if is_said {
            return one_line(&said, &[&["on the CPU"], words].concat());
        }
        ensure!(said.is_empty(), "it said: {said}");
        Ok(())
    }
}

pub fn one_line(said: &str, words: &[&str]) -> Result<()> {
    let is_right = said.lines().count() == 1 && words.iter().all(|word| said.contains(word));
    ensure!(is_right, "expected one line with {words:?}, but it said:\n{said}");
    Ok(())
}

fn no_driver() -> Result<()> {
    let words = ["OpenCL driver (libigdrcl.so) is not in", "install", "intel-opencl-icd"];
    // The CPU runtime is there, but it is no GPU.
    let machine = Machine::new("")?.with("OCL_ICD_FILENAMES", "");
    machine.has_no_usable_gpu(false, &words)?;
    let nowhere = machine.path("nowhere");
    let machine = machine.with("OCL_ICD_VENDORS", nowhere);
    machine.has_no_usable_gpu(false, &words)?;
    machine.with("ANYWARP_INTEL_TYPE", "cpu").has_no_usable_gpu(false, &["intel-opencl-rt"])
}

fn broken_driver() -> Result<()> {
    let machine = Machine::new("dg2")?;
    fs::remove_file(machine.path("libigdrcl.so"))?;
    machine.has_no_usable_gpu(true, &["cannot load", "libigdrcl.so", "intel-opencl-icd"])?;
    symlink(setting("ANYWARP_TEST_DIST")?.join("lib/libcuda.so.1"), machine.path("libigdrcl.so"))?;
    machine.has_no_usable_gpu(true, &["not an OpenCL driver"])
}

fn without_gpus() -> Result<()> {
    Machine::new("")?.has_no_usable_gpu(false, &["finds no GPU"])
}

fn without_extensions() -> Result<()> {
    let lacks = "lacks cl_intel_unified_shared_memory, sub-groups of 32";
    Machine::new("old")?.has_no_usable_gpu(true, &["Mock old", lacks, "intel-opencl-icd"])
}

fn without_cache_controls() -> Result<()> {
    let driver =
        |version| Ok::<_, anyhow::Error>(Machine::new("dg2")?.with("MOCK_OPENCL_VERSION", version));
    let words =
        |version| [version, "lacks SPV_INTEL_cache_controls", "intel-opencl-icd 23.43 or later"];
    for version in ["22.43.24595", "23.39.27427.26", "1.0.0"] {
        driver(version)?.has_no_usable_gpu(true, &words(version))?;
    }
    // A distribution may build it with an older SPIR-V reader.
    let version = "23.43.027642";
    driver(version)?.lists(&["Mock dg2"])?;
    let machine = driver(version)?.with("MOCK_OPENCL_FAULT", "old_reader");
    machine.has_no_usable_gpu(true, &words(version))
}

fn saved_under_a_plain_preload() -> Result<()> {
    let machine = Machine::new("dg2")?;
    let mut command = machine.command("intel", "sh".as_ref())?;
    command.args(["-c", sanitizers::PRELOAD]).arg(run::dist()?).arg(managed_program().build()?);
    run::succeed_quietly(command.arg("results_can_be_saved_and_loaded")).map(drop)
}

fn leaves_onemkl() -> Result<()> {
    let machine = Machine::new("dg2")?;
    let bridge = onemkl::failing_bridge(machine.folder.path(), "-DVERSION=2")?;
    let machine = machine.with("ANYWARP_INTEL_BLAS", &bridge).with("ANYWARP_INTEL_FFT", &bridge);
    for (program, case) in [
        (
            cublas(CUDA_12, "attached_product.cpp"),
            "a_product_beside_memory_that_is_attached_to_the_host",
        ),
        (
            fft::recipe(CUDA_12, "attached_transform.cpp"),
            "a_plan_leaves_its_provider_once_memory_is_attached",
        ),
    ] {
        let said = run::succeed(&mut machine.case(&program, case)?)?.stderr;
        one_line(&said, &["attached to the host", "using anywarp's own"])?;
    }
    Ok(())
}

pub fn queued_program() -> Recipe {
    fft::recipe(CUDA_12, "onemkl_queued.cu").compile(&["-arch=compute_80"]).link(&["-lcublas"])
}

fn onemkl_stays_in_the_queue() -> Result<()> {
    // No limit on the work in flight holds commands back there.
    let machine = Machine::new("max")?;
    let (mut cc, bridge) = (Command::new("cc"), machine.path("bridge.so"));
    cc.args(["-shared", "-fPIC", "-I"])
        .arg(setting("ANYWARP_TEST_ONEMKL")?.with_file_name("include"));
    run::succeed(cc.arg(source("onemkl_double.c")).arg("-o").arg(&bridge))?;
    let machine = machine.with("ANYWARP_INTEL_BLAS", bridge);
    machine.passes(&queued_program(), "products_between_kernels")?;
    machine.passes(&queued_program(), "products_behind_a_host_function")?;
    machine.with("BEHIND_USER_EVENT", "1").passes(&queued_program(), "products_that_need_the_host")
}

/// oneMKL's code for GPUs, on the real driver.
fn real_onemkl(gpu: &str) -> Result<()> {
    let ours =
        ["libcublas.so.12", "libcufft.so.11", "libanywarp-onemkl.so", "libanywarp-onemkl-fft.so"];
    let lib = run::dist()?.join("lib");
    let (program, case) = (queued_program(), "the_real_library_needs_no_host");
    let log = captured_with_sycl(gpu, &ours.map(|it| lib.join(it)), &program, case)?.stderr;
    ensure!(!log.contains("anywarp's own"), "the log is:\n{log}");
    Ok(())
}

/// Runs a case on the real driver with these libraries and SYCL's.
pub fn captured_with_sycl(
    gpu: &str,
    libraries: &[PathBuf],
    program: &Recipe,
    case: &str,
) -> Result<run::Output> {
    let dist = dist_for_capture()?;
    let loader = setting("ANYWARP_TEST_INTEL_OPENCL")?.join("lib/libOpenCL.so.1");
    let onemkl = fs::read_dir(setting("ANYWARP_TEST_ONEMKL")?)?;
    let theirs = onemkl.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    for file in libraries.iter().chain(&theirs).chain([&loader]) {
        symlink(file, dist.path().join("lib").join(file.file_name().unwrap_or_default()))?;
    }
    let mut command = captured_program(gpu, dist.path(), program, case)?;
    // SYCL finds the driver through that loader, which knows only this setting.
    let driver = setting("ANYWARP_TEST_OCLOC")?
        .with_file_name("usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so");
    run::succeed(command.env("OCL_ICD_VENDORS", driver).env("ONEDNN_VERBOSE", "profile_exec"))
}

fn choice() -> Result<()> {
    let said = Machine::new("old,integrated,dg2,dg2")?.lists(&["Mock dg2 (intel, "; 2])?;
    ensure!(said.is_empty(), "it said: {said}");
    let machine = Machine::new("integrated")?.with("ANYWARP_INTEL_TYPE", "cpu");
    machine.lists(&["Mock integrated (intel, "]).map(drop)
}

fn installations() -> Result<()> {
    let machine = Machine::new("pvc")?.with("OCL_ICD_FILENAMES", "");
    let [driver, vendors, loader] =
        ["libigdrcl.so", "vendors", "loader"].map(|it| machine.path(it));
    fs::create_dir(&vendors)?;
    fs::create_dir(&loader)?;
    symlink(&driver, loader.join("libOpenCL.so.1"))?;
    let machine = machine.with("OCL_ICD_VENDORS", &vendors).with("LD_LIBRARY_PATH", &loader);
    machine.lists(&["Mock pvc"])?;

    // The loader would open other vendors' drivers too.
    fs::write(vendors.join("other.icd"), "libother-opencl.so.1\n")?;
    machine.lists(&["(cpu, "])?;
    symlink(&driver, loader.join("libigdrcl.so"))?;
    machine.lists(&["Mock pvc"])?;

    fs::remove_dir_all(&loader)?;
    fs::write(vendors.join("intel.icd"), format!("{}\n", driver.display()))?;
    machine.lists(&["Mock pvc"])?;
    machine.with("OCL_ICD_VENDORS", vendors.join("intel.icd")).lists(&["Mock pvc"]).map(drop)
}

/// The CPU runtime needs a newer one than Debian 12's. Only the program is started with that.
fn own_cpp_library() -> Result<()> {
    let (mut command, cache) =
        (run::command_on(Device::INTEL_CPU, &program().build()?)?, run::scratch_folder()?);
    run::succeed_quietly(
        command.arg("counts_without_its_preloads").env("ANYWARP_CACHE_DIR", cache.path()),
    )
    .map(drop)
}

/// The driver needs its own C library, also in the process in which it compiles. So here
/// `bin/anywarp` is a script, which `intel-capture` tells how to start the real one.
fn dist_for_capture() -> Result<TempDir> {
    let (real, copy) = (run::dist()?, run::scratch_folder()?);
    for folder in ["bin", "lib"] {
        fs::create_dir(copy.path().join(folder))?;
    }
    fs::hard_link(real.join("lib/libcuda.so.1"), copy.path().join("lib/libcuda.so.1"))?;
    symlink(real.join("bin/anywarp"), copy.path().join("bin/real"))?;
    symlink(Path::new(GPU_SCRIPTS).join("intel-capture-child"), copy.path().join("bin/anywarp"))?;
    Ok(copy)
}

/// Runs a case on two such GPUs of the real driver, with its cache in `dist`.
fn captured(gpu: &str, dist: &Path, case: &str) -> Result<Command> {
    captured_program(gpu, dist, &program(), case)
}

fn captured_program(gpu: &str, dist: &Path, program: &Recipe, case: &str) -> Result<Command> {
    let mut command = Command::new(Path::new(GPU_SCRIPTS).join("intel-capture"));
    command.arg(setting("ANYWARP_TEST_OCLOC")?.with_file_name("")).arg(gpu).arg(dist);
    command.arg(program.build()?).arg(case).env("ANYWARP_CACHE_DIR", dist.join("cache"));
    Ok(command)
}

/// The newest driver gives Iris Xe and UHD Graphics no more, so an update is no advice.
fn small_work_groups(gpu: &str) -> Result<()> {
    let dist = dist_for_capture()?;
    let said = run::output(&mut captured(gpu, dist.path(), "attributes")?)?.stderr;
    one_line(&said, &["at most 512 threads", "no driver changes that", "--device cpu"])
}

/// It accepts every call, and the second time also its own binaries from our cache.
fn real_driver(gpu: &str) -> Result<()> {
    let dist = dist_for_capture()?;
    for builds in [true, false] {
        let mut command = captured(gpu, dist.path(), "the_driver_accepts_every_kind_of_call")?;
        let log = run::succeed(command.env("ANYWARP_LOG", "debug"))?.stderr;
        ensure!(log.contains(BUILT) == builds, "the log is:\n{log}");
    }
    Ok(())
}

fn cached_binary() -> Result<()> {
    let builds = |machine: &Machine, expected: bool, why: &str| {
        let mut command = machine.case(&program(), "counts_on_the_last_gpu")?;
        let log = run::succeed(command.env("ANYWARP_LOG", "debug"))?.stderr;
        ensure!(log.contains(BUILT) == expected, "{why}, the log is:\n{log}");
        Ok(())
    };
    let machine = Machine::new("dg2,dg2")?;
    builds(&machine, true, "at first")?;
    let machine = machine.with("MOCK_OPENCL_GPUS", "dg2");
    builds(&machine, false, "on another GPU of the model")?;

    for entry in fs::read_dir(machine.path("cache/opencl"))? {
        let path = entry?.path();
        let mut bytes = fs::read(&path)?;
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(path, bytes)?;
    }
    builds(&machine, true, "after damage")?;
    builds(&machine, false, "after the repair")?;
    let machine = machine.with("MOCK_OPENCL_VERSION", "2");
    builds(&machine, true, "with another driver")?;
    let machine = machine.with("MOCK_OPENCL_GPUS", "pvc");
    builds(&machine, true, "on another model")?;
    builds(&machine.with("MOCK_OPENCL_FAULT", "stale"), true, "when the driver refuses it")
}
