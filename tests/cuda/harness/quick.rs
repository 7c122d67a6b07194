//! What `cargo xtask test --quick` runs on the devices other than the CPU.

use anywarp_harness::suite::Sample;

/// A case or two for each part of a device: memory, queues, kernels, faults and the libraries.
pub const SAMPLE: Sample = Sample {
    names: &[
        "examples::",
        "doctor::tries_the_device",
        "memory::linear_copies",
        "memory::pitched_sets",
        "memory::managed_memory",
        "memory::registered_memory",
        "modules::variables",
        "streams::events_order_streams",
        "streams::stream_callbacks",
        "graphs::edges_decide_the_order",
        "pools::memory_is_reused_in_stream_order",
        "contexts::a_fault_fails_later_calls_until_a_reset_and_a_retain",
        "diagnostics::failed_assertion",
        "language::divergent_control_flow",
        "cooperation::dynamic_shared_memory",
        "cooperation::lock_contended_inside_a_warp",
        "halves::half_arithmetic",
        "groups::tiles_reduce_and_scan",
        "idioms::every_kind_of_memory_has_its_alignment",
        "scheduling::",
        "recorded::warp",
        "products::one_product",
        "onemkl::one_product",
        "rocblas::sgemm",
        "opencl::dg2::a_compiler_that_crashes",
        "opencl::the_drivers_binary_is_cached",
    ],
    simulated_groups: &["opencl", "rocblas", "two_gpus"],
};
