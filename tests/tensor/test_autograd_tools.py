"""`autograd.grad`, custom functions, `gradcheck`, anomaly detection and counting operations."""

import numpy as np
import pytest

import lucid
from lucid import autograd
from tests.support import leaf, noise


def test_grad_of_several_outputs_and_inputs():
    a, b, unused = leaf([1.0, 2.0]), leaf(3.0), leaf(0.0)
    h = a * b
    outputs, weights = [h, h.sum()], [np.array([1, 10]), None]
    with pytest.raises(RuntimeError, match=r"input 1.*allow_unused"):
        autograd.grad(outputs, [a, unused])
    grads = autograd.grad(outputs, [a, b, h, unused], weights, allow_unused=True)
    assert [None if x is None else x.tolist() for x in grads] == [[6, 33], 24, [2, 11], None]
    assert autograd.grad(a * a, [a], None).tolist() == [2, 4]
    assert autograd.grad(a * a, a, [1, 0]).tolist() == [2, 0]


def test_bad_grad_calls():
    x = leaf([1.0])
    with pytest.raises(RuntimeError, match="inputs needs a tensor that requires"):
        autograd.grad(x * 2, lucid.ones(1))
    with pytest.raises(ValueError, match="grad_outputs must have 2 entries, got 1"):
        autograd.grad([x, x], x, [np.ones(1)])


class ScaledProduct(autograd.Function):
    @staticmethod
    def forward(ctx, a, b, scale):
        assert not lucid.grad_enabled()
        ctx.save_for_backward(a, b)
        ctx.scale, marker = scale, a * 0
        ctx.mark_non_differentiable(marker)
        return a * b * scale, a.data + 1, marker

    @staticmethod
    def backward(ctx, grad, grad_shifted, grad_marker):
        a, b = ctx.saved_tensors
        grad *= ctx.scale
        return grad * b + grad_shifted, (grad * a).data if ctx.needs_input_grad[1] else None, None


def with_backward(backward):
    methods = {"forward": staticmethod(lambda ctx, x: x), "backward": staticmethod(backward)}
    return type("Custom", (autograd.Function,), methods).apply


def test_a_function_with_several_arguments_and_results():
    a, b = leaf(noise(1, 2, 3)), leaf(noise(2, 3))
    assert autograd.gradcheck(ScaledProduct.apply, (a, b, 3.0))
    assert autograd.gradcheck(lambda x: ScaledProduct.apply(x, b.detach(), 2)[0] + x, a)
    assert [x.requires_grad for x in ScaledProduct.apply(a, b, 1)] == [True, True, False]
    assert a.grad is None


def test_a_function_is_refused_after_a_write_to_what_it_saved():
    a, b = leaf([1.0]), lucid.ones(1)
    y = ScaledProduct.apply(a, b, 1)[0]
    b += 1
    with pytest.raises(lucid.BackwardError, match=r"ScaledProduct.*changed in place"):
        y.backward()


def test_an_array_that_a_function_returns_stays_its_own():
    constant, x = np.ones(2), leaf([0.0, 0.0])
    for _ in range(2):
        with_backward(lambda ctx, grad: constant)(x).backward()
    assert constant.tolist() == [1, 1] and x.grad.tolist() == [2, 2] and x.is_leaf


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda ctx, grad: (grad, grad), "Custom: backward must return 1 gradients, got 2"),
        (lambda ctx, grad: np.ones(3), r"Custom.*argument 0 must have shape \(2,\), got \(3,\)"),
    ],
)
def test_wrong_gradients_from_a_function_are_refused(backward, message):
    with pytest.raises(lucid.BackwardError, match=message):
        with_backward(backward)(leaf([1.0, 2.0])).backward()


def test_a_function_may_run_a_backward_pass_of_its_own():
    class Recomputed(autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, grad):
            x = ctx.saved_tensors[0].requires_grad_()
            with lucid.enable_grad():
                return autograd.grad(x.sin(), x, grad)

    assert autograd.gradcheck(Recomputed.apply, leaf(noise(1, 3)))


def test_gradcheck_finds_a_wrong_or_missing_gradient():
    x = leaf([1.0, 2.0])
    with pytest.raises(autograd.GradcheckError, match="gives 2 but finite differences 1"):
        autograd.gradcheck(with_backward(lambda ctx, grad: grad * 2), x)
    assert not autograd.gradcheck(lambda x: x.detach(), x, raise_exception=False)
    assert x.tolist() == [1, 2]
    with pytest.raises(TypeError, match="must be float64"):
        autograd.gradcheck(lucid.exp, lucid.ones(1, requires_grad=True))


def test_anomaly_detection_names_the_op_and_the_line():
    x = leaf([0.0, 1.0])
    with autograd.detect_anomaly():
        with pytest.raises(RuntimeError, match=r"log made a NaN, at .*test_autograd_tools.py:\d+"):
            (x - 1).log().sum()
        with pytest.raises(RuntimeError, match="add was given a NaN"):
            x + np.nan
        loss = (x.sqrt() * 0).split(1)[0].sum()
    with pytest.raises(lucid.BackwardError, match=r"at sqrt.*made a NaN.*test_autograd_tools.py"):
        loss.backward()
    assert (x - 1).log().isnan().any()


def test_flops_count_each_op_behind_a_tensor_once():
    a, b = lucid.ones(2, 3), lucid.ones(3, 4)
    with lucid.count_flops() as outer, autograd.detect_anomaly(), lucid.no_grad():
        product = a @ b
        with lucid.count_flops() as inner:
            total = (product + product).T.reshape(-1).sum()
        a.exp()
        assert lucid.flops_enabled()
    assert (product.flops, total.flops, inner.total, outer.total) == (48, 64, 16, 70)
    assert (a @ b).flops == a.flops == 0 and not lucid.flops_enabled()
