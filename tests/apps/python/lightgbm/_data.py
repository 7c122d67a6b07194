"""A regression with one categorical feature."""

import lightgbm
import numpy as np

ROWS = 4000
generator = np.random.default_rng(0)
x = generator.normal(size=(ROWS, 10))
x[:, 9] = generator.integers(0, 12, ROWS)
y = x[:, 0] * 2 + np.sin(3 * x[:, 1]) + (x[:, 9] % 3 == 0) + 0.1 * generator.normal(size=ROWS)

# Both learners add gradients of f32, in different orders.
TOLERANCE = 1e-6


def predictions(**settings):
    """From the CUDA learner, and from the CPU's."""
    settings |= {"objective": "regression", "verbose": -1, "num_leaves": 15, "num_threads": 1}

    def on(device):
        data = lightgbm.Dataset(x, y, categorical_feature=[9])
        return lightgbm.train(settings | {"device": device}, data, 5).predict(x)

    return on("cuda"), on("cpu")
