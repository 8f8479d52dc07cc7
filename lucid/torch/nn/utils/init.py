"""Making a module whose values will be loaded."""

from typing import Any

__all__ = ["skip_init"]


def skip_init(module_cls: type, *args: Any, **kwargs: Any) -> Any:
    """Make the module. Its values are unspecified: here, the usual initial ones."""
    return module_cls(*args, **kwargs)
