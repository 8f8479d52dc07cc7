import re

import numpy as np
import pytest

import lucid
from lucid import models, nn
from lucid.models.utils import summarize


@pytest.fixture
def rows(capsys):
    def printed(*args, **kwargs):
        summarize(*args, **kwargs)
        lines = capsys.readouterr().out.splitlines()
        return [re.split(r"(?<=\S)  +", line) for line in lines if not line.startswith("---")]

    return printed


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared, self.unused = nn.Linear(3, 3), nn.Linear(1, 1)

    def forward(self, a, b):
        return self.shared(a) + self.shared(b), a


def test_layers_shapes_parameters_and_flops(rows):
    model = nn.Sequential(nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU()), nn.Linear(8, 100))
    model[0].requires_grad_(False)
    table = rows(model, (1, 1, 10, 10))
    assert table == [
        ["Layer", "Type", "Output shape", "Parameters", "FLOPs"],
        ["Input", "(1, 1, 10, 10)"],
        ["0", "Sequential", "(1, 2, 8, 8)", "20", "2,432"],
        ["  0", "Conv2d", "(1, 2, 8, 8)", "20", "2,304"],
        ["  1", "ReLU", "(1, 2, 8, 8)", "0", "128"],
        ["1", "Linear", "(1, 2, 8, 100)", "900", "25,600"],
        ["Total", "Sequential", "(1, 2, 8, 100)", "920", "28,032"],
        ["Trainable", "900"],
    ]
    assert rows(model, (1, 1, 10, 10), recurse=False) == table[:3] + table[5:]


def test_a_shared_layer_has_a_row_per_call_and_counts_once(rows):
    assert rows(Twice(), [(2, 3), (1, 3)])[2:5] == [
        ["shared", "Linear", "(2, 3)", "12", "36"],
        ["shared", "Linear", "(1, 3)", "12", "18"],
        ["Total", "Twice", "(2, 3), (2, 3)", "14", "60"],
    ]


def test_zeros_serve_as_tokens(rows):
    model = nn.Sequential(nn.Embedding(7, 3), nn.GRU(3, 4)).to(lucid.Float64)
    assert rows(model, (5, 2))[3][:4] == ["1", "GRU", "(5, 2, 4), (1, 2, 4)", "108"]


def test_total_is_the_count_of_a_plain_call_and_the_papers(rows):
    model = models.resnet_18().eval()
    with lucid.count_flops() as counter:
        model(lucid.zeros((1, 3, 224, 224)))
    assert rows(model, (1, 3, 224, 224))[-2][-1] == f"{counter.total:,}"
    assert counter.total / 2 == pytest.approx(1.8e9, rel=0.02)


def test_model_is_left_as_it_was_also_after_an_error(rows):
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout().eval())
    rows(model, (1, 2))
    with pytest.raises(ValueError, match="linear"):
        rows(model, (1, 5))
    assert [module.training for module in model.modules()] == [True, True, True, False]
    assert not any(module._call_hooks for module in model.modules())
    assert not np.any(model[1].running_mean.data)
    assert lucid.grad_enabled() and not lucid.flops_enabled()


@pytest.mark.parametrize("shape", [3, (), (1, None), (1, -2), "12", [(1, 2), 3]])
def test_bad_shape_is_named(shape):
    with pytest.raises((TypeError, ValueError), match="input_shape"):
        summarize(nn.ReLU(), shape)


def test_what_a_subclass_does_in_eval_mode_is_undone():
    class Freezing(nn.Sequential):
        def train(self, mode=True):
            self.requires_grad_(mode)
            return super().train(mode)

    shared = nn.Dropout()
    model = Freezing(nn.Linear(2, 2), nn.Sequential(shared), nn.Sequential(shared))
    model[1].eval()
    model[2].training = True
    summarize(model, (1, 2))
    assert model[0].weight.requires_grad
    assert [each.training for each in (model, *model, shared)] == [True, True, False, True, False]


def test_truncation_keywords_and_a_trial_of_backward(capsys):
    class Scaled(nn.Sequential):
        def forward(self, x, *, times):
            return super().forward(x).tile((1, times))

    model = Scaled(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 4))
    summarize(model, (1, 2), truncate_from=1, test_backward=True, times=5)
    text = capsys.readouterr().out
    assert "2 more" in text and "ReLU" not in text and "(1, 20)" in text
    assert all(each.grad is None for each in model.parameters())
    with pytest.raises(ValueError, match="test_backward needs"):
        summarize(nn.ReLU(), (1,), test_backward=True)
