"""The same with the default settings for categories."""

from _compare import expected_failure, same
from _data import TOLERANCE, predictions

both = predictions()
with expected_failure(
    "LightGBM's CUDA learner ignores min_data_per_group, "
    "and keeps cat_l2 in a leaf's gain after a categorical split"
):
    same("predictions", *both, TOLERANCE)
