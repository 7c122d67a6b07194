//! One test for each `TEST` of each program, and one for each example.

use crate::build::{CUDA_12, CUDA_13, Recipe, Toolkit, source};
use crate::{host_only, run, setting, trial};
use anyhow::{Result, ensure};
use anywarp_harness::Device;
use anywarp_harness::suite::Trial;
use std::fs;
use std::process::Command;

pub fn kernels(toolkit: Toolkit, name: &str) -> Recipe {
    Recipe::new(toolkit, name).compile(&["-arch=compute_80", "--extended-lambda", "-O1"])
}

pub fn driver_api(toolkit: Toolkit, name: &str) -> Recipe {
    Recipe::new(toolkit, name).link(&["--cudart=none", "-lcuda"])
}

pub fn cublas(toolkit: Toolkit, name: &str) -> Recipe {
    Recipe::new(toolkit, name).compile(&["-O1"]).link(&["-lcublas"])
}

pub fn cublas_lt(toolkit: Toolkit, name: &str) -> Recipe {
    Recipe::new(toolkit, name).link(&["-lcublas", "-lcublasLt"])
}

pub fn calls() -> Recipe {
    kernels(CUDA_13, "calls.cu")
}

pub fn lt_products() -> Recipe {
    cublas_lt(CUDA_12, "lt_products.cpp")
}

fn nvml() -> Recipe {
    let recipe = driver_api(CUDA_13, "nvml.cpp").link(&["-lnvidia-ml"]);
    Recipe { package: Some("ANYWARP_TEST_NVML"), ..recipe }
}

pub fn blas_matrices() -> Recipe {
    cublas(CUDA_12, "blas_matrices.cpp")
}

pub fn linked() -> Recipe {
    let mut linked = Recipe::new(CUDA_12, "linked_main.cu").compile(&["-arch=sm_80", "-rdc=true"]);
    linked.sources.push(source("linked_other.cu"));
    linked.link(&["-arch=sm_80"])
}

fn children() -> Recipe {
    let recipe = Recipe::new(CUDA_13, "children.cu").compile(&["-arch=sm_80", "-rdc=true"]);
    recipe.link(&["-arch=sm_80", "-lcudadevrt"])
}

pub const DEPRECATED: &str = "-Wno-deprecated-declarations";
const UNSUPPORTED: &[&str] = &["-gencode=arch=compute_90a,code=compute_90a"];
const BLACKWELL: &[&str] = &["-gencode=arch=compute_100a,code=compute_100a"];
const MACHINE_CODE: &[&str] = &["-gencode=arch=compute_80,code=sm_80", "-DMACHINE_CODE"];

