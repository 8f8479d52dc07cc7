"""Running a model for its answers alone."""

from collections.abc import Iterator
from contextlib import contextmanager

from lucid._base.modes import no_grad
from lucid.nn._module import Module

__all__ = ["inference"]


@contextmanager
def inference(model: Module) -> Iterator[None]:
    """Eval mode without gradients. Each module gets its own mode back afterwards."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        if any(training for _, training in modes):
            model.eval()
        with no_grad():
            yield
    finally:
        # Through `train`, parents first, since a subclass may freeze or change more in it.
        for module, training in modes:
            if module.training != training:
                module.train(training)
        # A module with two parents has just got the mode of the second.
        for module, training in modes:
            if module.training != training:
                module.training = training
