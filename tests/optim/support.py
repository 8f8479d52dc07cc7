"""What the tests of clipping, optimizers and schedulers share."""

import numpy as np

from lucid import nn, optim
from tests.support import noise

# Every optimizer, with each option that changes its formula.
CONFIGURATIONS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.8, "nesterov": True}),
    ("ASGD", {"lr": 0.1, "lambd": 0.05, "t0": 3, "weight_decay": 0.1}),
    ("ASGD", {"lr": 0.05, "momentum": 0.7, "alpha": 0.5, "lambd": 0.1, "t0": 2}),
    ("Adam", {"lr": 0.01}),
    ("Adam", {"lr": 0.01, "betas": (0.3, 0.6), "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
    ("AdamW", {"lr": 0.01, "weight_decay": 0.3}),
    ("AdamW", {"lr": 0.01, "betas": (0.8, 0.7), "amsgrad": True}),
    ("NAdam", {"lr": 0.01, "weight_decay": 0.1, "momentum_decay": 0.05}),
    ("RAdam", {"lr": 0.01, "betas": (0.9, 0.95), "weight_decay": 0.1}),
    ("Adamax", {"lr": 0.01, "betas": (0.9, 0.8), "eps": 1e-3, "weight_decay": 0.1}),
    ("Adagrad", {"lr": 0.1, "initial_accumulator_value": 0.2, "weight_decay": 0.1}),
    ("Adadelta", {"rho": 0.8, "eps": 1e-4, "weight_decay": 0.1}),
    ("RMSprop", {"weight_decay": 0.1, "eps": 1e-3}),
    ("RMSprop", {"alpha": 0.9, "momentum": 0.5}),
    ("RMSprop", {"alpha": 0.9, "centered": True}),
    ("RMSprop", {"alpha": 0.9, "momentum": 0.5, "centered": True}),
    ("Rprop", {"etas": (0.4, 1.5), "step_sizes": (1e-3, 0.03)}),
]

# Arguments after the optimizer.
SCHEDULES = [
    ("StepLR", {"step_size": 7, "gamma": 0.5}),
    ("MultiStepLR", {"milestones": [0, 30, 5, 30, 70], "gamma": 0.3}),
    ("ExponentialLR", {"gamma": 0.93}),
    ("LinearLR", {"start_factor": 0.1, "total_iters": 20}),
    ("LinearLR", {"start_factor": 1.0, "end_factor": 0.0, "total_iters": 40}),
    ("CosineAnnealingLR", {"T_max": 23, "eta_min": 0.01}),
    ("CosineAnnealingWarmRestarts", {"T_0": 9, "eta_min": 0.01}),
    ("CosineAnnealingWarmRestarts", {"T_0": 4, "T_mult": 3}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": [0.5, 0.9], "step_size_up": 4, "step_size_down": 9}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": 0.5, "step_size_up": 8, "mode": "triangular2"}),
    (
        "CyclicLR",
        {"base_lr": 0.0, "max_lr": 0.5, "step_size_up": 8, "mode": "exp_range", "gamma": 0.97},
    ),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": 0.5, "step_size_up": 4, "scale_fn": lambda c: 1 / c}),
    ("OneCycleLR", {"max_lr": [0.5, 0.2], "total_steps": 100}),
    ("OneCycleLR", {"max_lr": 0.5, "epochs": 11, "steps_per_epoch": 10, "three_phase": True}),
    ("OneCycleLR", {"max_lr": 0.5, "total_steps": 101, "anneal_strategy": "linear"}),
]


def name_of(case):
    return case[0]


def with_grad(grad, dtype="float32", weights=None):
    """A parameter, by default of zeros, with a copy of this gradient."""
    grad = np.array(grad, dtype)
    parameter = nn.Parameter(np.zeros_like(grad) if weights is None else np.array(weights, dtype))
    parameter.grad = grad
    return parameter


def noisy_parameters(shapes, dtype="float32"):
    return [
        with_grad(noise(100 + i, *shape), dtype, noise(i, *shape)) for i, shape in enumerate(shapes)
    ]


def give_gradients(parameters, step):
    for i, parameter in enumerate(parameters):
        parameter.grad = noise(1000 * step + i, *parameter.shape, dtype=parameter.data.dtype)


def build(configuration, parameters, **more):
    name, options = configuration
    return getattr(optim, name)(parameters, **options, **more)


def assert_plain(value):
    """Only what a checkpoint file can hold."""
    if type(value) is dict:
        value = list(value.items())
    if type(value) in (list, tuple):
        for item in value:
            assert_plain(item)
    else:
        assert value is None or type(value) in (bool, int, float, str, np.ndarray), repr(value)


def layouts(array):
    """Writable arrays with the values of a matrix, in every awkward layout."""
    spaced = np.zeros((2 * array.shape[0], 3 * array.shape[1]), array.dtype)[::2, ::3]
    misaligned = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    forms = [
        np.empty_like(array, order="F"),
        np.empty_like(array)[::-1, ::-1],
        np.empty_like(array, array.dtype.newbyteorder()),
        spaced,
        misaligned,
    ]
    for form in forms:
        form[...] = array
    return forms
