"""Holds the type stubs of both extensions against what was built, with `mypy.stubtest`.

The binding has a stub for each topic but is one module, so those are joined first.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Cython's own table, and what the modules import or keep to themselves.
UNLISTED = r".*\.(__test__|Sharing|Visit|recording|np)"


def joined_stubs() -> str:
    topics = sorted(
        set((ROOT / "lucid/_kernels").glob("*.pyi")) - {ROOT / "lucid/_kernels/__init__.pyi"}
    )
    lines = [line for path in topics for line in path.read_text(encoding="utf-8").splitlines()]
    kept = [line for line in lines if not line.startswith("from lucid._kernels")]
    return "\n".join(["# mypy: ignore-errors", *kept])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "binding.pyi").write_text(joined_stubs(), encoding="utf-8")
        Path(folder, "binding.py").write_text("from lucid._kernels._native import *")
        Path(folder, "allowed").write_text(UNLISTED)
        command = [
            sys.executable,
            "-m",
            "mypy.stubtest",
            "--concise",
            f"--allowlist={folder}/allowed",
        ]
        command += ["--mypy-config-file=pyproject.toml", "binding", "lucid._engine._native"]
        paths = {"MYPYPATH": folder, "PYTHONPATH": os.pathsep.join([folder, str(ROOT)])}
        sys.exit(subprocess.run(command, cwd=ROOT, env=os.environ | paths).returncode)
