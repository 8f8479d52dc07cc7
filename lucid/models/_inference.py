"""Running a model for its answers alone."""

from collections.abc import Iterator
from contextlib import contextmanager

from lucid._modes import no_grad
from lucid.nn import Module

__all__ = ["inference"]


@contextmanager
def inference(model: Module) -> Iterator[None]:
    """Eval mode without gradients. Each module gets its own mode back afterwards."""
    in_training = [module for module in model.modules() if module.training]
    try:
        if in_training:
            model.eval()
        with no_grad():
            yield
    finally:
        for module in in_training:
            module.training = True
