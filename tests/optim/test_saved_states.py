"""States and options that must not load and then mean something else."""

import itertools
import pickle

import numpy as np
import pytest

from lucid import optim
from lucid.optim import lr_scheduler
from tests.optim.support import with_grad


def stepped(names):
    optimizer = optim.SGD([(name, with_grad([i])) for i, name in enumerate(names)], momentum=0.5)
    optimizer.step()
    return optimizer


def velocities(optimizer):
    return [entry["momentum_buffer"].item() for entry in optimizer.state_dict()["state"].values()]


@pytest.mark.parametrize(
    ("saved", "own", "expected"),
    [
        ("abc", "cab", [2, 0, 1]),
        (["module.a", "module.b"], "ba", [1, 0]),
        ("abc", "xyz", [0, 1, 2]),
        ("aba", "aba", [0, 1, 2]),
    ],
)
def test_state_follows_the_names(saved, own, expected):
    optimizer = stepped(own)
    optimizer.load_state_dict(stepped(saved).state_dict())
    assert velocities(optimizer) == expected


def test_name_at_another_position_warns():
    with pytest.warns(UserWarning, match="'b' at another"):
        stepped("bc").load_state_dict(stepped("ab").state_dict())


def test_option_that_lucid_lacks_is_refused_in_a_group():
    group = {"params": [with_grad([1])], "decoupled_weight_decay": True, "weight_decay": 0.1}
    with pytest.raises(ValueError, match="decoupled_weight_decay"):
        optim.Adam([group])


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adagrad, optim.Adam])
def test_states_and_pickles_without_the_later_options_go_on(kind):
    old, expected = kind([with_grad([1, -2])], lr=0.1), kind([with_grad([1, -2])], lr=0.1)
    for options in (old.defaults, *old.param_groups):
        for name in ("maximize", "dampening", "lr_decay"):
            options.pop(name, None)
    loaded = kind([with_grad([1, -2])])
    loaded.load_state_dict(old.state_dict())
    expected.step()
    for optimizer in (loaded, pickle.loads(pickle.dumps(old))):
        optimizer.step()
        ours, theirs = (each.param_groups[0]["params"][0] for each in (optimizer, expected))
        assert ours.tolist() == theirs.tolist()


def test_users_own_entries_in_a_group_are_kept():
    saved = optim.AdamW([{"params": [with_grad([1])], "lr_decay": 0.9, "rho": 2}]).state_dict()
    optimizer = optim.AdamW([with_grad([1])])
    optimizer.load_state_dict(saved)
    assert optimizer.state_dict() == saved


@pytest.mark.parametrize(
    ("entries", "message"),
    [({"step": 2.5}, "whole number"), ({"exp_avg": np.array([1e300])}, "fit float32")],
)
def test_state_is_not_cut_to_fit(entries, message):
    optimizer = optim.Adam([with_grad([1])])
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict({**optimizer.state_dict(), "state": {0: entries}})


def test_huge_step_count_takes_no_time():
    optimizer = optim.NAdam([parameter := with_grad([1])])
    optimizer.load_state_dict({**optimizer.state_dict(), "state": {0: {"step": 2**50}}})
    optimizer.step()
    assert parameter.data < 0


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
@pytest.mark.parametrize("best", [-10.0, 10.0])
@pytest.mark.parametrize(("gain", "rate"), [(-0.5, 0.5), (0, 0.5), (0.5, 0.5), (1.5, 1)])
def test_plateau_asks_for_a_share_of_the_metrics_size(mode, sign, best, gain, rate):
    optimizer = optim.SGD([with_grad([1])], lr=1)
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, mode, 0.5, patience=0, threshold=0.1)
    scheduler.step(best)
    scheduler.step(best - sign * gain)
    assert scheduler.last_lr == [rate]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda o: o.zero_grad("False"), "set_to_none"),
        (lambda o: lr_scheduler.StepLR(o, 1, verbose="no"), "verbose"),
        (lambda o: lr_scheduler.ReduceLROnPlateau(o, "min", verbose=0.5), "verbose"),
        (lambda o: lr_scheduler.CyclicLR(o, 0, 1, 1, cycle_momentum="False"), "cycle_momentum"),
        (lambda o: lr_scheduler.OneCycleLR(o, 1, 9, three_phase=0.3), "three_phase"),
        (lambda o: lr_scheduler.OneCycleLR(o, 1, 10**400), "total_steps"),
        (lambda o: lr_scheduler.ExponentialLR(o, 0.5, 10**400), "last_epoch"),
        (lambda o: lr_scheduler.SequentialLR(o, [], itertools.count()), "milestones"),
        (lambda o: lr_scheduler.MultiStepLR(o, range(10**15)), "milestones"),
    ],
)
def test_text_for_a_flag_and_absurd_sizes_change_nothing(call, message):
    optimizer = stepped("a")
    before = dict(optimizer.param_groups[0])
    with pytest.raises((TypeError, ValueError), match=message):
        call(optimizer)
    assert optimizer.param_groups[0] == before