fn refusals(toolkit: Toolkit, flags: &[&'static str]) -> Recipe {
    Recipe::new(toolkit, "refusals.cu").compile(flags).link(&["-lcuda"])
}

fn programs() -> Vec<(&'static str, Recipe)> {
    vec![
        ("contexts", driver_api(CUDA_12, "contexts.cpp")),
        ("contexts_13", driver_api(CUDA_13, "contexts.cpp")),
        ("memory", driver_api(CUDA_12, "memory.cpp")),
        ("overlap", driver_api(CUDA_12, "overlap.cpp")),
        ("modules", driver_api(CUDA_13, "modules.cpp")),
        ("queries", driver_api(CUDA_13, "queries.cpp")),
        ("arrays", driver_api(CUDA_12, "arrays.cpp")),
        ("texture_api", driver_api(CUDA_13, "texture_api.cpp").compile(&[DEPRECATED])),
        (
            "texture_use",
            kernels(CUDA_13, "texture_use.cu").compile(&[DEPRECATED]).link(&["-lcuda"]),
        ),
        ("sampling", kernels(CUDA_13, "sampling.cu").link(&["-lcuda"])),
        ("graphs", driver_api(CUDA_12, "graphs.cpp")),
        ("graph_nodes", driver_api(CUDA_13, "graph_nodes.cpp")),
        ("graph_flow", kernels(CUDA_13, "graph_flow.cu").link(&["-lcuda"])),
        ("capture", driver_api(CUDA_12, "capture.cpp")),
        ("pools", driver_api(CUDA_13, "pools.cpp")),
        ("ipc", driver_api(CUDA_13, "ipc.cpp")),
        ("hints", kernels(CUDA_13, "hints.cu").link(&["-lcublas", "-lcuda"])),
        ("graphs_runtime", kernels(CUDA_12, "graphs_runtime.cu").link(&["-lcublas", "-lcuda"])),
        ("graphs_runtime_13", kernels(CUDA_13, "graphs_runtime.cu").link(&["-lcublas", "-lcuda"])),
        ("replays", kernels(CUDA_12, "replays.cu")),
        ("calls", calls()),
        ("atomics", kernels(CUDA_13, "atomics.cu")),
        ("polling", kernels(CUDA_13, "polling.cu")),
        ("bad_input", driver_api(CUDA_12, "bad_input.cpp")),
        (
            "no_ptx",
            Recipe::new(CUDA_12, "no_ptx.cu").compile(&["-gencode=arch=compute_80,code=sm_80"]),
        ),
        (
            "no_ptx_13",
            Recipe::new(CUDA_13, "no_ptx.cu").compile(&["-gencode=arch=compute_80,code=sm_80"]),
        ),
        ("refusals", refusals(CUDA_12, UNSUPPORTED)),
        ("runtime_api", kernels(CUDA_12, "runtime_api.cu")),
        ("runtime_api_13", kernels(CUDA_13, "runtime_api.cu")),
        ("streams", kernels(CUDA_12, "streams.cu")),
        (
            "streams_per_thread",
            kernels(CUDA_13, "streams.cu").compile(&["--default-stream=per-thread"]),
        ),
        ("diagnostics", kernels(CUDA_13, "diagnostics.cu")),
        ("lifetime", driver_api(CUDA_12, "lifetime.cpp")),
        ("growth", driver_api(CUDA_12, "growth.cpp")),
        ("footprint", driver_api(CUDA_12, "footprint.cpp")),
        ("churn", driver_api(CUDA_12, "churn.cpp")),
        ("limits", kernels(CUDA_12, "limits.cu")),
        ("language", kernels(CUDA_13, "language.cu")),
        ("language_debug", kernels(CUDA_12, "language.cu").compile(&["-G"])),
        ("cooperation", kernels(CUDA_12, "cooperation.cu")),
        ("cooperation_debug", kernels(CUDA_13, "cooperation.cu").compile(&["-G"])),
        ("maths", kernels(CUDA_12, "maths.cu")),
        ("halves", kernels(CUDA_13, "halves.cu")),
        ("wmma", kernels(CUDA_12, "wmma.cu")),
        ("mma", kernels(CUDA_12, "mma.cu")),
        ("tiles", kernels(CUDA_12, "tiles.cu")),
        ("cub", kernels(CUDA_12, "cub.cu")),
        ("groups", kernels(CUDA_13, "groups.cu")),
        ("clusters", Recipe::new(CUDA_13, "clusters.cu").compile(&["-arch=compute_90"])),
        (
            "tensor_maps",
            Recipe::new(CUDA_13, "tensor_maps.cu").compile(BLACKWELL).link(&["-lcuda"]),
        ),
        ("linked", linked()),
        ("children", children()),
        ("cublas_api", cublas(CUDA_12, "cublas_api.cpp")),
        ("cublas_api_13", cublas(CUDA_13, "cublas_api.cpp")),
        ("blas_vectors", cublas(CUDA_12, "blas_vectors.cpp")),
        ("blas_matrices", blas_matrices()),
        ("blas_solvers", cublas(CUDA_13, "blas_solvers.cpp")),
        ("lt_api", cublas_lt(CUDA_12, "lt_api.cpp")),
        ("lt_api_13", cublas_lt(CUDA_13, "lt_api.cpp")),
        ("lt_products", lt_products()),
        ("nvml", nvml()),
    ]
}

fn case_names(recipe: &Recipe) -> Vec<String> {
    let text = fs::read_to_string(&recipe.sources[0]).expect("a test program's source");
    let names = text.lines().filter_map(|line| line.strip_prefix("TEST(")?.split_once(')'));
    names.map(|(name, _)| name.to_owned()).collect()
}

pub fn trials_of(
    group: &str,
    recipe: &Recipe,
    test: impl Fn(&Recipe, &str) -> Result<()> + Copy + Send + 'static,
) -> Vec<Trial> {
    let make = |case: String| {
        let recipe = recipe.clone();
        trial(format!("{group}::{case}"), move || test(&recipe, &case))
    };
    case_names(recipe).into_iter().map(make).collect()
}

pub fn trials() -> Vec<Trial> {
    let products = cublas(CUDA_12, "products.cpp");
    let on_cpu = |recipe: &Recipe, case: &str| plainly(Device::primary(), recipe, case);
    let mut groups = vec![
        trials_of("accesses", &kernels(CUDA_12, "accesses.cu"), on_cpu),
        trials_of("faults", &kernels(CUDA_12, "faults.cu"), on_cpu),
        trials_of("refusals_13", &refusals(CUDA_13, UNSUPPORTED), on_cpu),
        trials_of("refusals_no_ptx", &refusals(CUDA_12, MACHINE_CODE), on_cpu),
        trials_of("refusals_no_ptx_13", &refusals(CUDA_13, MACHINE_CODE), on_cpu),
        trials_of("products_builtin", &products, products_on_builtin),
        trials_of("products_ptx", &products, products_on_ptx),
        trials_of("products_openblas", &products, products_on_openblas),
        trials_of("blas_matrices_openblas", &blas_matrices(), products_on_openblas),
        vec![trial("products_openblas::is_found_when_installed", move || {
            openblas_is_found(&products)
        })],
    ];
    for device in Device::each() {
        let prefix = run::prefix(device);
        groups.push(examples(device, &prefix));
        if device == Device::AMD {
            let products = cublas(CUDA_12, "products.cpp");
            groups.push(trials_of("amd::products_auto", &products, products_on_own_rocblas));
        }
        let mut programs = programs();
        // The second toolkit's build differs only in its entry points, which one GPU is enough for.
        if device.is_gpu() && Some(device) != Device::gpus().next() {
            programs.retain(|(group, _)| !group.ends_with("_13"));
        }
        programs.extend(device.is_gpu().then(|| ("products", cublas(CUDA_12, "products.cpp"))));
        groups.extend(programs.iter().map(|(group, recipe)| trials_on(device, group, recipe)));
    }
    if let Some(first) = Device::gpus().next() {
        let pair =
            if first.is_simulated() { Device::simulated_amd("gfx1100,gfx942") } else { first };
        let recipe = kernels(CUDA_13, "two_gpus.cu");
        groups.push(trials_of("two_gpus", &recipe, move |it, case| plainly(pair, it, case)));
    }
    // Neighbouring tests run at the same time. Taking one from each group in turn lets the
    // programs build side by side.
    let ranked = groups.into_iter().flat_map(|group| group.into_iter().enumerate());
    let mut trials: Vec<_> = ranked.collect();
    trials.sort_by_key(|(rank, _)| *rank);
    trials.into_iter().map(|(_, trial)| trial).collect()
}

/// A test of each case on the device, but for those that reach none and have run elsewhere.
pub fn trials_on(device: Device, group: &'static str, recipe: &Recipe) -> Vec<Trial> {
    let prefix = format!("{}{group}", run::prefix(device));
    let mut trials = trials_of(&prefix, recipe, move |recipe, case| {
        plainly(device, recipe, case)?;
        if host_only::lists(group, case) {
            host_only::verify(run::command(&recipe.build()?)?.arg(case))?;
        }
        Ok(())
    });
    let case = |trial: &Trial| trial.name()[prefix.len() + "::".len()..].to_owned();
    trials.retain(|trial| host_only::runs_on(device, group, &case(trial)));
    trials
}

fn plainly(device: Device, recipe: &Recipe, case: &str) -> Result<()> {
    if device == Device::INTEL_CPU {
        crate::opencl::skip_if_excepted(case)?;
    }
    let mut command = run::command_on(device, &recipe.build()?)?;
    crate::placement::choose_release(&mut command, device, case)?;
    passes(&mut command, case)
}

pub fn passes(command: &mut Command, case: &str) -> Result<()> {
    let stdout = run::succeed_quietly(command.arg(case))?;
    ensure!(stdout.contains(&format!("passed: {case}")), "the program ended early:\n{stdout}");
    Ok(())
}

fn products_on_builtin(recipe: &Recipe, case: &str) -> Result<()> {
    let mut command = run::command(&recipe.build()?)?;
    let log = run::succeed(
        command.arg(case).env("ANYWARP_CPU_BLAS", "builtin").env("ANYWARP_LOG", "info"),
    )?
    .stderr;
    ensure!(
        run::on_system_driver() || log.contains("BLAS: the built-in engine"),
        "the log is:\n{log}"
    );
    Ok(())
}

fn products_on_own_rocblas(recipe: &Recipe, case: &str) -> Result<()> {
    let mut command = run::command_on(Device::AMD, &recipe.build()?)?;
    run::succeed(command.arg(case).env("ANYWARP_AMD_BLAS", "auto")).map(drop)
}

fn products_on_ptx(recipe: &Recipe, case: &str) -> Result<()> {
    let mut command = run::launched(&run::dist()?, &recipe.build()?);
    command.arg(case).env("ANYWARP_CPU_BLAS", "ptx").env("ANYWARP_LOG", "info");
    let log = run::succeed(&mut command)?.stderr;
    ensure!(log.contains("kernel anywarp_gemm_"), "the log is:\n{log}");
    Ok(())
}

fn products_on_openblas(recipe: &Recipe, case: &str) -> Result<()> {
    let mut command = run::launched(&run::dist()?, &recipe.build()?);
    setting("ANYWARP_TEST_OPENBLAS")?;
    let spy = Recipe::new(CUDA_12, "blas_spy.cpp")
        .compile(&["-Xcompiler=-fPIC"])
        .link(&["--shared", "--cudart=none"]);
    let stdout = run::succeed_quietly(command.arg(case).env("ANYWARP_CPU_BLAS", spy.build()?))?;
    // Narrow types, and batches of small matrices, go to the device's own threads instead.
    let expected = ![
        "hgemm",
        "gemm_ex_half",
        "gemm_ex_bfloat16",
        "gemm_ex_int8",
        "a_sum_of_bytes_in_f32_goes_beyond_32_bits",
        "strides_of_zero_and_below",
        "gaps_between_results",
        "more_blocks_than_a_grid_has",
    ]
    .contains(&case);
    let engine =
        if case == "complex_products" { "OpenBLAS ran cblas_zgemm" } else { "OpenBLAS ran" };
    ensure!(stdout.contains(engine) == expected, "the wrong engine ran:\n{stdout}");
    Ok(())
}

fn openblas_is_found(recipe: &Recipe) -> Result<()> {
    let mut command = run::launched(&run::dist()?, &recipe.build()?);
    let search = setting("ANYWARP_TEST_OPENBLAS")?.with_file_name("");
    command.arg("sgemm").env_remove("ANYWARP_CPU_BLAS").env("LD_LIBRARY_PATH", search);
    let log = run::succeed(command.env("ANYWARP_LOG", "info"))?.stderr;
    ensure!(log.contains("BLAS: libopenblas.so.0"), "the log is:\n{log}");
    Ok(())
}

/// Built as their opening comments say. Each checks its own results.
fn examples(device: Device, prefix: &str) -> Vec<Trial> {
    let examples: [(_, &[_], _); 3] = [
        ("saxpy_gemm.cu", &["-lcublas"], "256: all 65536 values match"),
        ("reduction.cu", &[], "49500003 on the device"),
        ("driver_api.cpp", &["--cudart=none", "-lcuda"], "100 of 100 squares"),
    ];
    let make = |(name, flags, expected): (&'static str, &'static [&'static str], &'static str)| {
        trial(format!("{prefix}examples::{name}"), move || {
            let program =
                Recipe::new(CUDA_13, &format!("../../../examples/{name}")).link(flags).build()?;
            let stdout = run::succeed_quietly(&mut run::command_on(device, &program)?)?;
            ensure!(stdout.contains(expected), "it printed:\n{stdout}");
            Ok(())
        })
    };
    examples.map(make).into()
}
