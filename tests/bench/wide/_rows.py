"""What the Python parts share: a list of rows, and the answers to `src/wide/pair.rs`."""

import functools
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

DEVICE = sys.argv[1]
ON_CUDA = DEVICE == "cuda"
BATCH_SECONDS, TURN_SECONDS = 0.001, 0.012

Run = Callable[[], Any]


@dataclass
class Row:
    what: str
    size: str
    set_up: Callable[[], Run]
    tolerance: float
    held_out: bool
    peer: str | None
    summary: Callable[[np.ndarray], Any]


_rows: list[Row] = []


def row(
    what: str,
    *sizes: tuple[int, ...],
    tolerance: float = 1e-5,
    held_out: bool = False,
    peer: str | None = None,
    summary: Callable[[np.ndarray], Any] = np.asarray,
) -> Callable[[Callable[..., Run]], None]:
    """Marks a function that takes a size, sets up the work, and returns a function that does it.

    The `summary` of each array that the third run returns must be the peer's, within `tolerance`
    of its norm.
    """

    def add(set_up: Callable[..., Run]) -> None:
        for size in sizes:
            name, sized = " x ".join(map(str, size)), functools.partial(set_up, *size)
            _rows.append(Row(what, name, sized, tolerance, held_out, peer, summary))

    return add


_generator = np.random.default_rng(0)


def normal(*shape: int, dtype: str = "float32") -> np.ndarray:
    return _generator.standard_normal(shape, np.float32).astype(dtype, copy=False)


def integers(limit: int, *shape: int, dtype: str = "int64") -> np.ndarray:
    return _generator.integers(0, limit, shape, dtype)


def moments(values: np.ndarray) -> list[float]:
    """The summary of random numbers, which differ from the peer's."""
    return [np.mean(values.astype("float64") ** power) for power in (1, 2)]


def _difference(found: list[Any], expected: list[Any], tolerance: float) -> str | None:
    for ours, own in zip(found, expected, strict=True):
        if np.shape(ours) != np.shape(own):
            return f"the shape is {np.shape(ours)}, and the peer's {np.shape(own)}"
        wide = np.asarray(own, np.promote_types(np.asarray(own).dtype, "float64"))
        error, norm = np.linalg.norm(ours - wide), np.linalg.norm(wide)
        allowed = 0 if np.asarray(own).dtype.kind in "biu" else tolerance * norm
        if not error <= allowed:
            return f"the result is off by {error:.3g}, and its norm is {norm:.3g}"
    return None


def _best_time(run: Run, wait: Callable[[Any], Any]) -> float:
    """Short runs are timed in batches with one wait, as a program would make them."""
    best, calls, batches, begun = float("inf"), 1, 0, time.perf_counter()
    while batches < 2 or time.perf_counter() - begun < TURN_SECONDS:
        start = time.perf_counter()
        for _ in range(calls):
            result = run()
        wait(result)
        best, batches = min(best, (time.perf_counter() - start) / calls), batches + 1
        calls = int(BATCH_SECONDS / best) + 1
    return best


def serve(peer: str, fetch: Callable[[Any], np.ndarray], wait: Callable[[Any], Any]) -> None:
    """`fetch` brings an array to the host, and `wait` returns when a result is ready."""
    global _generator
    for it in _rows:
        print(it.what, it.size, it.peer or peer, "held out" if it.held_out else "tuned", sep="\t")
    print(flush=True)
    for request in sys.stdin:
        verb, *arguments = request.rstrip("\n").split(" ", 2)
        if verb != "time":
            chosen, file = _rows[int(arguments[0])], Path(arguments[1])
            _generator = np.random.default_rng(0)
            run = chosen.set_up()
            for _ in range(3):
                result = run()
            arrays = result if isinstance(result, tuple | list) else [result]
            found = [chosen.summary(fetch(it)) for it in arrays]
        if verb == "save":
            file.write_bytes(pickle.dumps(found))
            print("ok", flush=True)
        elif verb == "check":
            expected = pickle.loads(file.read_bytes())
            print(_difference(found, expected, chosen.tolerance) or "ok", flush=True)
        else:
            print(_best_time(run, wait), flush=True)
