"""Runs the table of operators in one type. A script's arguments choose some of them."""

import inspect
import sys

import torch
from _operator_table import DIFFERENTIABLE, FORWARD_ONLY, NARROW, TERMS, inputs
from _reference import compare


def check(dtype):
    table, tensors = DIFFERENTIABLE | FORWARD_ONLY, inputs()
    shares, failures = {}, []
    for name in sys.argv[1:] or table:
        function = table[name]
        own = {it: tensors[it] for it in inspect.signature(function).parameters}
        inner = dtype if name in NARROW else torch.float32
        backward, terms = name in DIFFERENTIABLE, TERMS.get(name, 2)
        try:
            shares[name] = compare(function, own, dtype, backward, inner=inner, terms=terms)
        except (AssertionError, RuntimeError) as error:
            failures.append(name)
            print(f"{name}: {error}", file=sys.stderr)
    assert not failures, f"wrong or refused: {', '.join(failures)}"
    both = len(shares.keys() & DIFFERENTIABLE)
    worst = max(shares, key=shares.get)
    print(
        f"{both} operators forward and backward, {len(shares) - both} forward; "
        f"{worst} uses most of its tolerance, {shares[worst]:.0%}"
    )
