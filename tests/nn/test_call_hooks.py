import copy
import dataclasses
import gc
import pickle
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn._hooks import has_hooks
from tests.support import check_gradients, leaf, noise


class Function(nn.Module):
    def __init__(self, function=lambda x: x * 3):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def listed(grads):
    return [None if grad is None else grad.tolist() for grad in grads]


def watched(module):
    """The list to which each backward pass through the module adds its gradients."""
    seen = []
    module.register_full_backward_hook(lambda _, gi, go: seen.append((listed(gi), listed(go))))
    return seen


def exercise(module):
    """Give each kind of hook one occasion to run."""
    module(leaf([1.0])).backward()
    module.load_state_dict(module.state_dict())


@pytest.fixture(params=[name for name in dir(nn.Module) if name.endswith("_hook")])
def any_hook(request):
    module = Function()
    return module, getattr(module, request.param)


def test_hooks_run_in_order_and_can_be_removed_twice(any_hook):
    module, register = any_hook
    calls = []

    def repeated(*_):
        calls.append("repeated")

    remove = register(repeated)
    register(lambda *_: calls.append("middle"))
    register(repeated)
    with register(lambda *_: calls.append("first"), prepend=True):
        exercise(module)
    assert calls == ["first", "repeated", "middle", "repeated"]
    remove()
    remove.remove()
    exercise(module)
    assert calls[4:] == ["middle", "repeated"]
    with pytest.raises(TypeError, match="hook must be callable"):
        register(None)


def test_running_hook_may_remove_itself_and_add_another(any_hook):
    module, register = any_hook
    calls = []

    def once(*_):
        calls.append("once")
        remove()
        register(lambda *_: calls.append("added"))

    remove = register(once)
    register(lambda *_: calls.append("always"))
    exercise(module)
    exercise(module)
    assert calls == ["once", "always", "always", "added"]


def test_has_hooks_tells_of_those_that_a_fused_call_would_skip():
    module = Function()
    module.register_state_dict_hook(print)
    with module.register_backward_hook(print):
        assert has_hooks(Function(), module)
    assert not has_hooks(module)


def test_forward_hooks_chain_their_results():
    module = Function()
    module.register_forward_pre_hook(lambda m, args: (args[0] + 1,))
    module.register_forward_hook(lambda m, args, out: out + args[0])
    module.register_forward_hook(lambda m, args, out: out * 10, prepend=True)
    assert module(1) == 62


def test_forward_hooks_with_kwargs():
    module = Function(lambda x, *, shift=0: x + shift)
    module.register_forward_pre_hook(lambda m, a, k: ((5,), {"shift": 2}), with_kwargs=True)
    module.register_forward_hook(lambda m, a, k, out: (a, k, out), with_kwargs=True)
    assert module(1) == ((5,), {"shift": 2}, 7)
    module.register_forward_pre_hook(lambda m, a, k: a, with_kwargs=True)
    with pytest.raises(TypeError, match=r"must return None or \(args, kwargs\)"):
        module(1)


class Pair(NamedTuple):
    values: lucid.Tensor
    sizes: lucid.Tensor


@pytest.mark.parametrize("single", [lucid.Tensor(np.ones((2, 3))), Pair(1, 2), [1, 2]])
def test_pre_hook_may_return_a_single_argument(single):
    module = Function(lambda only: only)
    module.register_forward_pre_hook(lambda m, args: single)
    assert module(0) is single


def test_backward_hook_gets_the_output_and_may_replace_its_gradient():
    module, x, seen = Function(), leaf([1.0]), []
    module.register_backward_hook(lambda tensor, grad: grad * 2)
    module.register_backward_hook(lambda tensor, grad: seen.append((tensor, grad.tolist())))
    out = module(x)
    (out * 5).backward()
    assert seen[0][0] is out and seen[0][1] == [10] and x.grad.tolist() == [30]
    (module(x) * 1).backward()
    assert seen[1][0].data.tolist() == [3]


def test_hooks_of_a_module_that_returns_its_input_do_not_pile_up():
    module, x, calls = Function(lambda x: x), leaf([1.0]), []
    module.register_backward_hook(lambda tensor, grad: calls.append(1))
    seen = watched(module)
    for _ in range(3):
        (module(x) * 2 + x).backward()
    assert len(calls) == 3 and seen == [([[2]], [[2]])] * 3


def test_full_hook_gets_this_calls_share_for_each_positional_argument():
    module = Function(lambda a, scale, b, fixed, unused, *, c: a * scale + b * fixed + c)
    seen, a = watched(module), leaf([1.0])
    out = module(a, 2.0, a, lucid.Tensor([5.0]), leaf([0.0]), c=a)
    (out * 10 + a * 7).backward()
    assert seen == [([[20], None, [50], None, None], [[10]])]
    assert a.grad.tolist() == [87]


def test_returned_gradients_are_used_and_chained():
    module, x = nn.Linear(1, 1, bias=False), leaf([[2.0]])
    nn.init.constant(module.weight, 3)
    module.register_full_backward_pre_hook(lambda m, go: (go[0] * 10,))
    module.register_full_backward_hook(lambda m, gi, go: (gi[0] + 1,))
    seen = watched(module)
    module(x).backward()
    assert seen == [([[[31]]], [[[10]]])]
    assert (x.grad.item(), module.weight.grad.item()) == (31, 20)


