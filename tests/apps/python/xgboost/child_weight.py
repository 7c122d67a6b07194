"""Training with the default `min_child_weight`."""

from _compare import expected_failure
from _data import TASKS, on_both, same_training

results = {parameters["objective"]: on_both(labels, parameters) for labels, parameters in TASKS}
with expected_failure(
    "XGBoost's CUDA code checks a child's weight only for the best of each 32 splits, "
    "and so misses some that its CPU code finds"
):
    for name, both in results.items():
        same_training(name, *both)
