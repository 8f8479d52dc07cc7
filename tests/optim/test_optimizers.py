import copy
import math
import pickle

import numpy as np
import pytest

import lucid
from lucid import nn, optim
from lucid.nn.utils import GradientClipping
from tests.optim.support import (
    CONFIGURATIONS,
    assert_plain,
    build,
    give_gradients,
    name_of,
    noisy_parameters,
    with_grad,
)
from tests.support import assert_close, noise

SHAPES = {"conv.weight": (4, 3, 5), "conv.bias": (4,), "fc.weight": (3, 9), "scale": ()}
ONE_OF_EACH = list(dict(CONFIGURATIONS).items())


def named_parameters(dtype="float32"):
    return list(zip(SHAPES, noisy_parameters(SHAPES.values(), dtype), strict=True))


def members(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def train(optimizer, steps):
    for step in steps:
        give_gradients(members(optimizer), step)
        optimizer.step()


def snapshot(optimizer):
    return copy.deepcopy([[p.data for p in members(optimizer)], optimizer.state_dict()["state"]])


@pytest.mark.parametrize(
    ("name", "options", "grads", "expected"),
    [
        ("SGD", {"momentum": 0.9, "weight_decay": 1}, [1], 0.8),
        ("Adam", {}, [1e-8], 0.95),
        ("NAdam", {}, [1], 0.894),
        ("RMSprop", {"lr": 0.01}, [1e-4], 0.900),
        ("RAdam", {}, [1] * 8, 0.490),
        ("Rprop", {}, [1] * 3, 0.636),
        ("Adam", {"betas": (0.5, 0.5), "amsgrad": True}, [1, 0], 0.859),
    ],
)
def test_worked_values(name, options, grads, expected):
    parameter = with_grad([0], weights=[1])
    optimizer = build((name, {"lr": 0.1} | options), [parameter])
    for grad in grads:
        parameter.grad = np.float32([grad])
        optimizer.step()
    assert parameter.data[0] == pytest.approx(expected, abs=6e-4)


def test_asgd_averages_follow_the_weights_until_t0_and_then_take_their_mean():
    parameter = with_grad([1], "float64", [1])
    optimizer = optim.ASGD([parameter], lr=0.1, lambd=0, t0=1)
    averages = [optimizer.get_averages()]
    for _ in range(5):
        optimizer.step()
        averages.append(optimizer.get_averages())
    assert_close(np.ravel(averages), np.array([1, 0.9, 0.8, 0.7, 0.65, 0.6]))


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("Adagrad", {"step", "sum_sq_grad"}),
        ("Adadelta", {"step", "sq_avg", "accumulated_update"}),
        ("Rprop", {"step", "prev_grad", "step_size"}),
        ("Adam", {"step", "exp_avg", "exp_avg_sq"}),
        ("RMSprop", {"step", "square_avg"}),
        ("SGD", set()),
    ],
)
def test_state_keys(name, keys):
    parameter = with_grad([1])
    optimizer = build((name, {}), parameter)
    optimizer.step()
    assert set(optimizer.state[parameter]) == keys


def test_groups_override_the_defaults_and_can_change_between_steps():
    slow, fast, late = (with_grad([1]) for _ in range(3))
    optimizer = optim.SGD([{"params": [slow, slow]}, {"params": fast, "lr": 4, "tag": "x"}], lr=1)
    optimizer.step()
    optimizer.add_param_group({"params": iter([("late", late)]), "momentum": 0.5})
    optimizer.param_groups[0]["lr"] = 0.5
    optimizer.step()
    assert [p.data[0] for p in (slow, fast, late)] == [-1.5, -8, -1]
    assert optimizer.param_groups[2]["param_names"] == ["late"]
    assert "group 1: 1 tensors, lr=4.0" in repr(optimizer)


@pytest.mark.parametrize("configuration", ONE_OF_EACH, ids=name_of)
def test_each_parameter_counts_its_own_steps(configuration):
    together, alone = (noisy_parameters([(3,)] * 3) for _ in range(2))
    optimizers = [build(configuration, together), *(build(configuration, [p]) for p in alone)]
    for step in range(8):
        for parameters in (together, alone):
            give_gradients(parameters, step)
            parameters[step % 2].grad = None
        for optimizer in optimizers:
            optimizer.step()
    np.testing.assert_array_equal([p.data for p in together], [p.data for p in alone])


