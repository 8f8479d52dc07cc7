"""Schedules for an optimizer's learning rates. Call their `step` after the optimizer's."""

from lucid.optim.lr_scheduler._base import LRScheduler
from lucid.optim.lr_scheduler._cycles import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from lucid.optim.lr_scheduler._decay import (
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiStepLR,
    NoamScheduler,
    StepLR,
)
from lucid.optim.lr_scheduler._plateau import ReduceLROnPlateau
from lucid.optim.lr_scheduler._sequential import SequentialLR

__all__ = [
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "NoamScheduler",
    "OneCycleLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]
