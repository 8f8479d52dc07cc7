"""The optimizers and schedulers of `lucid.torch`: one program, run by both libraries."""

import copy
import io
import warnings

import numpy as np
import pytest

import lucid.torch

torch = pytest.importorskip("torch")


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.detach().numpy().copy() if hasattr(value, "detach") else value


def assert_same(ours, theirs, place="result"):
    if isinstance(theirs, dict | list):
        assert len(ours) == len(theirs), place
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_same(ours[key], theirs[key], f"{place}[{key!r}]")
    elif isinstance(theirs, np.ndarray | float):
        assert np.asarray(ours).dtype == np.asarray(theirs).dtype, place
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=1e-6, err_msg=place)
    else:
        assert ours == theirs, place


def in_both(program):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert_same(plain(program(lucid.torch)), plain(program(torch)))


def weights(t, dtype="float32"):
    values = np.random.default_rng(0).normal(size=(2, 3, 2))
    values = values + 1j * values[::-1] if dtype == "complex64" else values
    return [t.nn.Parameter(t.from_numpy(part.astype(dtype))) for part in values]


def train(optimizer, parameters, steps):
    def closure():
        optimizer.zero_grad()
        loss = sum(((p - 0.5).abs() ** 2).sum() + p.abs().sum() for p in parameters)
        loss.backward()
        return loss

    return [optimizer.step(closure) for _ in range(steps)]


OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
    ("Adam", {"decoupled_weight_decay": True, "weight_decay": 0.5, "fused": True}),
    ("AdamW", {"weight_decay": 0.5}),
    ("NAdam", {"decoupled_weight_decay": True, "weight_decay": 0.5}),
    ("RAdam", {"weight_decay": 0.5}),
    ("Adamax", {}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.3}),
    ("Adadelta", {}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
    ("Rprop", {}),
    ("ASGD", {"t0": 2}),
]


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_steps_and_state(name, options):
    def program(t):
        a, b = weights(t)
        groups = [{"params": [a]}, {"params": b, "lr": 0.02}]
        optimizer = getattr(t.optim, name)(groups, lr=0.05, **options)
        return train(optimizer, [a, b], 7), a, b, optimizer.state_dict()

    in_both(program)


@pytest.mark.parametrize("name", ["SGD", "AdamW", "RMSprop", "Adagrad"])
def test_complex_parameters(name):
    def program(t):
        parameters = weights(t, "complex64")
        optimizer = getattr(t.optim, name)(parameters, lr=0.05)
        return train(optimizer, parameters, 3), parameters, optimizer.state_dict()

    in_both(program)


def test_lbfgs():
    def program(t):
        parameters = weights(t, "float64")
        return train(t.optim.LBFGS(parameters, lr=0.1, max_iter=3), parameters, 2), parameters

    in_both(program)


def test_a_program_may_edit_the_state():
    def program(t):
        a, b = parameters = weights(t)
        optimizer = t.optim.Adam(parameters, lr=t.tensor(0.1))
        train(optimizer, parameters, 2)
        held = optimizer.state[a]["exp_avg"].zero_()
        optimizer.state[b]["exp_avg_sq"] = t.ones(3, 2)
        optimizer.state[b]["step"] += 5
        train(optimizer, parameters, 2)
        twin = copy.deepcopy(optimizer)
        train(twin, twin.param_groups[0]["params"], 1)
        del optimizer.state[b]
        train(optimizer, parameters, 1)
        return parameters, held, optimizer.state_dict(), twin.state_dict()

    in_both(program)


def test_a_subclass_with_hooks():
    def program(t):
        class Signs(t.optim.Optimizer):
            def __init__(self, params):
                super().__init__(params, {"lr": 0.1})

            @t.no_grad()
            def step(self, closure):
                with t.enable_grad():
                    closure()
                for p in self.param_groups[0]["params"]:
                    mean = self.state[p].setdefault("mean", t.zeros_like(p))
                    p.data.add_(mean.lerp_(p.grad, 0.5).sign(), alpha=-0.1)

        parameters, calls = weights(t), []
        optimizer = Signs(zip("ab", parameters, strict=True))
        optimizer.register_step_post_hook(lambda *_: calls.append("after"))
        with optimizer.register_step_pre_hook(lambda *_: calls.append("before")):
            train(optimizer, parameters, 1)
        train(optimizer, parameters, 1)
        return parameters, calls, optimizer.state_dict()

    in_both(program)


