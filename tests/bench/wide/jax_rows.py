"""Functions under `jax.jit`, on JAX's CUDA back end and on its CPU back end."""

import jax
import jax.numpy as jnp
import numpy as np
from _rows import DEVICE, normal, row, serve

jax.config.update("jax_platforms", DEVICE)
# The peer does not round its operands either.
jax.config.update("jax_default_matmul_precision", "highest")
MATRICES = (96, 200), (2000, 1536)


def jitted(function, *arrays):
    function, arrays = jax.jit(function), jax.device_put(arrays)
    return lambda: function(*arrays)


def operation(what, function, **options):
    row(what, *MATRICES, **options)(lambda *shape: jitted(function, normal(*shape)))


operation("fused arithmetic", lambda x: jnp.tanh(x) * x + jnp.exp(-x * x))
operation("softmax", jax.nn.softmax)
operation("sum of each column", lambda x: x.sum(0))
operation("transpose", lambda x: x.T + 1)
operation("standardise", jax.nn.standardize, held_out=True)


@row("random numbers", *MATRICES)
def _(*shape):
    return jitted(lambda key: jax.random.uniform(key, shape), jax.random.key(0))


@row("gradient of an MLP", (32, 128), (256, 768), tolerance=1e-4)
def _(batch, width):
    def loss(weights, x):
        for it in weights:
            x = jax.nn.gelu(x @ it)
        return jnp.mean(x * x)

    weights = list(normal(3, width, width) / width**0.5)
    return jitted(jax.grad(loss), weights, normal(batch, width))


serve("`cpu`", np.asarray, jax.block_until_ready)