def test_hook_shares_no_memory_with_the_graph():
    module, x, other = Function(lambda x: x), leaf([1.0]), leaf([1.0])
    kept = np.array([4.0])
    module.register_full_backward_pre_hook(lambda m, go: go[0].fill(0))
    module.register_full_backward_hook(lambda m, gi, go: (kept,))
    for _ in range(2):
        (module(x) + other).backward()
    assert (x.grad.item(), other.grad.item(), kept.item()) == (8, 2, 4)


@pytest.mark.parametrize("x", [lucid.Tensor([1.0]), leaf([1.0])], ids=["first layer", "ignored"])
def test_full_hook_runs_when_no_gradient_reaches_an_input(x):
    weight = leaf([2.0])
    module = Function(lambda x: weight * 3)
    seen = watched(module)
    module(x).backward()
    assert seen == [([None], [[1]])]


@dataclasses.dataclass(frozen=True)
class Result:
    value: lucid.Tensor


def test_nested_values_are_flattened_and_keep_their_types():
    def nest(pair, lengths):
        x = pair.values
        return Pair(x * 2, pair.sizes), [x * 3, {"last": Result(x * 4)}], "note"

    module = Function(nest)
    seen, sizes = watched(module), lucid.Tensor([1])
    pair, (_, named), note = module(Pair(leaf([1.0]), sizes), [1, 2])
    assert type(pair) is Pair and pair.sizes is sizes and note == "note"
    (pair.values + named["last"].value * 10).backward()
    assert seen == [([[42], None, None], [[1], None, None, [10], None])]


def test_each_call_and_each_backward_pass_reports_its_own_gradients():
    module = Function()
    seen = watched(module)
    out = module(module(leaf([1.0])))
    out.backward(retain_graph=True)
    out.backward()
    assert seen == [([[3]], [[1]]), ([[9]], [[3]])] * 2


def test_hooks_that_only_look_leave_gradients_right():
    model = nn.Sequential(nn.Linear(3, 4), Function(lucid.tanh), nn.Linear(4, 2)).to(np.float64)
    for module in model.modules():
        watched(module)
        module.register_backward_hook(lambda tensor, grad: None)
    x = leaf(noise(0, 2, 3))
    check_gradients(lambda: model(x), x, *model.parameters())


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        ((np.ones(2),), ValueError, r"shape \(1,\), got \(2,\)"),
        ((None, None), ValueError, "length 1, got 2"),
        (0.5, TypeError, "got float"),
    ],
)
@pytest.mark.parametrize("kind", ["full_backward_hook", "full_backward_pre_hook"])
def test_wrong_result_of_a_backward_hook_is_refused(kind, result, error, message):
    module = Function()
    getattr(module, f"register_{kind}")(lambda *_: result)
    with pytest.raises(error, match=message):
        module(leaf([1.0])).backward()


def test_backward_hooks_keep_nothing_alive_even_without_the_collector():
    module, alive = nn.Linear(2, 2), []
    module.register_backward_hook(lambda tensor, grad: alive.append(weakref.ref(tensor)))
    module.register_full_backward_hook(lambda m, gi, go: alive.extend(map(weakref.ref, gi + go)))
    gc.disable()
    try:
        module(leaf([[1.0, 2.0]])).backward(retain_graph=True)
        alive += [weakref.ref(module(leaf([[1.0, 2.0]])).data), weakref.ref(module)]
        del module
        assert [ref() for ref in alive] == [None] * 5
    finally:
        gc.enable()


class Shifted(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = 1
        self.remove = self.register_forward_hook(self.add_shift)

    def add_shift(self, module, args, output):
        return output + self.shift

    def forward(self, x):
        return x


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_bound_hook_and_its_handle_act_on_the_copy(clone):
    original = Shifted()
    twin = clone(original)
    twin.shift = 100
    assert (original(0), twin(0)) == (1, 100)
    twin.remove()
    assert (original(0), twin(0)) == (1, 0)


def test_lstm_reports_its_output_and_both_states():
    lstm, seen = nn.LSTM(2, 3), []
    lstm.register_full_backward_hook(lambda m, gi, go: seen.extend([gi, go]))
    x, h, c = leaf(noise(0, 4, 1, 2)), leaf(noise(1, 1, 1, 3)), leaf(noise(2, 1, 1, 3))
    out, (_, cell) = lstm(x, (h, c))
    (out.sum() + 2 * cell.sum()).backward()
    assert listed(seen[0]) == listed([x.grad, h.grad, c.grad])
    assert listed(seen[1]) == listed([np.ones((4, 1, 3)), None, np.full((1, 1, 3), 2)])


def test_packed_sequences_pass_through_every_call_hook():
    def gradient(gru):
        x = leaf(noise(0, 3, 2, 2))
        packed = nn.utils.rnn.pack_padded_sequence(x, [2, 3], enforce_sorted=False)
        nn.utils.rnn.pad_packed_sequence(gru(packed)[0])[0].backward()
        return x.grad

    gru = nn.GRU(2, 3)
    plain = gradient(gru)
    gru.register_forward_pre_hook(lambda m, args: args[0])
    gru.register_backward_hook(lambda tensor, grad: grad * 2)
    gru.register_full_backward_pre_hook(lambda m, go: (go[0] * 2, *go[1:]))
    gru.register_full_backward_hook(lambda m, gi, go: (gi[0] * 2, None, None, None))
    np.testing.assert_array_equal(gradient(gru), 8 * plain)


def test_backward_hooks_cost_no_flops():
    def flops(module):
        with lucid.count_flops():
            return module(leaf(noise(0, 4, 2))).flops

    layer = nn.Linear(2, 3)
    plain = flops(layer)
    watched(layer)
    assert flops(layer) == plain > 0
