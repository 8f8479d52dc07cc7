import numpy as np
import pytest

import lucid
from lucid import transforms as T
from lucid.nn import functional as F
from lucid.transforms._compose import transform_batch
from tests.support import assert_close, check_gradients, leaf, noise

TRANSFORMS = [
    T.Normalize((0.1, 0.2, 0.3), (1, 2, 4)),
    T.Resize((3, 7)),
    T.Resize(3, "bicubic", antialias=True),
    T.CenterCrop((3, 6)),
    T.RandomCrop((5, 3), padding=2),
    T.RandomCrop(4, padding=(1, 2), padding_mode="reflect"),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomRotation(40, "bilinear"),
    T.RandomGrayscale(0.5),
]


def seeded(transform, x):
    lucid.random.seed(2)
    return transform(x)


def copies(image, count=200):
    return np.repeat(np.float32(image)[None], count, 0)


@pytest.mark.parametrize("transform", TRANSFORMS, ids=repr)
class TestEveryTransform:
    def test_one_image_is_a_batch_of_one(self, transform):
        x = noise(0, 1, 3, 4, 5)
        assert_close(seeded(transform, x[0]), seeded(transform, x)[0])

    @pytest.mark.parametrize("kind", ["float16", "float32", "float64"])
    def test_keeps_the_dtype_and_leaves_its_input_alone(self, transform, kind):
        x = noise(0, 4, 3, 4, 5, dtype=kind)
        x.flags.writeable = False
        assert transform(x).data.dtype == kind
        assert transform(x[:0]).shape[:2] == (0, 3)

    def test_bytes_give_what_floats_give(self, transform):
        x = np.random.default_rng(0).integers(0, 256, (4, 3, 4, 5), np.uint8)
        expected = seeded(transform, x.astype(np.float32)).data
        np.testing.assert_allclose(seeded(transform, x).data, expected, atol=0.5)

    def test_gradient(self, transform):
        x = leaf(noise(0, 3, 3, 3, 3))
        check_gradients(lambda: seeded(transform, x), x)


def test_normalize_is_per_channel():
    x = np.float32([1, 2, 3]).reshape(3, 1, 1).repeat(3, 2)
    assert T.Normalize((1, 0, 1), (1, 4, -2))(x)[:, 0].tolist() == [[0] * 3, [0.5] * 3, [-1] * 3]
    assert T.Normalize(1, 2)(x)[:, 0, 0].tolist() == [0, 0.5, 1]


def test_resize():
    assert T.Resize((1, 4))(np.float32([[0, 4]])).tolist() == [[0, 1, 3, 4]]
    x = noise(0, 1, 2, 9, 14)
    assert_close(T.Resize(2, "bicubic", True)(x), F.interpolate(x, 2, "bicubic", antialias=True))


def test_center_crop():
    row = np.float32([[1, 2, 3, 4, 5]])
    assert T.CenterCrop((1, 2))(row).tolist() == [[2, 3]]
    assert T.CenterCrop((1, 8))(row).tolist() == [[0, 1, 2, 3, 4, 5, 0, 0]]


@pytest.mark.parametrize(
    ("options", "padded"),
    [
        ({}, [1, 2, 3]),
        ({"padding": (2, 0), "fill": 9}, [9, 9, 1, 2, 3, 9, 9]),
        ({"padding": (0, 0, 1, 0)}, [1, 2, 3, 0]),
        ({"padding": (1, 0), "padding_mode": "reflect"}, [2, 1, 2, 3, 2]),
    ],
)
def test_random_crop_reaches_every_window(options, padded):
    out = T.RandomCrop((1, 2), **options)(copies([[[1, 2, 3]]]))
    windows = {tuple(padded[i : i + 2]) for i in range(len(padded) - 1)}
    assert set(map(tuple, out.data[:, 0, 0].tolist())) == windows


