#!/usr/bin/env python3
"""Asks libcuda, cuBLAS, cuBLASLt and NVML how they behave, and compares that with a recording.

    probe.py record [GROUP...] > FILE     print name<TAB>observed, and <TAB>mark if the row has one
    probe.py replay [GROUP...]            compare with the recording; the last line is N/M

A GROUP is the start of a group's name. Each group runs in a process of its own.
With --device, the rows that expected-failures.tsv lists for that device must differ.
"""

import argparse
import fnmatch
import importlib.util
import inspect
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import frame

HERE = Path(__file__).resolve().parent
SKIPPED = "(skipped)"
EXIT_SKIPPED = 77


def load(files):
    for file in files:
        spec = importlib.util.spec_from_file_location(Path(file).stem, file)
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def run_here(name, pipe, left_out, recording):
    """The child's side: one line before each row and one after it, so that a crash has a name."""
    group = frame.GROUPS[name]
    recorded = {row.removeprefix(f"{name}: "): seen for row, seen, *_ in table(recording)}
    frame.begin(group, os.fdopen(pipe, "w", buffering=1), left_out, recorded)
    try:
        if group.start:
            frame.start()
        if group.needs and not group.needs():
            frame.row(SKIPPED, lambda: "the device does not report this feature")
        else:
            group.run()
    except Exception as error:
        frame.row("(set-up)", str, error)
    os._exit(0)


def run_apart(name, options):
    """Returns {row: (observed, mark)}. After a crash the group runs again without that row."""
    lost = {}
    while True:
        read, write = os.pipe()
        file = inspect.getfile(frame.GROUPS[name].run)
        command = [sys.executable, __file__, "--probes", file, "--recording", options.recording]
        command += ["child", name, str(write), *lost]
        output = None if options.verbose else subprocess.DEVNULL
        child = subprocess.Popen(command, pass_fds=[write], stdout=output, stderr=output)
        os.close(write)
        with os.fdopen(read) as lines:
            rows = {
                row: (seen, mark) for row, seen, mark in (line[:-1].split("\t") for line in lines)
            }
        status = child.wait()
        how = {-signal.SIGALRM: "hang", frame.EXIT_FAULT: "fault on the device"}.get(
            status, "crash"
        )
        unfinished = [row for row, (seen, _) in rows.items() if not seen and row not in lost]
        if not unfinished:
            rows.update({row: (seen, rows[row][1]) for row, seen in lost.items() if row in rows})
            if status:
                rows["(set-up)"] = (how, "")
            return {f"{name}: {row}": result for row, result in rows.items()}
        lost[unfinished[0]] = how


def observe(names, options):
    results = {}
    for timed in False, True:
        batch = [name for name in names if frame.GROUPS[name].timed == timed]
        with ThreadPoolExecutor(options.jobs) as pool:
            results.update(
                zip(batch, pool.map(lambda name: run_apart(name, options), batch), strict=True)
            )
    return {row: result for name in names for row, result in results[name].items()}


def table(file):
    lines = Path(file).read_text().splitlines()
    return [line.split("\t") for line in lines if line and not line.startswith("#")]


def expected_failures(rows, device):
    """Returns {row: reason}."""
    reasons = {}
    for pattern, devices, reason in table(HERE / "expected-failures.tsv"):
        listed = fnmatch.filter(rows, pattern)
        if not listed:
            sys.exit(f"expected-failures.tsv: no unmarked row is named {pattern!r}")
        if device and any(fnmatch.fnmatch(device, it) for it in devices.split(",")):
            reasons.update(dict.fromkeys(listed, reason))
    return reasons


def replay(names, options):
    recorded = {row: seen for row, seen, *mark in table(options.recording) if not mark}
    reasons = expected_failures(recorded, options.device)
    expected = {row: seen for row, seen in recorded.items() if row.split(":")[0] in names}
    observed = observe(
        [name for name in names if any(row.startswith(f"{name}:") for row in expected)], options
    )
    held = total = surprises = 0
    for row, want in expected.items():
        group = row.split(":")[0]
        if f"{group}: {SKIPPED}" in observed:
            continue
        got = (
            observed[row][0]
            if row in observed
            else "not reached: " + observed.get(f"{group}: (set-up)", "?")[0]
        )
        held, total = held + (got == want), total + 1
        surprises += (got == want) == (row in reasons)
        if got == want and row in reasons:
            print(f"{row}\n    now holds: take it out of expected-failures.tsv")
        elif got != want and row not in reasons:
            print(f"{row}\n    NVIDIA: {want}\n    here:   {got}")
    if total < len(expected):
        print(
            f"skipped: {len(expected) - total} rows need a feature that this device does not report"
        )
    print(f"{held}/{total}")
    return 1 if surprises else 0 if total else EXIT_SKIPPED


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--probes", action="append", help="a file of groups (default: probes/*.py)")
    parser.add_argument("--recording", default=HERE / "h100.tsv")
    parser.add_argument(
        "--device", help="cpu, gfx1100, intel-cpu and so on: its failures are expected"
    )
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 8))
    parser.add_argument("--verbose", action="store_true", help="show what the libraries print")
    parser.add_argument(
        "mode", choices=["record", "replay", "child", "peer"], metavar="record|replay"
    )
    parser.add_argument("words", nargs="*", metavar="GROUP")
    options = parser.parse_intermixed_args()
    load(options.probes or sorted(HERE.glob("probes/*.py")))
    if options.mode == "child":
        run_here(options.words[0], int(options.words[1]), options.words[2:], options.recording)
    if options.mode == "peer":
        return frame.serve(*options.words)
    names = [name for name in frame.GROUPS if name.startswith(tuple(options.words or [""]))]
    if not names:
        parser.error("no group's name starts so")
    if options.mode == "replay":
        return replay(names, options)
    for row, (seen, mark) in observe(names, options).items():
        print(row, seen, *filter(None, [mark]), sep="\t")


if __name__ == "__main__":
    sys.exit(main())