def test_parameter_keeps_its_dtype_and_float16_gets_float32_state():
    parameters = [with_grad([0], dtype, [1]) for dtype in ("float16", "float32", "float64")]
    for parameter, grad_dtype in zip(parameters, ("float16", "float64", "float32"), strict=True):
        parameter.grad = np.array([1e-4], grad_dtype)
    optimizer = optim.Adam(parameters, lr=0.25)
    optimizer.step()
    assert [p.data.dtype.itemsize for p in parameters] == [2, 4, 8]
    assert [optimizer.state[p]["exp_avg_sq"].itemsize for p in parameters] == [4, 4, 8]
    np.testing.assert_allclose([p.data[0] for p in parameters], 0.75, 1e-4)


def test_parameters_over_one_array_each_take_their_step():
    first, second = (with_grad(np.ones((500, 500))) for _ in range(2))
    second.data = first.data
    optimizer = optim.SGD([first, second], lr=1)
    lucid.set_num_threads(2)
    for _ in range(50):
        optimizer.step()
    second.data = first.data.T
    with pytest.raises(ValueError, match="share memory"):
        optimizer.step()
    assert (first.data == -100).all()


def test_infinite_weight_stays_infinite():
    parameter = with_grad([0], weights=[-np.inf])
    optim.Adam([parameter]).step()
    assert parameter.data[0] == -np.inf


def test_centered_rmsprop_survives_a_steady_gradient():
    parameter = with_grad(noise(0, 64))
    optimizer = optim.RMSprop([parameter], alpha=0.5, centered=True)
    for _ in range(40):
        optimizer.step()
    assert np.isfinite(parameter.data).all()


def test_closure_runs_with_gradients_on():
    layer, x = nn.Linear(2, 1), lucid.Tensor(noise(0, 8, 2, dtype="float32"))
    optimizer = optim.SGD(layer, lr=0.2)

    def closure():
        optimizer.zero_grad()
        loss = ((layer(x) - 1) ** 2).mean()
        loss.backward()
        return loss

    with lucid.no_grad():
        losses = [optimizer.step(closure).item() for _ in range(60)]
    assert losses[-1] < losses[0] / 100


def test_zero_grad():
    used, unused = with_grad([1]), nn.Parameter(np.ones(1))
    optimizer = optim.SGD([used, unused])
    optimizer.zero_grad(set_to_none=False)
    assert (used.grad, unused.grad) == (0, None)
    optimizer.zero_grad()
    assert used.grad is None


def test_backward_refuses_weights_that_a_step_has_changed():
    layer = nn.Linear(2, 2)
    out = layer(lucid.Tensor(np.ones((1, 2), np.float32), requires_grad=True))
    out.backward(retain_graph=True)
    optim.SGD(layer.parameters()).step()
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        out.backward()


def test_subclass_in_python():
    class SignDescent(optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        def step(self, closure=None):
            for group in self.param_groups:
                for parameter in group["params"]:
                    self.state[parameter].setdefault("seen", []).append(parameter.grad.sum())
                    parameter.data -= group["lr"] * np.sign(parameter.grad)

    parameter = with_grad([3, -2])
    optimizer, twin = SignDescent([parameter], 0.5), SignDescent([with_grad([0, 0])], 9)
    optimizer.step()
    assert parameter.data.tolist() == [-0.5, 0.5]
    twin.load_state_dict(optimizer.state_dict())
    assert_plain(twin.state_dict())
    assert twin.state_dict() == {
        "state": {0: {"seen": [1]}},
        "param_groups": [{"params": [0], "lr": 0.5}],
    }


POLICIES = [
    GradientClipping.by_value(0.3, -0.1, exclude="fc.*"),
    GradientClipping.by_norm(0.9, 1, use_parameter_norm=True),
    GradientClipping.by_global_norm(1.0),
    GradientClipping.by_global_norm(1.0, include="*.weight"),
    GradientClipping.adaptive(0.9, exclude="conv.bias"),
]


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy.method)
@pytest.mark.parametrize("configuration", ONE_OF_EACH, ids=name_of)
def test_clipping_inside_the_step_equals_clipping_before_it(configuration, policy):
    inside, before = named_parameters(), named_parameters()
    groups = [{"params": inside[:1]}, {"params": []}, {"params": inside[1:]}]
    fused, plain = build(configuration, groups, grad_clipping=policy), build(configuration, before)
    for step in range(3):
        for optimizer in (fused, plain):
            give_gradients(members(optimizer), step)
            members(optimizer)[step].grad = None
        unclipped = copy.deepcopy([p.grad for p in members(fused)])
        fused.step()
        assert str(fused.clipping_report) == str(policy(before))
        plain.step()
        np.testing.assert_equal([p.grad for p in members(fused)], unclipped)
    np.testing.assert_equal(snapshot(fused), snapshot(plain))


