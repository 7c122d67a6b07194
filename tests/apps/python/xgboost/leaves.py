"""`pred_leaf` for rows with missing values that do not fill their block of 128."""

from _compare import expected_failure, same
from _data import predictions, signal, smooth, train

model, _, _ = train("cuda", smooth, signal, {})
results = [predictions(model, slice(rows), "pred_leaf") for rows in [200, 300, 1000, 3000]]
with expected_failure(
    "In a partial block of rows, XGBoost's pred_leaf reads shared memory that nobody wrote"
):
    for both in results:
        same("pred_leaf", *both)
