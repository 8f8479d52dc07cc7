"""Optimizers, and in `lr_scheduler` the schedules of their learning rates."""

from lucid.optim import lr_scheduler
from lucid.optim._adam import Adam, Adamax, AdamW, NAdam, RAdam
from lucid.optim._adaptive import Adadelta, Adagrad, RMSprop, Rprop
from lucid.optim._optimizer import Optimizer
from lucid.optim._sgd import ASGD, SGD

__all__ = [
    "ASGD",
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
    "lr_scheduler",
]
