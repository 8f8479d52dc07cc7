"""The compiled kernels. Each topic has a binding (`.pxi`) and its type stub (`.pyi`)."""

try:
    from lucid._kernels._native import *  # noqa: F403
except ModuleNotFoundError as error:
    if error.name != "lucid._kernels._native":
        raise
    raise ImportError(
        "lucid's kernels are not built. In this checkout run `make build` and use "
        "`.venv/bin/python`, or run `pip install -e .` in your own environment."
    ) from None
