"""Pruning, gradients of convolutions, containers and whole objects in files, against PyTorch's."""

import collections
import dataclasses
import importlib
import io
import pathlib
import pickle

import numpy as np
import pytest

import lucid.torch
from tests.parity.test_torch_optim import in_both, train
from tests.parity.test_torch_tools import noise


def filled(t, model):
    for seed, parameter in enumerate(model.parameters()):
        parameter.data = noise(t, *parameter.shape, seed=seed) - 0.5
    return model


def pruning(t):
    return importlib.import_module(f"{t.__name__}.nn.utils.prune")


def test_pruning_again_and_again():
    def program(t):
        prune, seen = pruning(t), []
        conv, head = model = filled(t, t.nn.Sequential(t.nn.Conv2d(3, 6, 2), t.nn.Linear(3, 5)))
        x, weight = noise(t, 2, 3, 4, 4), conv.weight
        both = [(conv, "weight"), (head, "weight")]
        for change in (
            lambda: prune.identity(head, "bias"),
            lambda: prune.l1_unstructured(conv, "weight", 0.2),
            lambda: prune.ln_structured(conv, "weight", 2, 1, 0),
            lambda: prune.ln_structured(conv, "weight", 0.5, 2, dim=0),
            lambda: prune.ln_structured(conv, "weight", 1, 2, -3, noise(t, 6, 3, 2, 2)),
            lambda: prune.global_unstructured(both, prune.L1Unstructured, amount=0.3),
            lambda: prune.custom_from_mask(head, "bias", t.arange(5) > 1),
            lambda: prune.remove(conv, "weight"),
        ):
            change()
            model.zero_grad()
            model(x).square().sum().backward()
            state = {name: value.clone() for name, value in model.state_dict().items()}
            seen.append([list(state), state, weight.grad, prune.is_pruned(conv)])
        return seen, conv.weight is weight

    in_both(program)


def test_random_pruning_takes_its_amount_of_what_is_left():
    prune, layer = pruning(lucid.torch), lucid.torch.nn.Linear(10, 8)
    prune.random_structured(layer, "weight", 0.25, 0)
    prune.random_unstructured(layer, "weight", 0.1)
    assert (layer.weight_mask.sum().item(), layer.weight_mask.any(1).sum().item()) == (54, 6)
    with pytest.raises(ValueError, match="amount"):
        prune.l1_unstructured(layer, "bias", 9)
    assert list(layer.state_dict()) == ["bias", "weight_orig", "weight_mask"]


def test_gradients_of_a_convolution():
    def program(t):
        x, w, grad = noise(t, 2, 4, 7, 6), noise(t, 6, 2, 3, 3), noise(t, 2, 6, 4, 3)
        of_input = t.nn.grad.conv2d_input(x.shape, w.requires_grad_(), grad, 2, 1, groups=2)
        of_weight = t.nn.grad.conv2d_weight(x, w.shape, grad, 2, 1, groups=2)
        return of_input, of_weight, t.autograd.grad(of_input.square().sum(), w)

    in_both(program)


@pytest.mark.parametrize("options", [{}, {"lr": 0.9, "weight_decay": 0.1, "maximize": True}])
def test_adafactor(options):
    def program(t):
        parameters = [t.nn.Parameter(noise(t, *shape)) for shape in ((3,), (2, 3, 4))]
        optimizer = t.optim.Adafactor(parameters, **options)
        return train(optimizer, parameters, 4), parameters, optimizer.state_dict()

    in_both(program)


def test_a_schedule_that_passes_zero():
    def program(t):
        parameters = [t.nn.Parameter(noise(t, 3))]
        optimizer = t.optim.AdamW(parameters, 0.1)
        t.optim.lr_scheduler.LambdaLR(optimizer, lambda step: -0.5)
        return train(optimizer, parameters, 2), parameters

    in_both(program)


def test_a_parameter_that_is_listed_twice_steps_twice():
    def program(t):
        first, second = (t.nn.Parameter(noise(t, 3, seed=seed)) for seed in (1, 2))
        optimizer = t.optim.Adam([first, second, first, first], 0.1)
        return train(optimizer, [first, second], 2), first, optimizer.state[first]

    in_both(program)


def test_running_statistics_under_a_checkpoint():
    def program(t):
        checkpoint = importlib.import_module(f"{t.__name__}.utils.checkpoint").checkpoint
        norm, x = t.nn.BatchNorm1d(2), noise(t, 4, 2).requires_grad_()
        checkpoint(norm, x, use_reentrant=False).pow(3).sum().backward()
        return norm.weight.grad, norm.state_dict()

    in_both(program)


