"""The part of torchvision, against Pillow, NumPy and lucid's own models."""

import numpy as np
import pytest

import lucid
import lucid.torch as torch
from lucid.torch.utils.data import DataLoader
from lucid.torch.vision import datasets, io, models, utils
from lucid.torch.vision import transforms as T
from tests.datasets import files

Image = pytest.importorskip("PIL.Image")
ROWS, COLUMNS = np.mgrid[:12, :18]
PIXELS = np.dstack([ROWS * 20, COLUMNS * 14, ROWS * 9 + COLUMNS * 8]).astype(np.uint8)


def test_conversions():
    picture = Image.fromarray(PIXELS)
    expected = (PIXELS.transpose(2, 0, 1) / 255 - 0.5) / np.reshape([1, 2, 4], (3, 1, 1))
    newer = [T.v2.ToImage(), T.v2.ToDtype(torch.float32, scale=True)]
    for steps in ([T.ToTensor()], newer):
        result = T.Compose([*steps, T.Normalize(0.5, [1, 2, 4])])(picture)
        np.testing.assert_allclose(result.numpy(), expected, atol=1e-6)
    np.testing.assert_array_equal(T.ToPILImage()(T.PILToTensor()(picture)), PIXELS)


@pytest.mark.parametrize(
    ("transform", "size"),
    [
        (T.Resize(8), (8, 12)),
        (T.Resize(8, max_size=9), (6, 9)),
        (T.Resize((5, 20), T.InterpolationMode.BICUBIC), (5, 20)),
        (T.CenterCrop((7, 21)), (7, 21)),
        (T.Pad((1, 2), 7), (16, 20)),
        (T.Pad((1, 2, 3, 0), padding_mode="reflect"), (14, 22)),
        (T.RandomCrop(14, 1), (14, 14)),
        (T.RandomCrop(13, pad_if_needed=True), (13, 13)),
        (T.RandomResizedCrop(6), (6, 6)),
        (T.RandomApply([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)], 1), (12, 18)),
        (T.RandomRotation((90, 90)), (12, 18)),
        (T.RandomAffine((90, 90), (0.2, 0.2), fill=9), (12, 18)),
        (
            T.RandomOrder([T.RandomInvert(1), T.RandomSolarize(99, 1), T.RandomPosterize(3, 1)]),
            (12, 18),
        ),
        (T.Compose([T.RandomAutocontrast(1), T.RandomAdjustSharpness(2, 1)]), (12, 18)),
        (T.GaussianBlur((3, 5)), (12, 18)),
        (T.Grayscale(3), (12, 18)),
        (T.ColorJitter(0.4, 0.4, 0.4), (12, 18)),
    ],
)
def test_pictures_and_tensors_are_transformed_alike(transform, size):
    picture, results = Image.fromarray(PIXELS), []
    for steps in ([transform, T.PILToTensor()], [T.PILToTensor(), transform]):
        torch.manual_seed(0)
        results.append(T.Compose(steps)(picture).numpy().astype(int))
    assert results[0].shape == (3, *size)
    np.testing.assert_allclose(*results, atol=3)


def test_sizes_of_models():
    small, transformer = models.mobilenet_v3_small(), models.VisionTransformer(32, 8, 2, 2, 8, 12)
    assert sum(x.numel() for x in small.parameters()) == 2_542_856
    assert small(x := torch.randn(2, 3, 32, 32)).shape == transformer(x).shape == (2, 1000)


