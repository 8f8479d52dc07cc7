"""Optimizers, and in `lr_scheduler` the schedules of their learning rates."""

from lucid.optim import lr_scheduler, swa_utils
from lucid.optim._adam import Adam, Adamax, AdamW, NAdam, RAdam, SparseAdam
from lucid.optim._adaptive import Adadelta, Adagrad, RMSprop, Rprop
from lucid.optim._lbfgs import LBFGS
from lucid.optim._optimizer import Optimizer
from lucid.optim._sgd import ASGD, SGD

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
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
