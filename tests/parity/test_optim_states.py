"""A run that PyTorch began goes on in lucid as it would have there, or is refused by name."""

import json

import numpy as np
import pytest

import lucid
from lucid import optim
from tests.optim.support import SCHEDULES, give_gradients, name_of, noisy_parameters
from tests.parity.test_optim import SHARED, copy_gradients, twins_of
from tests.support import assert_close

torch = pytest.importorskip("torch")


def begun_in_torch(name, options, steps=4):
    parameters = noisy_parameters([(3, 2), (2, 2)], "float64")
    twins = twins_of(parameters)
    theirs = getattr(torch.optim, name)(twins, **options)
    for _ in range(steps):
        theirs.step()
    for parameter, twin in zip(parameters, twins, strict=True):
        parameter.data[...] = twin.detach().numpy()
    return parameters, twins, theirs


def through_a_file(state, folder):
    torch.save(state, folder / "state.pt")
    return lucid.load(folder / "state.pt")


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("configuration", SHARED, ids=name_of)
def test_optimizer_goes_on(configuration, from_file, tmp_path):
    parameters, twins, theirs = begun_in_torch(*configuration)
    ours, state = getattr(optim, configuration[0])(parameters), theirs.state_dict()
    ours.load_state_dict(through_a_file(state, tmp_path) if from_file else state)
    for step in range(5):
        give_gradients(parameters, step)
        copy_gradients(parameters, twins)
        ours.step(), theirs.step()
    for parameter, twin in zip(parameters, twins, strict=True):
        assert_close(parameter, twin, 1e-6)
    lucid.save(ours, tmp_path / "again.lcd")


NAMES = sorted({name for name, _ in SHARED})
DECOUPLED = {"decoupled_weight_decay": True, "weight_decay": 0.1}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, DECOUPLED) for name in ("Adam", "NAdam", "RAdam")),
    ],
)
def test_option_that_lucid_lacks_is_refused_by_name(name, options):
    parameters, _, theirs = begun_in_torch(name, options, 1)
    ours = getattr(optim, name)(parameters)
    before = ours.state_dict()
    with pytest.raises(ValueError, match=next(iter(options))):
        ours.load_state_dict(theirs.state_dict())
    assert ours.state_dict() == before


@pytest.mark.parametrize("source", [*NAMES, "Muon", "Adafactor"])
def test_state_of_another_optimizer_is_refused(source):
    decay = {} if source == "Rprop" else {"weight_decay": 0.1}
    parameters, _, theirs = begun_in_torch(source, decay, 1)
    for name in set(NAMES) - {source}:
        with pytest.raises(ValueError, match=r"another optimizer|decoupled_weight_decay"):
            getattr(optim, name)(parameters).load_state_dict(theirs.state_dict())


def test_bfloat16_moments_load():
    twin = torch.nn.Parameter(torch.ones(2, dtype=torch.bfloat16))
    twin.grad, theirs = torch.ones_like(twin), torch.optim.SGD([twin], momentum=0.5)
    theirs.step()
    (parameter,) = noisy_parameters([(2,)])
    ours = optim.SGD([parameter])
    ours.load_state_dict(theirs.state_dict())
    assert ours.state[parameter]["momentum_buffer"].tolist() == [1, 1]


def both_optimizers():
    parameters = noisy_parameters([(1,), (1,)])
    return [
        library.SGD([{"params": members[:1]}, {"params": members[1:], "lr": 0.7}], 0.2, 0.5)
        for library, members in ((optim, parameters), (torch.optim, twins_of(parameters)))
    ]


def sequential(module, optimizer):
    stages = [
        module.LinearLR(optimizer, 0.1, total_iters=4),
        module.MultiStepLR(optimizer, [3, 9], 0.5),
        module.CosineAnnealingWarmRestarts(optimizer, 3),
    ]
    return module.SequentialLR(optimizer, stages, [5, 20])


