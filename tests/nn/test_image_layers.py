"""Convolution, pooling and batch, instance and group norm, as users call them."""

import copy
import pickle

import numpy as np
import pytest

import lucid
from lucid import Tensor, nn
from lucid.nn import functional as F
from tests.support import assert_close, check_gradients, leaf, noise

# Each layer's name and arguments, and the shape of an input.
LAYERS = [
    ("Conv1d", (2, 3, 3, 2, 1), (2, 2, 6)),
    ("Conv1d", (2, 3, 4, 2, "same"), (2, 2, 5)),
    ("Conv2d", (4, 2, (2, 3), 1, (1, 0), (2, 1), 2), (2, 4, 3, 4)),
    ("Conv2d", (3, 3, 3, 2, 1, 1, 3), (2, 3, 4, 3)),
    ("Conv3d", (1, 2, 2), (1, 1, 3, 2, 3)),
    ("ConvTranspose1d", (2, 3, 3, 2, 1, 1), (2, 2, 3)),
    ("ConvTranspose2d", (2, 4, 2, 3, 0, 0, 1, 2), (1, 2, 2, 3)),
    ("ConvTranspose3d", (2, 2, 2, 1, 0, 0, 1, 2), (1, 2, 2, 1, 2)),
    ("MaxPool1d", (3, 2, 1), (2, 2, 6)),
    ("MaxPool3d", (2,), (1, 2, 2, 4, 3)),
    ("AvgPool2d", (3, 1, 1), (2, 2, 3, 3)),
    ("AdaptiveAvgPool2d", ((2, None),), (2, 2, 3, 3)),
    ("AdaptiveMaxPool1d", (3,), (2, 2, 5)),
    ("BatchNorm1d", (3,), (4, 3)),
    ("BatchNorm2d", (2,), (2, 2, 2, 3)),
    ("InstanceNorm1d", (2,), (2, 2, 5)),
    ("GroupNorm", (2, 4), (2, 4, 3)),
    ("DepthSeparableConv1d", (2, 3, 3), (2, 2, 5)),
    ("ConvBNReLU1d", (2, 3, 3), (2, 2, 5)),
    ("SEModule", (4, 2), (2, 4, 2, 2)),
    ("SelectiveKernel", (1, 4, [1, 3], 1, None, 1, 2), (3, 1, 2, 2)),
]
each_layer = pytest.mark.parametrize(("name", "arguments", "shape"), LAYERS, ids=str)


def row(*values):
    return Tensor(np.float32([[values]]))


@each_layer
@pytest.mark.parametrize("training", [True, False])
def test_gradients(name, arguments, shape, training):
    layer = getattr(nn, name)(*arguments).to(np.float64).train(training)
    for seed, parameter in enumerate(layer.parameters()):
        parameter.data[...] = noise(seed, *parameter.shape)
    x = leaf(noise(20, *shape))
    check_gradients(lambda: layer(x), x, *layer.parameters(), tolerance=1e-5)


@each_layer
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_result_has_the_dtype_of_the_weights_or_else_the_input(name, arguments, shape, dtype):
    layer = getattr(nn, name)(*arguments).to(np.dtype(dtype)).eval()
    casts = layer.count_parameters() > 0 and name != "SEModule"
    x = leaf(noise(1, *shape, dtype="float64" if casts else dtype))
    out = layer(x)
    out.backward()
    assert out.data.dtype == dtype and x.grad.dtype == x.data.dtype
    assert_close(out, layer.to(np.float64)(Tensor(np.float64(x.data))))


@each_layer
def test_empty_batch(name, arguments, shape):
    layer = getattr(nn, name)(*arguments)
    state = layer.state_dict()
    out = layer(leaf(np.zeros((0, *shape[1:]), np.float32)))
    out.backward()
    np.testing.assert_equal(layer.state_dict(), state)
    assert not any(parameter.grad.any() for parameter in layer.parameters())
    assert out.shape == (0, *layer(Tensor(noise(1, *shape))).shape[1:])


