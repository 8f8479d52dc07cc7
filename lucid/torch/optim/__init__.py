"""Optimizers with PyTorch's arguments, groups and state."""

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import submodule
from lucid.torch.optim import lr_scheduler, swa_utils
from lucid.torch.optim._adafactor import Adafactor
from lucid.torch.optim._lbfgs import LBFGS
from lucid.torch.optim._stock import (
    ASGD,
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    NAdam,
    RAdam,
    RMSprop,
    Rprop,
    SparseAdam,
)
from lucid.torch.optim.optimizer import Optimizer

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "lr_scheduler",
    "swa_utils",
]

for _class in (
    ASGD,
    LBFGS,
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    AdamW,
    Adamax,
    NAdam,
    RAdam,
    RMSprop,
    Rprop,
):
    submodule(__name__, _class.__name__.lower(), _class, Optimizer)
submodule(__name__, "sparse_adam", SparseAdam)
__getattr__ = missing_from("torch.optim")
