"""The build back end (PEP 517) behind `pip install` of the sources: it calls `cargo xtask`."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

# pip isolates a build with these, and they would reach the Pythons that xtask starts.
ISOLATION = {"PYTHONPATH", "PYTHONNOUSERSITE", "PIP_BUILD_TRACKER"}


def build_wheel(
    wheel_directory: str,
    config_settings: object = None,
    metadata_directory: str | None = None,
) -> str:
    if shutil.which("cargo") is None:
        raise SystemExit("Building anywarp needs Rust's cargo. Install it, or install a wheel.")
    environment = {name: value for name, value in os.environ.items() if name not in ISOLATION}
    paths = subprocess.check_output(["cargo", "xtask", "package"], env=environment, text=True)
    wheel = next(Path(path) for path in paths.splitlines() if path.endswith(".whl"))
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise SystemExit("anywarp has no source distribution. Install from its git repository.")