def test_random_crop_moves_along_both_axes_independently():
    out = T.RandomCrop(1, padding=(0, 1, 0, 0))(copies([[[1, 2], [3, 4]]]))
    assert set(out.data.ravel()) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (T.RandomHorizontalFlip, lambda x: x[:, :, ::-1]),
        (T.RandomVerticalFlip, lambda x: x[:, ::-1]),
        (T.RandomGrayscale, lambda x: 0 * x + 0.299 * x[0] + 0.587 * x[1] + 0.114 * x[2]),
    ],
)
@pytest.mark.parametrize("p", [0, 0.25, 1])
def test_each_image_is_changed_with_probability_p(kind, change, p):
    image = noise(0, 3, 2, 3, dtype="float32")
    out = kind(p)(copies(image, 2000)).data
    changed, kept = (np.isclose(out, x, atol=1e-6).all((1, 2, 3)) for x in (change(image), image))
    assert (changed != kept).all()
    assert changed.mean() == pytest.approx(p, abs=0.04 if 0 < p < 1 else 0)


def test_random_rotation():
    image = noise(0, 2, 5, 5, dtype="float32")
    assert_close(T.RandomRotation(0)(image), image)
    assert_close(T.RandomRotation((90, 90))(image), np.rot90(image, 1, (1, 2)))
    assert len(np.unique(T.RandomRotation(30, "bilinear")(copies(image, 8)).data, axis=0)) == 8


def test_to_tensor_neither_scales_nor_moves_axes():
    x, to_tensor = np.full((4, 5, 3), 200, np.uint8), T.ToTensor()
    np.testing.assert_array_equal(to_tensor(x).data, x, strict=True)
    assert to_tensor(np.float32([0.5])).tolist() == [0.5]
    out = T.ToTensor(requires_grad=True, dtype=lucid.Float32)(x)
    assert out.requires_grad
    assert out.dtype == lucid.Float32


def test_compose_takes_plain_functions():
    chain = T.Compose([np.array, T.ToTensor(), lambda x: x / 2, T.Normalize(1, 1)])
    assert chain([[2.0, 6.0]]).tolist() == [[0, 2]]


def test_only_steps_that_say_so_get_whole_batches():
    seen = []

    def spy(x):
        seen.append(x.shape)
        return x

    def batch_spy(x):
        return spy(x)

    class Derived(T.CenterCrop):
        def forward(self, img):
            return super().forward(spy(img))

    batch_spy.batched = True
    chain = T.Compose([batch_spy, spy, T.Compose([Derived(2), batch_spy])])
    x = lucid.Tensor(noise(0, 2, 1, 4, 4))
    assert_close(transform_batch(chain, x), x[..., 1:3, 1:3])
    assert seen == [(2, 1, 4, 4), *[(1, 4, 4)] * 4, (2, 1, 2, 2)]


@pytest.mark.parametrize(
    "step", [lambda x: x[0], lambda x: x[:, : int(x[0, 0, 0] > 0) + 2], lambda x: x.data * 2]
)
def test_a_batch_is_transformed_as_its_samples_would_be(step):
    chain, x = T.Compose([step, T.Resize(3)]), lucid.Tensor(noise(0, 6, 2, 4, 4))
    assert_close(transform_batch(chain, x), lucid.stack([chain(image) for image in x]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.Normalize((0, 0), (1, 1, 1)), "equally long"),
        (lambda: T.Normalize(0, (1, 0)), "std must not be zero"),
        (lambda: T.Normalize(np.nan, 1), "mean must be in"),
        (lambda: T.Normalize((0, 0, 0), 1)(np.zeros((1, 2, 2))), r"3 channels.*\(1, 2, 2\)"),
        (lambda: T.Resize(0), "size must be at least 1"),
        (lambda: T.Resize(2, "nearest", True), "antialias needs"),
        (lambda: T.Resize(2)(np.zeros(5)), r"Resize: img must have shape .* got \(5,\)"),
        (lambda: T.RandomCrop(5, 1)(np.zeros((2, 2))), r"size \(5, 5\) is larger"),
        (lambda: T.RandomCrop(2, (1, 2, 3)), "padding must be 1, 2 or 4"),
        (
            lambda: T.RandomCrop(2, 1, -1)(np.zeros((2, 2), np.uint8)),
            "fill must be a number that uint8",
        ),
        (lambda: T.RandomHorizontalFlip(1.5), r"p must be in \[0, 1\]"),
        (lambda: T.RandomRotation(-5), "degrees must be at least 0"),
        (lambda: T.RandomGrayscale()(np.zeros((2, 2, 2))), "1 or 3 channels"),
        (lambda: T.Compose([T.ToTensor]), "must be an instance such as ToTensor"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_compose_needs_a_list():
    with pytest.raises(TypeError, match="transforms must be a list"):
        T.Compose(T.ToTensor())
