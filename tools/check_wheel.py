"""Checks that a wheel is small, complete and free of the build machine's paths.

Run it as `python tools/check_wheel.py WHEEL...`.
"""

import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MAX_BYTES = 3_000_000
BUILD_PATH = re.compile(rb"site-packages/|/tmp/|/home/|/Users/|/var/folders/")


def faults_of(wheel: Path) -> Iterator[str]:
    if not re.search(r"-(cp311-abi3|cp3\d+-cp3\d+t)-(manylinux|musllinux|macosx|win)", wheel.name):
        yield "is not tagged as a portable wheel, for the stable ABI or a free-threaded Python"
    if wheel.stat().st_size > MAX_BYTES:
        yield f"has more than {MAX_BYTES:,} bytes"

    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    expected = ["lucid/py.typed"]
    for package in "_kernels", "_engine":
        if not any(re.fullmatch(rf"lucid/{package}/_native.*\.(so|pyd)", name) for name in files):
            yield f"lacks the extension of lucid/{package}"
    for pattern in ("*.py", "*.pyi", "*.txt"):
        expected += [path.relative_to(ROOT).as_posix() for path in (ROOT / "lucid").rglob(pattern)]
    yield from (f"lacks {name}" for name in expected if name not in files)
    for name, content in files.items():
        if found := BUILD_PATH.search(content):
            yield f"has a path in {name}: {content[found.start() : found.end() + 60]!r}"


if __name__ == "__main__":
    wheels = list(map(Path, sys.argv[1:]))
    if faults := [f"{wheel.name} {fault}" for wheel in wheels for fault in faults_of(wheel)]:
        sys.exit("\n".join(faults))
    for wheel in wheels:
        print(f"{wheel}: {wheel.stat().st_size / 1e6:.2f} MB")
