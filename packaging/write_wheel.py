"""Packs a release's folder as a wheel: write_wheel.py FOLDER NAME-VERSION-TAG.whl"""

from __future__ import annotations

import base64
import hashlib
import stat
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

METADATA = """\
Metadata-Version: 2.1
Name: anywarp
Version: {version}
Summary: Runs unmodified CUDA programs on AMD GPUs, Intel GPUs and the CPU
License: MIT OR Apache-2.0
Classifier: Operating System :: POSIX :: Linux
Description-Content-Type: text/markdown

{readme}"""

WHEEL = "Wheel-Version: 1.0\nGenerator: anywarp\nRoot-Is-Purelib: false\nTag: {tag}\n"


def library_bytes(library: Path) -> bytes:
    """A wheel cannot hold links.

    A copy under the linker's name could be loaded beside the real library, as a second driver.
    So that name gets a linker script, which only the linker can open.
    """
    if library.is_symlink() and library.suffix == ".so":
        return f"INPUT({library.resolve().name})\n".encode()
    return library.read_bytes()


def members(folder: Path, version: str, tag: str) -> Iterator[tuple[str, bytes, int]]:
    data, info = f"anywarp-{version}.data", f"anywarp-{version}.dist-info"
    yield f"{data}/scripts/anywarp", (folder / "bin/anywarp").read_bytes(), 0o755
    for library in sorted((folder / "lib").iterdir()):
        yield f"{data}/data/lib/anywarp/{library.name}", library_bytes(library), 0o755
    documents = folder / "share/doc/anywarp"
    for name in ["LICENSE-MIT", "LICENSE-APACHE", "THIRD-PARTY.txt"]:
        yield f"{info}/licenses/{name}", (documents / name).read_bytes(), 0o644
    readme = (documents / "README.md").read_text(encoding="utf-8")
    yield f"{info}/METADATA", METADATA.format(version=version, readme=readme).encode(), 0o644
    yield f"{info}/WHEEL", WHEEL.format(tag=tag).encode(), 0o644


def add(archive: zipfile.ZipFile, name: str, content: bytes, mode: int) -> None:
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFREG | mode) << 16
    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def write(folder: Path, wheel: Path) -> None:
    _, version, tag = wheel.stem.split("-", 2)
    record_name, record = f"anywarp-{version}.dist-info/RECORD", ""
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content, mode in members(folder, version, tag):
            add(archive, name, content, mode)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            record += f"{name},sha256={digest.decode()},{len(content)}\n"
        add(archive, record_name, f"{record}{record_name},,\n".encode(), 0o644)


if __name__ == "__main__":
    write(Path(sys.argv[1]), Path(sys.argv[2]))
