//! What `cargo xtask test --quick` runs on the devices other than the CPU.

use anywarp_harness::suite::Sample;

/// Each part of a device: memory, queues, kernels, faults and the libraries. A case that compiles a
/// kernel costs Intel's compilers about a second, so those are named one by one.
pub const SAMPLE: Sample = Sample {
    names: &[
        "examples::",
        "doctor::tries_the_device",
        "contexts::device_queries",
        "contexts::a_fault_fails_later_calls_until_a_reset_and_a_retain",
        "memory::",
        "modules::variables",
        "streams::",
        "graphs::",
        "graphs_runtime::captured_products_are_replayed_and_updated",
        "pools::memory_is_reused_in_stream_order",
        "limits::more_shared_memory_than_the_device_reports",
        "diagnostics::failed_assertion",
        "diagnostics::printf_keeps_its_order",
        "language::divergent_control_flow",
        "language::generic_pointers",
        "language::recursion",
        "cooperation::barriers_in_loops",
        "cooperation::lock_contended_inside_a_warp",
        "halves::half_arithmetic",
        "wmma::floats",
        "groups::tiles_reduce_and_scan",
        "idioms::every_kind_of_memory_has_its_alignment",
        "scheduling::",
        "recorded::warp",
        "products::one_product",
        "onemkl::one_product",
        "rocblas::stream_order",
        "rocm7::events_order_streams",
        "rocm6::gpu_faults::a_synchronisation_reports_it",
        "fft::ptx::one_of_each",
        "fft::onemkl::one_of_each",
        "rocfft::one_of_each",
        "opencl::dg2::a_compiler_that_crashes",
        "opencl::dg2::an_allocation_over_4_gib",
        "opencl::auto_takes_the_discrete_gpus",
        "opencl::the_drivers_binary_is_cached",
    ],
    simulated_groups: &["opencl", "rocblas", "rocfft"],
};
