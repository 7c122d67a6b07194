"""A small table of features, and training on either device."""

import json
import warnings

import numpy as np
import xgboost as xgb
from _compare import same

# XGBoost only warns when it falls back to the CPU.
warnings.simplefilter("error")

ROWS, ROUNDS = 3000, 8
generator = np.random.default_rng(0)
# With fewer values than bins both devices cut alike, and must grow the same trees.
steps = generator.integers(0, 40, (ROWS, 6)).astype("float32") / 10 - 2
signal = np.sin(2 * steps[:, 0]) + steps[:, 1] * steps[:, 2] + generator.normal(0, 0.3, ROWS)
smooth = (steps + generator.uniform(-0.05, 0.05, steps.shape)).astype("float32")
steps[generator.random(steps.shape) < 0.05] = np.nan

TASKS = [
    (signal, {"objective": "reg:squarederror"}),
    (signal > 0, {"objective": "binary:logistic"}),
    (np.digitize(signal, [-0.5, 0.5]), {"objective": "multi:softprob", "num_class": 3}),
]


def train(device, features, labels, parameters):
    data, history = xgb.DMatrix(features, labels), {}
    parameters = {"device": device, "max_depth": 4, "nthread": 1, **parameters}
    model = xgb.train(
        parameters, data, ROUNDS, evals=[(data, "train")], evals_result=history, verbose_eval=False
    )
    learner = json.loads(model.save_config())["learner"]
    updater = learner["gradient_booster"]["updater"][0]["name"]
    assert learner["generic_param"]["device"].startswith(device), "it fell back to the CPU"
    assert ("gpu" in updater) == (device == "cuda"), f"{updater} grew the trees"
    (losses,) = history["train"].values()
    assert losses[-1] < 0.9 * losses[0], f"it does not learn: {losses}"
    return model, data, losses


def on_both(labels, parameters):
    """The losses and the predictions from CUDA, and those from the CPU."""
    runs = (train(device, steps, labels, parameters) for device in ["cuda", "cpu"])
    return [(losses, model.predict(data)) for model, data, losses in runs]


def same_training(name, found, expected):
    same(f"{name} losses", found[0], expected[0], 1e-5)
    same(f"{name} predictions", found[1], expected[1], 1e-5)


def predictions(model, rows, kind):
    """One model's answers for those rows of `steps`, from CUDA and from the CPU."""
    on_cpu = model.copy()
    on_cpu.set_param({"device": "cpu"})
    return [it.predict(xgb.DMatrix(steps[rows]), **{kind: True}) for it in (model, on_cpu)]