@each_layer
def test_bad_input_names_its_shape(name, arguments, shape):
    layer = getattr(nn, name)(*arguments)
    wrong = (shape[0], shape[1] + 1, *shape[2:]) if layer.count_parameters() else (5,)
    with pytest.raises(ValueError) as error:
        layer(lucid.zeros(wrong))
    assert str(wrong) in str(error.value)
    with pytest.raises(TypeError, match="input_ must be a Tensor"):
        layer([1.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Conv1d(1, 1, 5)(row(1, 2, 3)), r"conv1d: the kernel of size \(5,\).*\(3,\)"),
        (lambda: F.max_pool1d(row(1, 2), 3), r"max_pool1d: the kernel of size \(3,\).*\(2,\)"),
        (lambda: nn.Conv2d(4, 6, 3, groups=4), "groups must divide"),
        (lambda: nn.Conv2d(1, 1, (3, 3, 3)), "kernel_size must be one number or 2"),
        (lambda: nn.Conv2d(1, 1, 3, stride=(1, 0)), "stride must be at least 1"),
        (lambda: nn.Conv2d(1, 1, 3, padding=-1), "padding must be at least 0"),
        (lambda: nn.Conv2d(1, 1, 3, padding="full"), "padding must be one of"),
        (lambda: nn.Conv2d(1, 1, 3, padding_mode="wrap"), "padding_mode must be one of"),
        (lambda: F.conv1d(row(1, 2), row(1), lucid.zeros(2)), r"bias must have shape \(1,\)"),
        (lambda: F.conv1d(row(1, 2), lucid.zeros(1, 1)), "weight must have 3 non-empty axes"),
        (lambda: F.conv_transpose1d(row(1), row(1), output_padding=1), "output_padding must be"),
        (lambda: F.conv_transpose1d(row(1), row(1), padding=1), "leaves no output"),
        (lambda: nn.MaxPool2d(3, padding=2), "at most half the kernel_size"),
        (lambda: nn.AdaptiveAvgPool2d(0), "output_size must be at least 1"),
        (lambda: nn.AdaptiveAvgPool2d((1, 2, 3)), "output_size must be one number or 2"),
        (lambda: nn.BatchNorm1d(3)(lucid.zeros(1, 3)), "more than one value per channel"),
        (lambda: nn.BatchNorm2d(3)(lucid.zeros(2, 3, 4)), "must have 4 axes"),
        (lambda: nn.BatchNorm2d(3, momentum=2), "momentum must be in"),
        (lambda: F.batch_norm(row(1, 2), lucid.zeros(1)), "must be given together"),
        (lambda: nn.GroupNorm(2, 3), "num_groups must divide"),
        (lambda: nn.SelectiveKernel(1, 1, []), "kernel_sizes must be a non-empty"),
        (lambda: nn.SelectiveKernel(1, 1, [2, 3])(lucid.ones(2, 1, 4, 4)), "must give one shape"),
    ],
)
def test_bad_settings(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_bias_gradients_sum_over_batch_and_positions():
    weights = Tensor(np.arange(12, dtype=np.float32).reshape(2, 3, 2))
    for layer in (nn.Conv1d(3, 3, 1), nn.ConvTranspose1d(3, 3, 1), nn.InstanceNorm1d(3)):
        (layer(Tensor(noise(1, 2, 3, 2))) * weights).backward()
        assert_close(layer.bias.grad, [14, 22, 30])


def test_same_padding():
    assert_close(F.conv1d(row(1, 2, 3, 4), row(1, 10), padding="same"), [[[21, 32, 43, 4]]])
    strided = F.conv1d(row(*range(8)), row(1, 1, 1), stride=2, padding="same")
    assert_close(strided, [[[1, 6, 12, 18]]])


def test_pooling_values():
    assert_close(F.max_pool1d(row(-1, -2, -3), 3, 1, 1), [[[-1, -1, -2]]])
    assert_close(F.adaptive_avg_pool1d(row(1, 2, 3, 4, 5), 3), [[[1.5, 3, 4.5]]])
    assert_close(F.avg_pool1d(row(1, 3, 5, 7), 2), [[[2, 6]]])
    assert_close(F.adaptive_max_pool1d(row(1, 3, 2), 2), [[[3, 3]]])
    integers = F.max_pool1d(Tensor(np.int32([[[2**30 + 1, 5]]])), 2)
    np.testing.assert_array_equal(integers.data, np.int32([[[2**30 + 1]]]), strict=True)


@pytest.mark.parametrize("kind", [nn.BatchNorm1d, nn.InstanceNorm1d])
def test_running_statistics(kind):
    layer = kind(1)
    layer(row(1, 3))
    state = layer.state_dict()
    assert list(state) == ["weight", "bias", "running_mean", "running_var"]
    assert_close(state["running_mean"], [0.2])
    assert_close(state["running_var"], [1.1])
    assert_close(layer.eval()(row(0.2, 1.2)), [[[0, 1.1**-0.5]]])
    np.testing.assert_equal(layer.state_dict(), state)


def test_no_momentum_averages_all_batches():
    layer = nn.BatchNorm1d(1, momentum=None)
    for values, mean in [((1, 3), 2), ((4, 8), 4), ((0, 2), 3)]:
        layer(row(*values))
        assert_close(layer.running_mean, [mean])
    layer.reset_running_stats()
    layer(row(5, 7))
    assert_close(layer.running_mean, [6])


def test_float64_statistics_leave_float32_data_alone():
    mean, variance = Tensor(np.array([1.0])), Tensor(np.array([4.0]))
    out = F.batch_norm(row(3, 5), mean, variance, training=False, eps=0)
    np.testing.assert_array_equal(out.data, np.float32([[[1, 2]]]), strict=True)


def test_a_refused_call_leaves_the_statistics_alone():
    mean, variance = np.zeros(1), np.broadcast_to(1.0, 1)
    with pytest.raises(ValueError, match="must be writable"):
        F.batch_norm(row(1, 3), mean, variance)
    assert mean[0] == 0


def test_two_training_calls_before_one_backward():
    layer, x = nn.BatchNorm1d(2).to(np.float64), leaf(noise(1, 4, 2))
    check_gradients(lambda: layer(x) * layer(x * x), x, layer.weight)


def test_backward_refuses_changed_weights():
    layer = nn.Conv1d(1, 1, 1)
    out = layer(leaf(np.ones((1, 1, 2), np.float32)))
    nn.init.constant(layer.weight, 2)
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        out.backward()


def test_a_residual_block_stays_channels_last_in_both_directions():
    layouts = []

    def watched(tensor):
        layouts.append(tensor.data)
        tensor.register_hook(lambda _, grad: layouts.append(grad))
        return tensor

    stem = watched(nn.Conv2d(3, 8, 3)(lucid.ones(2, 3, 8, 8)))
    branch = watched(nn.BatchNorm2d(8)(watched(nn.Conv2d(8, 8, 3, padding=1)(stem))))
    F.max_pool2d(watched(F.relu(branch + stem)), 2).backward()
    assert len(layouts) == 8
    assert all(array.transpose(0, 2, 3, 1).flags.c_contiguous for array in layouts)


def test_initial_weights_fill_their_range():
    for layer, fan_in in [(nn.Conv2d(8, 64, 3, groups=2), 36), (nn.ConvTranspose1d(64, 5, 5), 25)]:
        assert 0.98 < np.abs(layer.weight.data).max() * fan_in**0.5 <= 1


def test_repr_shows_what_differs_from_the_defaults():
    text = "Conv1d(2, 4, kernel_size=(3,), padding='same', groups=2, bias=False)"
    assert repr(nn.Conv1d(2, 4, 3, padding="same", groups=2, bias=False)) == text


@pytest.mark.parametrize("kind", [nn.BatchNorm1d, nn.InstanceNorm1d])
def test_a_plain_average_resumes_exactly(kind, tmp_path):
    first, resumed = (nn.Sequential(kind(2, momentum=None)) for _ in range(2))
    batches = [Tensor(noise(seed, 3, 2, 4)) for seed in range(3)]
    first(batches[0]), first(batches[1])
    resumed = pickle.loads(pickle.dumps(copy.deepcopy(resumed)))
    resumed.load_state_dict(lucid.load(lucid.save(first, tmp_path / "norm.safetensors")))
    first(batches[2]), resumed(batches[2])
    assert resumed[0].num_batches_tracked == 3
    np.testing.assert_equal(dict(resumed.state_dict()), dict(first.state_dict()))


def test_the_batch_count_is_saved_only_where_it_matters_and_is_never_required():
    averaging, moving = nn.BatchNorm1d(2, momentum=None), nn.BatchNorm1d(2)
    averaging.num_batches_tracked = 5
    assert averaging.state_dict().keys() - moving.state_dict().keys() == {"num_batches_tracked"}
    averaging.load_state_dict(moving.state_dict())
    moving.load_state_dict(averaging.state_dict())
    assert (averaging.num_batches_tracked, moving.num_batches_tracked) == (5, 0)

    averaging.momentum, moving.momentum = 0.1, None
    assert moving.state_dict().keys() - averaging.state_dict().keys() == {"num_batches_tracked"}
    assert not list(nn.BatchNorm1d(2, momentum=None, track_running_stats=False).buffers())


def test_a_failed_load_keeps_the_batch_count():
    norm = nn.BatchNorm1d(2, momentum=None)
    with pytest.raises(KeyError, match="'weight' must have shape"):
        norm.load_state_dict({**norm.state_dict(), "num_batches_tracked": 9, "weight": np.ones(3)})
    assert norm.num_batches_tracked == 0


@pytest.mark.parametrize("sizes", [np.array([2, 3]), lucid.tensor([2, 3]), range(2, 4)])
def test_sizes_may_be_any_sequence(sizes):
    x = Tensor(noise(0, 1, 1, 6, 6))
    assert nn.Conv2d(1, 1, sizes, stride=sizes)(x).shape == (1, 1, 3, 2)
    assert F.max_pool2d(x, sizes).shape == (1, 1, 3, 2)
    assert nn.AdaptiveAvgPool2d(sizes)(x).shape == (1, 1, 2, 3)
