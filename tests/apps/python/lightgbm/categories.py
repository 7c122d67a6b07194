"""LightGBM's CUDA learner with a categorical feature, for which its streams race."""

from _compare import report, same
from _data import TOLERANCE, predictions

# The defaults of these two are the expected failure `default_categories`.
same("predictions", *predictions(cat_l2=0, min_data_per_group=1), TOLERANCE)
report("LightGBM on the CPU, with cat_l2=0 and min_data_per_group=1")
