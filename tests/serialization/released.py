"""The run whose files in tests/data/released the first release wrote. It uses that API only."""

import numpy as np

import lucid
from lucid import nn, optim
from lucid.optim import lr_scheduler

OPTIMIZERS = {
    "SGD": {"momentum": 0.9},
    "ASGD": {"momentum": 0.5, "t0": 1},
    "Adam": {"amsgrad": True},
    "RMSprop": {"momentum": 0.5, "centered": True},
    **{name: {} for name in ("AdamW", "NAdam", "RAdam", "Adamax", "Adagrad", "Adadelta", "Rprop")},
}
SCHEDULES = [
    lambda o: lr_scheduler.StepLR(o, 2),
    lambda o: lr_scheduler.MultiStepLR(o, [1, 4]),
    lambda o: lr_scheduler.OneCycleLR(o, 0.1, 9),
    lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.1, 2),
    lambda o: lr_scheduler.CosineAnnealingLR(o, 7),
    lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 2, 2),
    lambda o: lr_scheduler.LambdaLR(lambda epoch: 1 / (1 + epoch), o),
    lambda o: lr_scheduler.NoamScheduler(o, 16, 4),
    lambda o: lr_scheduler.ReduceLROnPlateau(o, "min", patience=3),
    lambda o: lr_scheduler.ExponentialLR(o, 0.9),
    lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LinearLR(o), lr_scheduler.StepLR(o, 1)], [4]
    ),
]


def build_model():
    model = nn.ModuleDict(
        {
            "embed": nn.Embedding(3, 2),
            "lstm": nn.LSTM(2, 2),
            "attention": nn.MultiHeadAttention(2, 1),
            "head": nn.Sequential(nn.BatchNorm1d(2), nn.ReLU(), nn.Linear(2, 3)),
        }
    )
    model.head[2].weight = model.embed.weight
    return model


def output_of(model):
    states, _ = model.lstm(model.embed(lucid.tensor([[0, 1], [2, 1]])))
    attended = model.attention(states, states, states)
    return model.eval().head(attended[0].reshape(-1, 2)).data


def build_parts():
    """A parameter, an optimizer and a scheduler for each optimizer, which covers each schedule."""
    parts = {}
    for (name, options), schedule in zip(OPTIMIZERS.items(), SCHEDULES, strict=True):
        weights = nn.ParameterList([nn.Parameter(np.float64([1, -2]))])
        optimizer = getattr(optim, name)(weights, **options)
        parts[name] = [weights, optimizer, schedule(optimizer)]
    return parts


def train(parts, steps):
    """Take steps with gradients from the global generator, and return the weights."""
    for weights, optimizer, scheduler in parts.values():
        for _ in range(steps):
            weights[0].grad = lucid.random.rand(2).data.astype(np.float64)
            optimizer.step()
            scheduler.step(*[1.0] * isinstance(scheduler, lr_scheduler.ReduceLROnPlateau))
    return np.array([weights[0].data for weights, _, _ in parts.values()])