@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize("policy", [None, *POLICIES], ids=lambda p: p and p.method)
def test_skip_nonfinite(policy, bad):
    optimizer = optim.AdamW(named_parameters(), grad_clipping=policy, skip_nonfinite=True)
    train(optimizer, [1])
    before = snapshot(optimizer)
    for parameter in members(optimizer):
        give_gradients(members(optimizer), 2)
        parameter.grad.flat[-1] = bad
        assert optimizer.step(lambda: "loss") == "loss"
    np.testing.assert_equal(snapshot(optimizer), before)
    train(optimizer, [3])
    assert optimizer.skipped_steps == len(SHAPES)
    assert optimizer.state_dict()["state"][0]["step"] == 2


def test_huge_finite_gradients_are_not_skipped():
    parameter = with_grad([1.5e308] * 4, "float64")
    policy = GradientClipping.by_value(1)
    optim.SGD([parameter], lr=1, grad_clipping=policy, skip_nonfinite=True).step()
    assert parameter.data.tolist() == [-1] * 4


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("configuration", CONFIGURATIONS, ids=name_of)
def test_state_dict_resumes_bit_for_bit(configuration, dtype):
    options = {"grad_clipping": POLICIES[3], "skip_nonfinite": True}
    original = build(configuration, named_parameters(dtype), **options)
    original.skipped_steps = 2
    train(original, range(4))
    saved, pairs = original.state_dict(), named_parameters(dtype)
    assert_plain(saved)
    untouched = copy.deepcopy(saved)
    for (_, twin), parameter in zip(pairs, members(original), strict=True):
        twin.data[...] = parameter.data
    resumed = build((configuration[0], {}), [twin for _, twin in pairs])
    resumed.load_state_dict(saved)
    clones = [resumed, pickle.loads(pickle.dumps(original)), copy.deepcopy(original)]
    for optimizer in (original, *clones):
        train(optimizer, range(4, 9))
        np.testing.assert_equal(snapshot(optimizer), snapshot(original))
        assert (optimizer.skipped_steps, optimizer.skip_nonfinite) == (2, True)
    np.testing.assert_equal(saved, untouched)


def test_state_dict_survives_a_file(tmp_path):
    original = optim.NAdam(named_parameters(), grad_clipping=POLICIES[0], skip_nonfinite=True)
    train(original, [1, 2])
    resumed = optim.NAdam(named_parameters())
    resumed.load_state_dict(lucid.load(lucid.save(original.state_dict(), tmp_path / "state.lcd")))
    np.testing.assert_equal(resumed.state_dict(), original.state_dict())


