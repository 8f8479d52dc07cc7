"""Checks that a wheel is small, complete and free of the build machine's paths.

Run it as `python tools/check_wheel.py WHEEL`.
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
    if not re.search(r"-cp311-abi3-(manylinux|musllinux|macosx)", wheel.name):
        yield "is not tagged as a portable abi3 wheel"
    if wheel.stat().st_size > MAX_BYTES:
        yield f"has more than {MAX_BYTES:,} bytes"

    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    expected = ["lucid/py.typed", "lucid/_kernels/_native.abi3.so", "lucid/_engine/_native.abi3.so"]
    for pattern in ("*.py", "*.pyi", "*.txt"):
        expected += [str(path.relative_to(ROOT)) for path in (ROOT / "lucid").rglob(pattern)]
    yield from (f"lacks {name}" for name in expected if name not in files)
    for name, content in files.items():
        if found := BUILD_PATH.search(content):
            yield f"has a path in {name}: {content[found.start() : found.end() + 60]!r}"


if __name__ == "__main__":
    wheel = Path(sys.argv[1])
    if faults := [f"{wheel.name} {fault}" for fault in faults_of(wheel)]:
        sys.exit("\n".join(faults))
    print(f"{wheel}: {wheel.stat().st_size / 1e6:.2f} MB")
