//! The settings that both sides of every row inherit.

use std::env;

const ALWAYS: &[(&str, &str)] = &[
    // Rows are of the steady state. One that times a start removes this from its command.
    ("ANYWARP_TIER", "sized"),
    // CUDA programs keep their device memory. Without these the peers would fault each large
    // result in anew.
    ("MALLOC_MMAP_MAX_", "0"),
    ("MALLOC_TRIM_THRESHOLD_", "4000000000"),
];

const AVX2: &[(&str, &str)] = &[
    ("ATEN_CPU_CAPABILITY", "avx2"),
    ("ONEDNN_MAX_CPU_ISA", "AVX2"),
    ("MKL_ENABLE_INSTRUCTIONS", "AVX2"),
    ("OPENBLAS_CORETYPE", "Haswell"),
    ("BLIS_ARCH_TYPE", "haswell"),
    ("NPY_DISABLE_CPU_FEATURES", "X86_V4 AVX512_ICL AVX512_SPR"),
    ("NUMBA_CPU_NAME", "haswell"),
    ("NUMBA_CPU_FEATURES", ""),
    ("XLA_FLAGS", "--xla_cpu_max_isa=AVX2"),
];

/// The cap on anywarp's instructions.
pub fn isa() -> Option<String> {
    env::var("ANYWARP_CPU_ISA").ok().filter(|it| !it.is_empty())
}

/// Whether the peers are held to AVX2. A part that compiles or picks its peer must ask.
pub fn is_avx2() -> bool {
    isa().is_some_and(|it| it == "avx2")
}

pub fn set() {
    for (name, value) in ALWAYS.iter().chain(if is_avx2() { AVX2 } else { &[] }) {
        // SAFETY: no other thread has been started.
        unsafe { env::set_var(name, value) };
    }
}