# Each with settings unlike those of SCHEDULES, which a state must therefore replace.
FRESH = {
    "StepLR": lambda m, o: m.StepLR(o, 1),
    "MultiStepLR": lambda m, o: m.MultiStepLR(o, [1]),
    "ExponentialLR": lambda m, o: m.ExponentialLR(o, 0.5),
    "LinearLR": lambda m, o: m.LinearLR(o),
    "CosineAnnealingLR": lambda m, o: m.CosineAnnealingLR(o, 2),
    "CosineAnnealingWarmRestarts": lambda m, o: m.CosineAnnealingWarmRestarts(o, 1),
    "CyclicLR": lambda m, o: m.CyclicLR(o, 0.01, 0.02, 1, base_momentum=0.1),
    "OneCycleLR": lambda m, o: m.OneCycleLR(o, 3, 7, final_div_factor=2, max_momentum=0.99),
    "LambdaLR": lambda m, o: m.LambdaLR(optimizer=o, lr_lambda=lambda epoch: 0.9**epoch),
    "ReduceLROnPlateau": lambda m, o: m.ReduceLROnPlateau(o, "max"),
    "SequentialLR": sequential,
}
RESUMED = [
    *(case for case in SCHEDULES if "scale_fn" not in case[1]),
    ("ReduceLROnPlateau", {"patience": 3, "factor": 0.5, "cooldown": 1, "min_lr": 0.01}),
    ("LambdaLR", None),
    ("SequentialLR", None),
]


def advance(optimizer, scheduler, steps):
    history = []
    for _ in range(steps):
        optimizer.step()
        scheduler.step(*[1.0] * ("Plateau" in type(scheduler).__name__))
        history += [(group["lr"], group["momentum"]) for group in optimizer.param_groups]
    return history


@pytest.mark.parametrize("done", [0, 11])
@pytest.mark.parametrize("case", RESUMED, ids=name_of)
def test_schedule_goes_on(case, done, tmp_path):
    (name, options), (ours, theirs) = case, both_optimizers()
    module = torch.optim.lr_scheduler
    original = getattr(module, name)(theirs, **options) if options else FRESH[name](module, theirs)
    advance(theirs, original, done)
    resumed = FRESH[name](optim.lr_scheduler, ours)
    ours.load_state_dict(theirs.state_dict())
    state = through_a_file(original.state_dict(), tmp_path)
    resumed.load_state_dict(json.loads(json.dumps(state)) if done else state)
    resumed.load_state_dict(resumed.state_dict())
    np.testing.assert_allclose(
        advance(ours, resumed, 70), advance(theirs, original, 70), 1e-9, 1e-14
    )


OTHERS = {
    "ConstantLR": lambda m, o: m.ConstantLR(o),
    "PolynomialLR": lambda m, o: m.PolynomialLR(o),
    "ChainedScheduler": lambda m, o: m.ChainedScheduler([m.LinearLR(o)]),
}


@pytest.mark.parametrize("source", [*FRESH, *OTHERS])
def test_state_of_another_schedule_is_refused(source):
    ours, theirs = both_optimizers()
    state = (FRESH | OTHERS)[source](torch.optim.lr_scheduler, theirs).state_dict()
    for name in FRESH.keys() - {source}:
        with pytest.raises(ValueError, match="another scheduler"):
            FRESH[name](optim.lr_scheduler, ours).load_state_dict(state)


def test_one_cycle_with_another_peak_needs_the_optimizers_state():
    ours, theirs = both_optimizers()
    original = torch.optim.lr_scheduler.OneCycleLR(theirs, 0.5, 20)
    advance(theirs, original, 3)
    with pytest.raises(ValueError, match="max_lr"):
        optim.lr_scheduler.OneCycleLR(ours, 0.9, 20).load_state_dict(original.state_dict())


def test_restarts_keep_a_fractional_epoch():
    ours, theirs = both_optimizers()
    original = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(theirs, 2, 2)
    theirs.step(), original.step(3.25)
    resumed = optim.lr_scheduler.CosineAnnealingWarmRestarts(ours, 5)
    resumed.load_state_dict(original.state_dict())
    np.testing.assert_allclose(advance(ours, resumed, 9), advance(theirs, original, 9))


def test_stale_rate_of_one_scheduler_does_not_replace_the_optimizers():
    ours, theirs = both_optimizers()
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(theirs)
    advance(theirs, torch.optim.lr_scheduler.ExponentialLR(theirs, 0.5), 1)
    resumed = optim.lr_scheduler.ReduceLROnPlateau(ours, "min")
    ours.load_state_dict(theirs.state_dict())
    resumed.load_state_dict(plateau.state_dict())
    assert ours.param_groups[0]["lr"] == 0.1
