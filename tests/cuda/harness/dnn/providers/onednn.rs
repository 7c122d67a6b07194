//! The real oneDNN on the CPU device, in its builds for OpenMP and for a thread pool.

use super::*;
use crate::{Skipped, setting};
use std::fs;

const OPENMP: &str = "ANYWARP_TEST_ONEDNN";
const POOL: &str = "ANYWARP_TEST_ONEDNN_THREADPOOL";

const CASES: [Case; 20] = [
    (GENERAL, "one_of_each"),
    (GENERAL, "types"),
    (GENERAL, "halves_with_a_result_in_f32"),
    (GENERAL, "one_to_three_axes"),
    (GENERAL, "strides_dilations_and_flips"),
    (GENERAL, "windows_far_larger_than_the_image"),
    (GENERAL, "groups"),
    (GENERAL, "random_shapes"),
    ("backend.cpp", "the_three_passes"),
    ("backend.cpp", "convolution_with_bias_and_relu"),
    (GENERAL, "many_blocks"),
    (GENERAL, "long_sums_are_cut_into_parts_and_give_the_same_bits_each_time"),
    (GENERAL, "an_infinity_reaches_only_the_sums_that_have_it"),
    (GENERAL, "passes_are_in_stream_order_and_can_be_captured"),
    (OWN, "filters_of_one_tap"),
    (OWN, "an_image_that_repeats_itself"),
    (OWN, "a_tensor_that_is_aligned_only_as_its_elements"),
    (OWN, "a_first_call_waits_for_nothing_and_keeps_its_place"),
    (OWN, "streams_share_a_plan"),
    (OWN, "the_program_may_end_while_work_is_queued"),
];

const ON_THE_POOL: [Case; 4] = [
    (GENERAL, "many_blocks"),
    (GENERAL, "long_sums_are_cut_into_parts_and_give_the_same_bits_each_time"),
    (OWN, "streams_share_a_plan"),
    (OWN, "the_program_may_end_while_work_is_queued"),
];

/// A filter of 700 taps needs its GEMM, which it does not run on a pool.
const LACKS: [(&str, &str); 2] =
    [("of f64", "types groups random_shapes"), ("only reference loops", "many_blocks")];

pub fn trials() -> Vec<Trial> {
    let threads = [(OWN, "the_programs_count_of_threads_stays")];
    let mut trials =
        group("dnn::onednn", &[&CASES[..], &threads].concat(), |it| on(OPENMP, it, "ALL"));
    trials.extend(group("dnn::onednn_threadpool", &ON_THE_POOL, |it| on(POOL, it, "ALL")));
    // There it has no kernels for f16 or bf16.
    trials.extend(group("dnn::onednn_avx2", &[(GENERAL, "types")], |it| on(OPENMP, it, "AVX2")));
    trials.extend([
        trial("dnn::onednn::a_frameworks_own_copy_gets_no_calls", beside_another_copy),
        trial("dnn::onednn::doing_without_it", doing_without),
    ]);
    trials
}

fn installed(build: &str, case: Case) -> Result<Command> {
    let mut command = command(Device::CPU, case)?;
    command.env("LD_LIBRARY_PATH", setting(build)?).env("ANYWARP_CPU_THREADS", "3");
    Ok(command)
}

fn on(build: &str, case: Case, instructions: &str) -> Result<()> {
    let mut command = installed(build, case)?;
    command.env("ONEDNN_VERBOSE", "profile_exec").env("ONEDNN_MAX_CPU_ISA", instructions);
    let lacks = if build == POOL { &LACKS[..] } else { &LACKS[..1] };
    let calls = passes(command.env("ONEDNN_DEFAULT_FPMATH_MODE", "BF16"), case.1, lacks)?;
    ensure!(calls.contains(",exec,cpu,convolution,"), "oneDNN was not used:\n{calls}");
    ensure!(!calls.contains("fpmath:bf16"), "it was allowed a lower precision:\n{calls}");
    Ok(())
}

/// As in a program that links oneDNN statically, and exports its functions.
fn beside_another_copy() -> Result<()> {
    let scratch = run::scratch_folder()?;
    let (rival, names) =
        (scratch.path().join("librival.so"), ["engine_create", "memory_desc_get_size", "version"]);
    let source = names.map(|name| format!("void dnnl_{name}(void) {{ __builtin_trap(); }}\n"));
    shared_library(&rival, &source.concat(), &[])?;
    let mut command = installed(OPENMP, SIMPLEST)?;
    command.env("LD_PRELOAD", rival).env("ONEDNN_VERBOSE", "profile_exec");
    let calls = passes(&mut command, SIMPLEST.1, &[])?;
    ensure!(calls.contains(",exec,cpu,convolution,"), "oneDNN was not used:\n{calls}");
    Ok(())
}

fn doing_without() -> Result<()> {
    let (scratch, mut command) = (run::scratch_folder()?, installed(OPENMP, SIMPLEST)?);
    command.env("ONEDNN_VERBOSE", "profile_exec");
    let calls = passes(command.env("ANYWARP_CPU_DNN", "builtin"), SIMPLEST.1, &[])?;
    ensure!(!calls.contains("onednn_verbose"), "oneDNN was used:\n{calls}");
    let named = "/no/such/libdnnl.so";
    fails(command.env("ANYWARP_CPU_DNN", named), &[named, "ANYWARP_CPU_DNN"])?;

    command.env_remove("ANYWARP_CPU_DNN").env("LD_LIBRARY_PATH", scratch.path());
    let calls = passes(&mut command, SIMPLEST.1, &[])?;
    ensure!(!calls.contains("onednn_verbose"), Skipped("this machine has oneDNN".into()));
    fs::write(scratch.path().join("libdnnl.so.3"), "")?;
    falls_back(&mut command, "oneDNN 3.4 or later cannot be loaded")
}