def test_containers_of_parameters():
    def program(t):
        first = t.nn.ParameterDict({"b": t.ones(2, 3), "a": "text"})
        both = first | t.nn.ParameterDict({"c": t.ones(1)})
        shown = repr(both), repr(t.nn.ParameterList(both.values()))
        return shown, list(reversed(both)), both.popitem(), list(both.fromkeys("yx"))

    in_both(program)


def test_what_a_recurrent_subclass_calls():
    def program(t):
        layer, x = t.nn.LSTM(3, 5, 2, batch_first=True, proj_size=4), noise(t, 2, 6, 3)
        state = noise(t, 2, 2, 4), noise(t, 2, 2, 5)
        layer.check_forward_args(x, state, None)
        with pytest.raises(RuntimeError):
            layer.check_forward_args(x, state[::-1], None)
        sizes = layer.get_expected_hidden_size(x[0], t.tensor([4, 2]))
        return sizes, layer.permute_hidden(state, t.tensor([1, 0]))

    in_both(program)


@dataclasses.dataclass(frozen=True)
class Settings:
    folder: pathlib.Path


@dataclasses.dataclass
class Temporary:
    def __del__(self):
        pass


def reloaded(t, content, weights_only=False):
    t.save(content, file := io.BytesIO())
    file.seek(0)
    return t.load(file, weights_only=weights_only)


def test_whole_objects_in_a_file():
    def program(t):
        layer = pruning(t).l1_unstructured(filled(t, t.nn.Linear(3, 2)), "weight", 2)
        recent = collections.deque([noise(t, 2)], 2)
        history = collections.defaultdict(list, loss=[1.5])
        data = t.utils.data.TensorDataset(noise(t, 4, 3))
        content = layer, recent, history, data, Settings(pathlib.Path("runs"))
        layer, recent, history, data, settings = reloaded(t, content)
        recent.extend([1])
        history["new"].append(recent.maxlen)
        return layer(*data[1]), list(recent), history, settings

    in_both(program)


@pytest.mark.parametrize(("content", "weights_only"), [(Settings("."), True), (Temporary(), False)])
def test_objects_that_do_not_load(content, weights_only):
    with pytest.raises(pickle.UnpicklingError, match=type(content).__name__):
        reloaded(lucid.torch, content, weights_only)


def test_numpy_numbers_give_a_tensor_their_dtype():
    def program(t):
        data = np.float64(0.1), [np.float64(0.1), 2.0], [[np.int32(1)]], [np.float16(1), 2]
        made = [make(each) for each in data for make in (t.tensor, t.as_tensor)]
        return made, t.tensor(data=np.uint8(3)), t.FloatTensor(data[1]), t.ones(2) * data[0]

    in_both(program)


def test_norms_of_float16_with_float32_weights():
    def program(t):
        x, nn = noise(t, 2, 4, 3).half(), t.nn
        fused = nn.Sequential(nn.BatchNorm1d(4), nn.ReLU())
        return [
            str(norm(x).dtype) for norm in (fused, fused[0], nn.LayerNorm(3), nn.GroupNorm(2, 4))
        ]

    in_both(program)


MISTAKES = [
    "nn.Linear(3, 2)(x.numpy())",
    "nn.Linear(3, 2)(x.double())",
    "nn.Conv1d(2, 2, 1)(x.numpy())",
    "nn.BatchNorm1d(3)(x.double())",
    "nn.LayerNorm(3)(x.double())",
    "nn.LSTM(3, 2)(x.double())",
    "nn.Embedding(3, 2)(labels + 3)",
    "nn.CrossEntropyLoss()(x, labels.int())",
    "nn.CrossEntropyLoss()(x, labels + 3)",
    "nn.NLLLoss()(x, labels.float())",
    "nn.BCELoss()(x[:, 0], labels)",
    "nn.BCEWithLogitsLoss()(x[:, 0], labels)",
    "nn.BCEWithLogitsLoss()(x, x[:, 0])",
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_common_mistakes_raise_the_same_type(mistake):
    def program(t):
        with pytest.raises((RuntimeError, TypeError, ValueError, IndexError)) as caught:
            eval(mistake, {"nn": t.nn, "x": noise(t, 2, 3), "labels": t.tensor([0, 1])})
        return caught.type

    in_both(program)
