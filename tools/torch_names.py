"""Rewrite the manual's table of the PyTorch names that `lucid.torch` has. It needs torch.

python -m tools.torch_names
"""

import functools
import inspect
import re
import warnings
from pathlib import Path
from typing import Any

import torch

import lucid.torch as ours
from lucid.torch._namespaces import Placeholder

PAGE = Path(__file__).parents[1] / "docs" / "pytorch.md"
_TABLE = re.compile(r"^\| Namespace \|.*\n(\|.*\n)*", re.M)
_NAMESPACES = """
    torch torch.Tensor torch.nn torch.nn.functional torch.nn.init torch.nn.utils torch.nn.utils.rnn
    torch.nn.utils.parametrize torch.nn.utils.parametrizations torch.optim torch.optim.lr_scheduler
    torch.optim.swa_utils torch.autograd torch.autograd.functional torch.func torch.linalg torch.fft
    torch.special torch.signal.windows torch.distributions torch.utils.data
"""


def _is_documented(name: str, member: object) -> bool:
    """Whether a function or class is meant for users, unlike those of the compiler's bindings."""
    home = getattr(member, "__module__", None) or "torch"
    is_binding = type(member).__name__ == "pybind11_type" or "PyCapsule" in repr(member)
    is_callable = inspect.isroutine(member) or inspect.isclass(member)
    is_own = home.startswith("torch") and not name.startswith("_")
    return is_own and is_callable and not is_binding and bool(member.__doc__)


def _is_supported(member: object) -> bool:
    return member is not None and not (inspect.isclass(member) and issubclass(member, Placeholder))


def _row(path: str) -> str:
    def found(package: Any) -> Any:
        return functools.reduce(getattr, path.split(".")[1:], package)

    theirs, mine = found(torch), found(ours)
    listed = getattr(theirs, "__all__", None) or dir(theirs)
    names = sorted({name for name in listed if _is_documented(name, getattr(theirs, name, None))})
    lacking = [f"`{name}`" for name in names if not _is_supported(getattr(mine, name, None))]
    return f"| `{path}` | {len(names) - len(lacking)} of {len(names)} | {', '.join(lacking)} |\n"


def current_page() -> str:
    """The page, with its table made anew."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Reading a deprecated name warns.
        rows = "".join(map(_row, _NAMESPACES.split()))
    table = "| Namespace | Present | Missing |\n|---|---|---|\n" + rows
    page, count = _TABLE.subn(lambda _: table, PAGE.read_text(encoding="utf-8"))
    if count != 1:
        raise ValueError(f"{PAGE} must hold one table of namespaces, got {count}")
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