@pytest.mark.parametrize(("first", "second"), [(lucid.torch, torch), (torch, lucid.torch)])
def test_training_resumes_in_the_other_library(first, second):
    def start(t):
        model = t.nn.ParameterList(weights(t))
        optimizer = t.optim.AdamW(model.parameters(), lr=0.1)
        return model, optimizer, t.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3])

    def go_on(model, optimizer, scheduler):
        for _ in range(2):
            train(optimizer, list(model), 1)
            scheduler.step()
        return plain(list(model))

    saved, loaded, file = start(first), start(second), io.BytesIO()
    go_on(*saved)
    first.save([part.state_dict() for part in saved], file)
    file.seek(0)
    for part, state in zip(loaded, second.load(file, weights_only=True), strict=True):
        part.load_state_dict(state)
    assert_same(go_on(*loaded), go_on(*saved))


def shifted(s, o):
    class Shifted(s.CosineAnnealingLR):
        def get_lr(self):
            return [lr + 0.01 * self._step_count for lr in super().get_lr()]

    return Shifted(o, 5)


SCHEDULES = [
    lambda s, o, **k: s.LambdaLR(o, lambda epoch: 1 / (1 + epoch), **k),
    lambda s, o, **k: s.MultiplicativeLR(o, [lambda epoch: 0.9, lambda epoch: 1 / epoch], **k),
    lambda s, o, **k: s.StepLR(o, 3, **k),
    lambda s, o, **k: s.MultiStepLR(o, [0, 2, 2, 4.5, 7.0], 0.5, **k),
    lambda s, o, **k: s.ConstantLR(o, **k),
    lambda s, o, **k: s.LinearLR(o, 0.1, 0.9, 6, **k),
    lambda s, o, **k: s.ExponentialLR(o, 0.8, **k),
    lambda s, o, **k: s.PolynomialLR(o, 8, 2.0, **k),
    lambda s, o, **k: s.CosineAnnealingLR(o, 4, 0.01, **k),
    lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 2, 2, **k),
    lambda s, o, **k: s.CyclicLR(o, 0.01, [0.1, 0.2], 2, 3, "triangular2", **k),
    lambda s, o, **k: s.OneCycleLR(o, 0.3, 30, three_phase=True, **k),
    lambda s, o, **k: s.OneCycleLR(o, 0.3, 24, anneal_strategy="linear", **k),
    lambda s, o, **k: s.SequentialLR(o, [s.LinearLR(o), s.CosineAnnealingLR(o, 9)], [4]),
    lambda s, o, **k: s.ChainedScheduler([s.ConstantLR(o), s.ExponentialLR(o, 0.9)]),
    lambda s, o, **k: shifted(s, o),
]


@pytest.mark.parametrize("make", SCHEDULES)
def test_schedules(make):
    def program(t):
        a, b = weights(t)
        optimizer = t.optim.Adam([{"params": [a]}, {"params": [b], "lr": 0.5}], lr=0.1)
        seen = []
        for options in ({}, {"last_epoch": 2}):
            scheduler = make(t.optim.lr_scheduler, optimizer, **options)
            for _ in range(11):
                seen.append((scheduler.get_last_lr(), optimizer.param_groups[0]["betas"]))
                scheduler.step()
            seen.append(scheduler.state_dict())
        return seen

    in_both(program)


def test_plateau_and_averaging():
    def program(t):
        model = t.nn.Sequential(t.nn.BatchNorm1d(2))
        optimizer = t.optim.SGD(model.parameters(), lr=1.0)
        plateau = t.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1, cooldown=1)
        seen = []
        for metric in (3, 2, 2, 2, 2, 2, 2, -1, -1, -1, -1):
            plateau.step(t.tensor(metric))
            seen.append(plateau.get_last_lr())
        swa = t.optim.swa_utils
        annealing = swa.SWALR(optimizer, 0.2, 3)
        means = [swa.AveragedModel(model)]
        means.append(swa.AveragedModel(model, multi_avg_fn=swa.get_ema_multi_avg_fn(0.7)))
        for _ in range(4):
            train(optimizer, list(model.parameters()), 1)
            annealing.step()
            for mean in means:
                mean.update_parameters(model)
        swa.update_bn([x.detach() for x in weights(t)], means[0])
        return seen, plateau.state_dict(), [mean.state_dict() for mean in means]

    in_both(program)
