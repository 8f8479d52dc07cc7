"""Run a PyTorch program on lucid.

usage: python -m lucid.torch (script.py | -m package | -c code) [args ...]
"""

import os
import runpy
import sys
from types import ModuleType

from lucid.torch._install import install

__all__: list[str] = []


def main(arguments: list[str]) -> None:
    """Run what `python` would run for these arguments."""
    match arguments:
        case ["-h" | "--help", *_]:
            print(__doc__)
        case ["-m", package, *rest]:
            install()
            sys.argv = [package, *rest]
            runpy.run_module(package, run_name="__main__", alter_sys=True)
        case ["-c", code, *rest]:
            install()
            sys.argv = ["-c", *rest]
            program = sys.modules["__main__"] = ModuleType("__main__")
            exec(compile(code, "<string>", "exec"), vars(program))
        case [script, *_] if not script.startswith("-"):
            if not os.path.exists(script):
                print(f"lucid.torch: cannot open {script!r}: no such file", file=sys.stderr)
                sys.exit(2)
            install()
            sys.argv = arguments
            if not sys.flags.safe_path:
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            # Python gives a script an absolute `__file__`, which outlasts a change of directory.
            runpy.run_path(os.path.abspath(script), run_name="__main__")
        case _:
            print(__doc__, file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main(sys.argv[1:])