def test_state_dict_without_newer_keys_loads():
    parameter = with_grad([1], weights=[1])
    optimizer = optim.SGD([parameter], grad_clipping=GradientClipping.by_value(0.5))
    group = {"params": [0], "lr": 0.25, "momentum": 0.5, "weight_decay": 0.0}
    state = {0: {"momentum_buffer": np.array([3.0])}}
    optimizer.load_state_dict({"state": state, "param_groups": [group]})
    optimizer.step()
    assert parameter.data[0] == 0.5
    assert optimizer.state[parameter]["momentum_buffer"].dtype == np.float32


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda s: s.pop("state"), "keys 'state' and 'param_groups'"),
        (lambda s: s["param_groups"][0]["params"].pop(), r"groups of \[4\] parameters, got \[3\]"),
        (lambda s: s["param_groups"][0].update(eps=-1), "eps"),
        (lambda s: s["state"].update({9: {}}), "got 9"),
        (lambda s: s["state"][2].update(exp_avg=np.ones(9)), r"'exp_avg' .* shape \(3, 9\)"),
        (lambda s: s["state"][2].update(step=-1), "'step'"),
        (lambda s: s["state"][2].update(square_avg=np.ones((3, 9))), "another optimizer"),
        (lambda s: s.update(grad_clipping={"method": "adaptive", "include": "x"}), "'x'"),
    ],
)
def test_unfit_state_dict_is_refused_and_changes_nothing(damage, message):
    source, target = optim.Adam(named_parameters(), lr=0.5), optim.Adam(named_parameters())
    train(source, [1, 2])
    train(target, [3])
    saved, before = source.state_dict(), target.state_dict()
    damage(saved)
    with pytest.raises(ValueError, match=message):
        target.load_state_dict(saved)
    np.testing.assert_equal(target.state_dict(), before)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda o, p: setattr(p, "grad", np.ones(9)), r"'fc.weight' must have shape \(3, 9\)"),
        (lambda o, p: setattr(p, "grad", np.ones((3, 9), int)), "'fc.weight' must be a float"),
        (lambda o, p: p.data.setflags(write=False), "'fc.weight' must be writable"),
        (lambda o, p: o.state[p].update(exp_avg=np.ones(2)), "'exp_avg' of parameter 'fc.weight'"),
        (lambda o, p: o.param_groups[1].update(lr=math.nan), "lr"),
    ],
)
def test_refused_step_changes_nothing(damage, message):
    pairs = named_parameters()
    optimizer = optim.Adam([{"params": pairs[:2]}, {"params": pairs[2:]}])
    optimizer.step()
    damage(optimizer, pairs[2][1])
    before = snapshot(optimizer)
    with pytest.raises((TypeError, ValueError), match=message):
        optimizer.step()
    np.testing.assert_equal(snapshot(optimizer), before)


@pytest.mark.parametrize("name", dict(ONE_OF_EACH))
def test_every_hyperparameter_is_checked(name):
    parameter = with_grad([1])
    for key, default in build((name, {}), [parameter]).defaults.items():
        for bad in (-1, math.nan, "1", None):
            for value in (bad, (default[0], bad)) if type(default) is tuple else (bad,):
                with pytest.raises((TypeError, ValueError), match=key):
                    build((name, {key: value}), [parameter])
                with pytest.raises((TypeError, ValueError), match=key):
                    build((name, {}), [{"params": [parameter], key: value}])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, r"betas\[1\]"),
        (lambda p: optim.Adam([p], lr=math.inf), ValueError, "lr"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "momentum"),
        (lambda p: optim.Rprop([p], etas=(1.2, 0.5)), ValueError, "etas"),
        (lambda p: optim.Rprop([p], step_sizes=(2, 1)), ValueError, "step_sizes"),
        (lambda p: optim.Adadelta([p], rho=1.5), ValueError, "rho"),
        (lambda p: optim.SGD([]), ValueError, "at least one"),
        (lambda p: optim.SGD({p}), TypeError, "order"),
        (lambda p: optim.SGD([p, p.data]), TypeError, "ndarray at position 1"),
        (lambda p: optim.SGD([p * 2]), ValueError, "leaves"),
        (lambda p: optim.SGD([{"params": [p]}, {"params": p}]), ValueError, "one group only"),
        (lambda p: optim.SGD([{"lr": 1}]), ValueError, "'params'"),
        (lambda p: optim.SGD([p], grad_clipping=1.0), TypeError, "grad_clipping"),
        (lambda p: optim.SGD([{"params": p, "skip_nonfinite": True}]), ValueError, "in a group"),
        (lambda p: optim.SGD([p], grad_clipping=POLICIES[0]), ValueError, "named"),
        (lambda p: optim.SGD([("w", p)], grad_clipping=POLICIES[3]), ValueError, r"\*\.weight"),
    ],
)
def test_bad_arguments_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make(with_grad([1]))
