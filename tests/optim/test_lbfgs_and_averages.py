import numpy as np
import pytest

import lucid
from lucid import nn, optim
from lucid.optim import swa_utils
from tests.support import assert_close, noise


def rosenbrock(start, **options):
    point = nn.Parameter(np.array(start))
    optimizer = optim.LBFGS([point], **options)

    def closure():
        optimizer.zero_grad()
        loss = (100 * (point[1:] - point[:-1] ** 2) ** 2 + (1 - point[:-1]) ** 2).sum()
        loss.backward()
        return loss

    return point, optimizer, closure


def test_lbfgs_finds_the_minimum_and_returns_the_first_loss():
    point, optimizer, closure = rosenbrock([-1.2, 1], max_iter=80, line_search_fn="strong_wolfe")
    assert optimizer.step(closure).item() == pytest.approx(24.2)
    assert_close(point, np.ones(2), 1e-4)


def test_the_line_search_backs_away_from_nan():
    point = nn.Parameter(np.array([3.0]))
    optimizer = optim.LBFGS([point], lr=100, max_eval=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        (loss := (point - point.log()).sum()).backward()
        return loss

    optimizer.step(closure)
    assert_close(point, np.ones(1), 1e-3)


def test_lbfgs_resumes_exactly(tmp_path):
    point, optimizer, closure = rosenbrock([-1.2, 1, 0], max_iter=4, line_search_fn="strong_wolfe")
    optimizer.step(closure)
    twin, resumed, twin_closure = rosenbrock(point.data)
    resumed.load_state_dict(lucid.load(lucid.save(optimizer, tmp_path / "run.lcd")))
    optimizer.step(closure)
    resumed.step(twin_closure)
    assert_close(twin, point, 0)


def test_lbfgs_refuses_what_it_cannot_do():
    point, optimizer, _ = rosenbrock([0.0, 0.0])
    with pytest.raises(TypeError, match="needs a closure"):
        optimizer.step()
    with pytest.raises(TypeError, match="must return the loss"):
        optimizer.step(lambda: None)
    with pytest.raises(ValueError, match="one group"):
        optimizer.add_param_group({"params": [nn.Parameter(np.ones(1))]})
    with pytest.raises(ValueError, match="must be of an LBFGS"):
        optimizer.load_state_dict(optim.Adam([point]).state_dict())


@pytest.mark.parametrize("dtype", ["float16", "float64", "complex128"])
@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, [1 / 3] * 3),
        ({"avg_fn": swa_utils.get_ema_avg_fn(0.75)}, [9 / 16, 3 / 16, 1 / 4]),
        ({"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.75)}, [9 / 16, 3 / 16, 1 / 4]),
    ],
)
def test_averages(options, shares, dtype):
    history, model = noise(0, 3, 5).astype(dtype), nn.Module()
    model.weight = nn.Parameter(np.zeros(5, dtype))
    averaged = swa_utils.AveragedModel(model, **options)
    for values in history:
        model.weight.data[...] = values
        averaged.update_parameters(model)
    assert_close(
        averaged.module.weight, np.array(shares) @ history, 2e-3 if dtype == "float16" else 1e-12
    )
    assert averaged.state_dict()["n_averaged"] == 3
    assert_close(model.weight, history[-1], 0)


def test_another_model_is_refused_and_changes_nothing():
    averaged = swa_utils.AveragedModel(nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1)))
    before = averaged.state_dict()
    with pytest.raises(ValueError, match="must have a tensor of shape"):
        averaged.update_parameters(nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 2)))
    np.testing.assert_equal(averaged.state_dict(), before)
    with pytest.raises(ValueError, match=r"model\.0 must be called or loaded first"):
        swa_utils.AveragedModel(nn.Sequential(nn.LazyLinear(2)))


def test_a_float16_average_does_not_round_its_steps_away():
    layer = nn.Linear(1, 1, bias=False).to("float16")
    ema = swa_utils.AveragedModel(layer, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9999))
    for value in [1] + [2] * 200:
        nn.init.constant(layer.weight, value)
        ema.update_parameters(layer)
    assert ema.module.weight.dtype == lucid.Float16
    assert ema.module.weight.item() == pytest.approx(2 - 0.9999**200, abs=1e-3)
    nn.init.constant(ema.module.weight, 5)
    ema.update_parameters(layer)
    assert ema.module.weight.item() == 5
