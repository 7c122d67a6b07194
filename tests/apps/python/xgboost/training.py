"""Training and prediction with `device="cuda"`, for regression and classification."""

import numpy as np
from _compare import case, report, same
from _data import ROWS, TASKS, on_both, predictions, same_training, signal, smooth, train

BINS = 50
# The default is the expected failure `child_weight`.
ANY_WEIGHT = {"min_child_weight": 0}

for labels, parameters in TASKS:
    with case(name := parameters["objective"]):
        same_training(name, *on_both(labels, parameters | ANY_WEIGHT))

with case("continuous features"):
    # The devices' sketches may choose other quantiles, so the reference gets the GPU's bins.
    model, data, losses = train("cuda", smooth, signal, {"max_bin": BINS} | ANY_WEIGHT)
    starts, cuts = data.get_quantile_cut()
    columns = zip(np.split(cuts, starts[1:-1].astype(int)), smooth.T, strict=True)
    bins = np.stack([np.searchsorted(at[1:], values, "right") for at, values in columns], axis=1)
    assert np.abs(np.sort(bins, axis=0).T - np.arange(ROWS) * BINS // ROWS).max() <= 1, (
        "uneven bins"
    )
    same("continuous losses", losses, train("cpu", bins, signal, ANY_WEIGHT)[2], 1e-5)
    # `pred_leaf` on a partial block of rows is the expected failure `leaves`.
    for kind, rows in [("output_margin", 300), ("pred_contribs", 300), ("pred_leaf", 256)]:
        same(kind, *predictions(model, slice(rows), kind), 1e-4)

report("XGBoost on the CPU, with min_child_weight=0")
