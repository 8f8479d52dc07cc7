"""What the graphs of image and sequence layers hold on to, and what they leave free."""

import weakref

import numpy as np
import pytest

import lucid
from lucid import nn, transforms
from lucid._capture.running import capture, replay
from lucid._engine import watching
from lucid.autograd import checkpoint, grad
from lucid.nn import functional as F
from lucid.nn._fusion import conv_norm
from lucid.nn.utils import rnn
from tests.composed.calls import Collector
from tests.support import assert_close, noise


def values(*shape, **options):
    return lucid.tensor(noise(1, *shape, dtype="float32"), **options)


def assert_holds(function, example, other):
    """Return the names of the steps of a graph that is right for other sizes."""
    graph = capture(function, example)
    lucid.random.seed(3)
    expected = function(*other)
    lucid.random.seed(3)
    for actual, wanted in zip(replay(graph, other), expected, strict=True):
        np.testing.assert_array_equal(actual.data, wanted.data, strict=True)
    return [step.name for step in graph.root.steps()]


def cnn(momentum=0.1):
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, 2, "same"),
        nn.BatchNorm2d(4, momentum=momentum),
        nn.ReLU(),
        nn.MaxPool2d(2, ceil_mode=True),
        nn.Upsample(scale_factor=1.5),
        nn.Conv2d(4, 4, 2, padding="same", padding_mode="reflect"),
        nn.GroupNorm(2, 4),
        nn.ConvTranspose2d(4, 2, 3, 2),
        nn.AvgPool2d(2),
        nn.AdaptiveMaxPool2d((None, 2)),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
    )


@pytest.mark.parametrize("training", [False, True])
def test_a_cnn_holds_for_other_batches_and_images(training):
    model = cnn().train(training)
    assert_holds(lambda x: [model(x)], [values(2, 3, 8, 8)], [values(3, 3, 13, 10)])


@pytest.mark.parametrize("momentum", [0.1, None])
def test_running_again_tracks_the_statistics(momentum):
    model, twin = cnn(momentum), cnn(momentum)
    twin.load_state_dict(model.state_dict())
    first, second = values(2, 3, 8, 8), values(3, 3, 13, 10) + 1
    replay(capture(lambda x: [model(x)], [first]), [second])
    twin(first), twin(second)
    assert model[1].num_batches_tracked == 2
    for key, expected in twin.state_dict().items():
        np.testing.assert_array_equal(model.state_dict()[key], expected)


def test_random_transforms_draw_again():
    crop, flip = transforms.RandomCrop(5, 2), transforms.RandomHorizontalFlip()
    grey, middle = transforms.RandomGrayscale(0.5), transforms.CenterCrop(4)
    example, other = values(2, 3, 6, 6), values(9, 3, 7, 8)
    assert_holds(lambda x: [middle(grey(flip(crop(x))))], [example], [other])


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_dense_lstm_holds_for_other_batches_and_lengths(batch_first):
    lstm = nn.LSTM(3, 4, 2, batch_first=batch_first, dropout=0.5, bidirectional=True)

    def function(x):
        out, state = lstm(x)
        return [out, *state]

    assert_holds(function, [values(4, 2, 3)], [values(3, 5, 3)])


def packed_lstm(enforce_sorted):
    lstm = nn.LSTM(3, 4, bidirectional=True)

    def function(x, lengths):
        out, state = lstm(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted))
        return [*rnn.pad_packed_sequence(out, True), *state]

    return function


@pytest.mark.parametrize("dtype", ["int64", "int32"])
@pytest.mark.parametrize(("is_sorted", "lengths"), [(True, [6, 4, 4, 1]), (False, [2, 6, 0, 5])])
def test_a_packed_lstm_holds_for_other_lengths(is_sorted, lengths, dtype):
    example = values(2, 3, 3), lucid.tensor([3, 2], dtype=dtype)
    other = values(4, 7, 3), lucid.tensor(lengths, dtype=dtype)
    names = assert_holds(packed_lstm(is_sorted), example, other)
    assert names[-3:] == ["pack_padded", "recurrent_stack", "pad_packed"]


def test_a_graph_for_sorted_packs_refuses_to_lose_an_empty_sequence():
    graph = capture(packed_lstm(True), [values(2, 3, 3), lucid.tensor([3, 2])])
    with pytest.raises(ValueError, match="no empty sequence"):
        replay(graph, [values(2, 3, 3), lucid.tensor([3, 0])])


def test_a_long_checkpointed_stack_keeps_its_dropout_mask():
    gru, x = nn.GRU(2, 3, 2, dropout=0.5), values(50, 100, 2, requires_grad=True)
    slopes = []
    for function in gru, lambda x: checkpoint(gru, x):
        lucid.random.seed(0)
        slopes.append(grad(function(x)[0].square().sum(), x))
    assert_close(*slopes)


def test_second_derivatives_take_ops_in_proportion_to_the_length():
    def elements(steps):
        x = values(steps, 2, 3, requires_grad=True)
        with watching(seen := Collector()):
            slope = grad(nn.LSTM(3, 2)(x)[0].sum(), x, create_graph=True)
            grad(slope.square().sum(), x, create_graph=True)
        return sum(np.size(operand) for call in seen.calls for operand in call.operands)

    assert elements(24) < 2.2 * elements(12)


def block_end(training):
    conv, norm = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2).train(training)
    return lambda x: conv_norm(conv, norm, values(2, 2, 4, 4), x, relu=not training)


@pytest.mark.parametrize(
    "function",
    [
        block_end(training=True),
        block_end(training=False),
        lambda x: F.conv2d(x, values(2, 2, 1, 1)),
        lambda x: F.avg_pool2d(x, 2),
        lambda x: F.max_pool2d(x, 2),
        lambda x: F.adaptive_avg_pool2d(x, 1),
        lambda x: F.interpolate(x, 3),
        lambda x: F.pad(x, (1, 1), "reflect"),
        lambda x: rnn.pack_padded_sequence(x, [2, 1]).data,
    ],
)
def test_an_operand_that_no_derivative_reads_is_freed(function):
    x = values(2, 2, 4, 4, requires_grad=True) * 2
    array, out = weakref.ref(x.data), function(x)
    del x
    assert out.requires_grad
    assert array() is None
