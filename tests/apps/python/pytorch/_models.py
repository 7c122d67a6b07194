"""Pretrained models, and the comparison of their outputs with the CPU's."""

import copy
import os
import subprocess
from pathlib import Path

import torch
from _reference import capped, share_of_tolerance
from _rounding import tolerances


def folder(name):
    install = [os.environ["APPS_INSTALLER"], "install", "pytorch-models"]
    return Path(subprocess.check_output(install, text=True).strip()) / name


@torch.no_grad()
def compare(run, model):
    """Returns what `run(model)` gives on CUDA and on the CPU, which must agree."""
    in_f64 = copy.deepcopy(model).double()
    exact, allowed = tolerances(lambda: {"output": run(in_f64)}, torch.float32)
    own, found = run(model), run(copy.deepcopy(model).cuda())
    tolerance = capped(allowed["output"], own, exact["output"], torch.float32)
    share_of_tolerance("the output", found, exact["output"], tolerance)
    return found.cpu(), own
