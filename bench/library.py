"""The library that this process measures, behind the few calls in which they differ."""

import importlib

import numpy as np


def noise(seed, *shape):
    """Repeatable float32 values in [-1, 1)."""
    return np.random.default_rng(seed).random(shape, np.float32) * 2 - 1


def as_array(value):
    if type(value).__module__.startswith("torch"):
        value = value.detach()
        return (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    return np.asarray(value.data if hasattr(value, "requires_grad") else value)


class Library:
    """`name` is the package and `variant` one of its settings, as in "torch:fused"."""

    def __init__(self, label, threads):
        self.name, _, self.variant = label.partition(":")
        self.threads = threads
        self.module = importlib.import_module(self.name)
        self.is_lucid = self.name == "lucid"
        if hasattr(self.module, "set_num_threads"):
            self.module.set_num_threads(threads)

    @property
    def nn(self):
        return self.module.nn

    @property
    def functional(self):
        return self.module.nn.functional

    def tensor(self, array, requires_grad=False):
        if self.is_lucid:
            return self.module.Tensor(array, requires_grad=requires_grad)
        return self.module.tensor(array, requires_grad=requires_grad)

    def fill(self, model):
        """Give a model the weights that its twin in the other library gets, by position."""
        for seed, parameter in enumerate(model.parameters()):
            weights = as_array(parameter)
            fan_in = weights[0].size if weights.ndim > 1 else weights.size
            weights[...] = noise(seed, *weights.shape) / np.sqrt(fan_in)
        return model
