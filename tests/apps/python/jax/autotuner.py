"""A product of XLA's own, chosen by its autotuner, which must be able to run every candidate."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from _compare import report, same

SETTINGS = {
    "ANYWARP_CC": "12.0",
    "ANYWARP_LOG": "info",
    "XLA_FLAGS": "--xla_gpu_autotune_level=4 --xla_gpu_enable_triton_gemm=true",
}

if sys.argv[1:]:
    generator = np.random.default_rng(0)
    a, b = (generator.standard_normal(it).astype("float16") for it in [(64, 128), (128, 64)])
    found = jax.jit(lambda a, b: jnp.dot(a, b, preferred_element_type="float32"))(a, b)
    assert found.device.platform == "gpu", "JAX did not take the GPU"
    same("product", found, a.astype("float64") @ b, 1e-5)
    report("NumPy")
else:
    # The autotuner passes over a candidate that fails, so only the log shows one.
    command = [sys.executable, "-B", __file__, "tune"]
    run = subprocess.run(command, env=os.environ | SETTINGS, stderr=subprocess.PIPE, text=True)
    print(run.stderr, file=sys.stderr)
    run.check_returncode()
    lines = run.stderr.splitlines()
    assert not [line for line in lines if line.startswith("anywarp: cu")], "a call was refused"
    assert sum("kernel gemm_fusion" in line for line in lines) > 1, "nothing was tuned"