def test_equalizing_is_pillows():
    from PIL import ImageOps

    picture = Image.fromarray(np.tile(PIXELS // 2, (4, 4, 1)))
    np.testing.assert_array_equal(T.RandomEqualize(1)(picture), ImageOps.equalize(picture))


def test_a_third_of_the_hues_moves_each_channel_to_the_next():
    x = T.ToTensor()(PIXELS)
    np.testing.assert_allclose(T.functional.adjust_hue(x, 1 / 3), x.roll(1, 0), atol=1e-6)


def test_a_perspective_of_moved_corners_is_a_move():
    x, corners = T.ToTensor()(PIXELS), np.array([[0, 0], [9, 0], [9, 9], [0, 9]])
    moved = T.functional.perspective(x, corners.tolist(), (corners + np.array([2, 1])).tolist())
    np.testing.assert_allclose(moved, T.functional.crop(x, -1, -2, 12, 18), atol=1e-5)


def test_erasing_covers_one_rectangle_of_a_copy():
    x = torch.zeros(3, 20, 20)
    cover = T.RandomErasing(1, (0.25, 0.25), (1, 1), 1)(x)
    assert (cover.sum(), cover[0].any(0).sum(), cover[0].any(1).sum(), x.sum()) == (300, 10, 10, 0)


@pytest.mark.parametrize("name", ["MNIST", "CIFAR10"])
def test_whole_batches_equal_single_pictures(tmp_path, name):
    images, labels = files.contents(kind := getattr(lucid.datasets, name))
    if name == "MNIST":
        files.write_idx(tmp_path, images, labels)
    else:
        files.write_cifar(tmp_path, kind, "python")
    steps = [T.RandomHorizontalFlip(1), T.ToTensor(), T.Normalize((0.5,), (0.25,))]
    at_once, singly = (
        getattr(datasets, name)(tmp_path, transform=T.Compose(each))
        for each in (steps, [lambda picture: picture.copy(), *steps])
    )
    expected = (images[:4, ..., ::-1] / 255 - 0.5) / 0.25
    for dataset in (at_once, singly):
        x, y = next(iter(DataLoader(dataset, 4)))
        np.testing.assert_allclose(x.numpy(), expected, atol=1e-6)
        assert y.tolist() == labels[:4].ravel().tolist()
        assert dataset[1][0].shape == images.shape[1:] and type(dataset[1][1]) is int


def test_grids_and_folders(tmp_path):
    images = torch.arange(3.0).view(3, 1, 1, 1).expand(3, 1, 2, 2)
    for name in ("dog", "cat"):
        (tmp_path / name).mkdir()
        utils.save_image(images, tmp_path / name / "a.png", nrow=2, padding=1, normalize=True)
    expected = np.zeros((7, 7))
    expected[1:3, 4:6], expected[4:6, 1:3] = 128, 255
    folder = datasets.ImageFolder(tmp_path, T.PILToTensor())
    assert (folder.classes, folder.targets) == (["cat", "dog"], [0, 1])
    for read in (folder[1][0], io.read_image(tmp_path / "cat" / "a.png")):
        np.testing.assert_array_equal(read.numpy(), [expected] * 3)


@pytest.mark.parametrize(
    ("name", "own_name"),
    [
        ("resnet18", "resnet_18"),
        ("mobilenet_v2", "mobilenet_v2"),
        ("efficientnet_b0", "efficientnet_b0"),
        pytest.param("resnext50_32x4d", "resnext_50_32x4d", marks=pytest.mark.slow),
        pytest.param("densenet121", "densenet_121", marks=pytest.mark.slow),
        pytest.param("convnext_tiny", "convnext_tiny", marks=pytest.mark.slow),
        pytest.param("alexnet", "alexnet", marks=pytest.mark.slow),
        pytest.param("vgg11", "vggnet_11", marks=pytest.mark.slow),
    ],
)
def test_models_have_the_keys_and_logits_of_lucids(name, own_name):
    model, own = models.get_model(name, num_classes=3), getattr(lucid.models, own_name)(3)
    x = torch.randn(2, 3, 64, 64)
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        model(x)
        lucid.interop.load_torch_state(own, {k: v.numpy() for k, v in model.state_dict().items()})
        expected = own.eval()(torch.to_lucid(x)).data
        np.testing.assert_allclose(model.eval()(x).numpy(), expected, rtol=1e-3, atol=1e-4)


def test_families_have_modules_and_refuse_other_layouts():
    assert models.densenet.densenet121 is models.densenet121
    assert models.mobilenetv2.MobileNet_V2_Weights is models.MobileNet_V2_Weights
    layers = models.vgg.make_layers([4, "M", 6], batch_norm=True)
    assert len(layers) == 7 and layers(torch.ones(2, 3, 8, 8)).shape == (2, 6, 4, 4)
    with pytest.raises(NotImplementedError, match="DenseNet"):
        models.DenseNet(growth_rate=12)
