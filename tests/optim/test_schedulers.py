import math

import numpy as np
import pytest

import lucid
from lucid import optim
from lucid.optim import lr_scheduler as schedulers
from tests.optim.support import SCHEDULES, assert_plain, name_of, with_grad


def sgd(*rates):
    return optim.SGD([{"params": with_grad([1]), "lr": lr} for lr in rates or [1.0]], momentum=0.5)


def rates(scheduler, epochs, *metric):
    seen = []
    for _ in range(epochs):
        seen.append(scheduler.optimizer.param_groups[0]["lr"])
        assert scheduler.last_lr[0] == scheduler.get_last_lr()[0] == seen[-1]
        scheduler.step(*metric)
    return seen


def settings(optimizer):
    return [(group["lr"], group["momentum"]) for group in optimizer.param_groups]


def warm_then_cycle(optimizer):
    stages = [
        schedulers.LinearLR(optimizer, 0.1, total_iters=6),
        schedulers.CyclicLR(optimizer, 0.1, 0.4, 5),
        schedulers.CyclicLR(optimizer, 0.2, 0.3, 7, base_momentum=0.1),
    ]
    return schedulers.SequentialLR(optimizer, stages, [6, 20])


def maker(name, options):
    return lambda optimizer, **more: getattr(schedulers, name)(optimizer, **options, **more)


MAKERS = [
    *(pytest.param(maker(*case), id=case[0]) for case in SCHEDULES),
    pytest.param(maker("NoamScheduler", {"model_size": 16, "warmup_steps": 5}), id="Noam"),
    pytest.param(lambda o: schedulers.LambdaLR(lambda e: 1 / (e + 1), o), id="LambdaLR"),
    pytest.param(warm_then_cycle, id="SequentialLR"),
]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda o: schedulers.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (lambda o: schedulers.MultiStepLR(o, [1, 3], 0.5), [1, 0.5, 0.5, 0.25]),
        (lambda o: schedulers.ExponentialLR(o, 0.5), [1, 0.5, 0.25]),
        (lambda o: schedulers.LambdaLR(lambda e: (e + 1) / 4, o), [0.25, 0.5, 0.75]),
        (lambda o: schedulers.LinearLR(o, 0.5, 0, 2), [0.5, 0.25, 0, 0]),
        (lambda o: schedulers.CosineAnnealingLR(o, 2), [1, 0.5, 0, 0.5, 1, 0.5, 0]),
        (lambda o: schedulers.CosineAnnealingWarmRestarts(o, 1, 2), [1, 1, 0.5, 1]),
        (lambda o: schedulers.CyclicLR(o, 0.1, 0.5, 1, 3), [0.1, 0.5, 1.1 / 3, 0.7 / 3, 0.1]),
        (
            lambda o: schedulers.CyclicLR(o, 0, 1, 1, scale_fn=lambda cycle: 1 / cycle),
            [0, 1, 0, 1 / 2, 0, 1 / 3],
        ),
        (
            lambda o: schedulers.OneCycleLR(o, 1, 4, pct_start=0.5, final_div_factor=math.e),
            [0.04, 1, 0.5 + 0.02 / math.e, 0.04 / math.e],
        ),
        (
            lambda o: schedulers.NoamScheduler(o, 16, 4, factor=8),
            [0.25, 0.25, 0.5, 0.75, 1, 2 / 5**0.5],
        ),
        (
            lambda o: schedulers.SequentialLR(
                o, [schedulers.LinearLR(o, 0.5, 1, 2), schedulers.ExponentialLR(o, 0.1)], [2]
            ),
            [0.5, 0.75, 1, 0.1],
        ),
    ],
)
def test_worked_values(make, expected):
    assert rates(make(sgd()), len(expected)) == pytest.approx(expected)


def test_cyclic_moves_momentum_against_the_rate_if_there_is_any():
    parameters = [with_grad([1])]
    optimizers = [optim.SGD(parameters), optim.Adam(parameters), optim.Adagrad(parameters), sgd()]
    for optimizer in optimizers:
        cycle = optimizer is not optimizers[3]
        schedulers.CyclicLR(optimizer, 0.1, 0.5, 1, cycle_momentum=cycle).step()
    with_momentum, with_betas, without, fixed = (o.param_groups[0] for o in optimizers)
    assert (with_momentum["momentum"], with_betas["betas"]) == (0.8, (0.8, 0.999))
    assert "momentum" not in without
    assert fixed["momentum"] == 0.5


def test_plateau_waits_out_its_cooldown():
    plateau = schedulers.ReduceLROnPlateau(sgd(), "min", 0.5, 0, cooldown=2, min_lr=0.2)
    assert rates(plateau, 10, 3.0) == [1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2, 0.2]


def test_plateau_takes_tensors_and_nan_and_resumes():
    first, second = (schedulers.ReduceLROnPlateau(sgd(), "max", 0.5, 2) for _ in range(2))
    for metric in (lucid.Tensor(np.float32([2])), math.nan, np.float32(1)):
        first.step(metric)
    assert_plain(first.state_dict())
    second.load_state_dict(first.state_dict())
    assert second.best == 2
    assert rates(second, 2, 1.5) == [1, 0.5]
    with pytest.raises(TypeError, match="metrics"):
        second.step(np.ones(2))


