"""LightGBM's CUDA learner with a categorical feature, for which its streams race."""

import lightgbm
import numpy as np
from _compare import report, same

ROWS = 4000
generator = np.random.default_rng(0)
x = generator.normal(size=(ROWS, 10))
x[:, 9] = generator.integers(0, 12, ROWS)
y = x[:, 0] * 2 + np.sin(3 * x[:, 1]) + (x[:, 9] % 3 == 0) + 0.1 * generator.normal(size=ROWS)


def predictions(device):
    settings = {"objective": "regression", "verbose": -1, "num_leaves": 15, "num_threads": 1}
    data = lightgbm.Dataset(x, y, categorical_feature=[9])
    return lightgbm.train(settings | {"device": device}, data, 5).predict(x)


# Both learners add gradients of f32, in different orders.
same("predictions", predictions("cuda"), predictions("cpu"), 1e-6)
report("LightGBM on the CPU")