@pytest.mark.parametrize("make", MAKERS)
def test_state_dict_resumes_exactly(make):
    original, resumed = make(sgd(0.3, 0.7)), make(sgd(1.0, 1.0))
    rates(original, 13)
    assert_plain(original.state_dict())
    resumed.load_state_dict(original.state_dict())
    for _ in range(30):
        assert settings(resumed.optimizer) == settings(original.optimizer)
        original.step()
        resumed.step()


@pytest.mark.parametrize("make", MAKERS)
def test_step_can_jump_to_an_epoch(make):
    expected, jumping = rates(make(sgd(0.3, 0.7)), 60), make(sgd(0.3, 0.7))
    for epoch in (41, 0, 18):
        jumping.step(epoch)
        assert rates(jumping, 9) == pytest.approx(expected[epoch : epoch + 9])


@pytest.mark.parametrize("case", SCHEDULES, ids=name_of)
def test_last_epoch_resumes_from_the_optimizers_state(case):
    original, optimizer = maker(*case)(sgd(0.3, 0.7)), sgd(1.0, 1.0)
    rates(original, 14)
    optimizer.load_state_dict(original.optimizer.state_dict())
    assert rates(maker(*case)(optimizer, last_epoch=13), 20) == pytest.approx(rates(original, 20))


def test_schedulers_combine_with_each_other_and_with_changes_by_hand():
    optimizer = sgd()
    both = [schedulers.StepLR(optimizer, 1, 0.5), schedulers.ExponentialLR(optimizer, 0.25)]
    optimizer.param_groups[0]["lr"] = 16
    for scheduler in both:
        scheduler.step()
    for scheduler in reversed(both):
        scheduler.load_state_dict(scheduler.state_dict())
    assert optimizer.param_groups[0]["lr"] == 2


def test_group_added_later_does_not_break_a_scheduler():
    scheduler = schedulers.LambdaLR(lambda epoch: 2**epoch, sgd())
    scheduler.optimizer.add_param_group({"params": with_grad([1]), "lr": 0.125})
    scheduler.step()
    assert scheduler.last_lr == [2, 0.125]


def test_subclass_and_verbose(capsys):
    class Harmonic(schedulers.LRScheduler):
        def get_lr(self):
            return [base / (self.last_epoch + 1) for base in self.base_lrs]

    assert rates(Harmonic(sgd(), verbose=True), 2) == [1, 0.5]
    assert "Epoch 1: learning rates [0.5]" in capsys.readouterr().out


def test_one_cycle_refuses_to_run_past_its_end():
    scheduler = schedulers.OneCycleLR(sgd(), 1, 3)
    rates(scheduler, 3)
    with pytest.raises(ValueError, match="total_steps=3"):
        scheduler.step()
    assert scheduler.last_epoch == 3


def test_unfit_state_dict_is_refused():
    scheduler = schedulers.StepLR(sgd(), 2)
    before = scheduler.state_dict()
    for saved, message in [
        (schedulers.ExponentialLR(sgd(), 0.5).state_dict(), "of a StepLR"),
        (schedulers.StepLR(sgd(1, 2), 3).state_dict(), "1 groups, got 2"),
        (sgd().state_dict(), "last_epoch"),
    ]:
        with pytest.raises(ValueError, match=message):
            scheduler.load_state_dict(saved)
    assert scheduler.state_dict() == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda o: schedulers.StepLR([o], 1), "optimizer"),
        (lambda o: schedulers.StepLR(o, 0), "step_size"),
        (lambda o: schedulers.StepLR(o, 1, last_epoch=-2), "last_epoch"),
        (lambda o: schedulers.MultiStepLR(o, 3), "milestones"),
        (lambda o: schedulers.ExponentialLR(o, math.nan), "gamma"),
        (lambda o: schedulers.LinearLR(o, 0), "start_factor"),
        (lambda o: schedulers.LambdaLR(o, abs), "reverse"),
        (lambda o: schedulers.LambdaLR([abs, abs], o), "lr_lambda"),
        (lambda o: schedulers.CosineAnnealingLR(o, 0), "T_max"),
        (lambda o: schedulers.CosineAnnealingWarmRestarts(o, 2, 1.5), "T_mult"),
        (lambda o: schedulers.NoamScheduler(o, 8, 0), "warmup_steps"),
        (lambda o: schedulers.CyclicLR(o, 0.5, 0.1, 2), "max_lr"),
        (lambda o: schedulers.CyclicLR(o, 0.1, 0.5, 2, mode="square"), "mode"),
        (lambda o: schedulers.OneCycleLR(o, 1, epochs=3), "total_steps"),
        (lambda o: schedulers.OneCycleLR(o, 1, 9, max_momentum=1), "max_momentum"),
        (lambda o: schedulers.ReduceLROnPlateau(o, "min", 1), "factor"),
        (lambda o: schedulers.SequentialLR(o, [], []), "milestones"),
        (lambda o: schedulers.SequentialLR(o, [schedulers.LinearLR(sgd())], []), "this optimizer"),
    ],
)
def test_bad_arguments_are_refused_and_change_nothing(make, message):
    optimizer = sgd()
    with pytest.raises((TypeError, ValueError), match=message):
        make(optimizer)
    assert optimizer.state_dict() == sgd().state_dict()
