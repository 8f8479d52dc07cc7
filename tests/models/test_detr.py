import itertools

import numpy as np
import pytest

import lucid
from lucid import models, nn
from lucid.models._detr.transformer import sine_positions
from lucid.weights import DETR_R50_Weights
from tests.models import detectors
from tests.support import assert_close, check_gradients, leaf, noise

IMAGES = lucid.tensor(noise(0, 2, 3, 16, 24, dtype="float32"))
BOXES = np.array([[0.3, 0.4, 0.2, 0.5], [0.7, 0.6, 0.4, 0.3]])
TARGETS = [{"box": BOXES, "class_id": [1, 0]}, {"box": [], "class_id": []}]


def giou(first, second):
    low = np.array([box[:2] - box[2:] / 2 for box in (first, second)])
    high = low + [first[2:], second[2:]]
    shared = (high.min(0) - low.max(0)).clip(0).prod()
    union, around = (high - low).prod(1).sum() - shared, (high.max(0) - low.min(0)).prod()
    return shared / union - 1 + union / around


def answering(*outputs, **options):
    model = detectors.detr(**options)
    model.forward = lambda x, mask: list(outputs)
    return model


def test_loss_follows_the_paper():
    logits, boxes = leaf(noise(1, 2, 6, 3) * 3), leaf(noise(2, 2, 6, 4) * 0.3 + 0.45)
    chances = np.exp(logits.data) / np.exp(logits.data).sum(2, keepdims=True)

    def box_loss(queries):
        pairs = zip(boxes.data[0, list(queries)], BOXES, strict=True)
        return sum(5 * abs(a - b).sum() + 2 * (1 - giou(a, b)) for a, b in pairs)

    orders = itertools.permutations(range(6), 2)
    best = min(orders, key=lambda queries: box_loss(queries) - chances[0, queries, [1, 0]].sum())
    errors = -0.1 * np.log(chances[..., 2])
    errors[0, best] = -np.log(chances[0, best, [1, 0]])
    expected = errors.sum() / (2 + 0.1 * 10) + box_loss(best) / 2
    model = answering((logits, boxes), (logits, boxes))
    assert model.get_loss(IMAGES, TARGETS).item() == pytest.approx(2 * expected)
    check_gradients(lambda: model.get_loss(IMAGES, TARGETS), logits, boxes)
    for queries in best, best[::-1]:
        model = answering((logits, boxes), matcher=lambda *_, q=queries: [(q, [0, 1]), ([], [])])
        assert (model.get_loss(IMAGES, TARGETS).item() == pytest.approx(expected)) == (
            queries == best
        )


def test_more_objects_than_queries_and_none():
    crowd = {"box": np.tile(BOXES, (4, 1)), "class_id": [0] * 8}
    for target in crowd, TARGETS[1]:
        assert np.isfinite(detectors.detr().get_loss(IMAGES, [target] * 2).item())


def test_positions_code_the_row_and_then_the_column():
    codes = sine_positions(lucid.tensor(np.ones((1, 2, 4))), 8).data.reshape(2, 4, 8)
    angles = 2 * np.pi * np.array([1 / 2, 1 / 200, 3 / 4, 3 / 400])
    assert_close(codes[0, 2], np.stack([np.sin(angles), np.cos(angles)], 1).ravel(), 1e-5)


def test_padding_changes_nothing():
    backbone = nn.Conv2d(3, 4, 8, 8)
    backbone.num_channels = 4
    model = models.DETR(backbone, nn.Transformer(8, 2, 1, 1, 8), 2, 3, aux_loss=False).eval()
    mask = np.zeros((2, 16, 24), bool)
    mask[1, 8:], mask[1, :, 16:] = True, True
    alone = IMAGES[1:, :, :8, :16]
    for form in mask, mask[:, ::8, ::8].astype("float32"):
        for padded, plain in zip(model(IMAGES, form), model(alone), strict=True):
            assert_close(padded[1:], plain, 1e-5)
        found = model.predict(IMAGES, 1, form)[1][0]
        assert found["box"] == pytest.approx(model.predict(alone, 1)[0][0]["box"], abs=1e-3)


def test_prediction_ranks_queries_by_their_best_real_class():
    logits = lucid.tensor(np.log([[[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]]]))
    model = answering((logits, lucid.tensor(BOXES[None])))
    first, second = model.predict(IMAGES[:1])[0]
    assert (first["class_id"], second["class_id"], second["score"]) == (0, 1, pytest.approx(0.2))
    assert first["box"] == pytest.approx([12, 7.2, 21.6, 12])
    assert model.predict(IMAGES[:1], k=1) == [[first]]


def test_frozen_norms_stay_frozen(weightless):
    model = models.detr_r50(frozen_norms=True).train()
    assert sum(each.size for each in model.parameters() if each.requires_grad) == 41_524_768
    assert model.backbone.conv1.training and not model.backbone.layer4[0].bn1.training


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda m: m.get_loss(IMAGES, [{"boxes": [], "labels": []}] * 2),
            "the keys 'class_id' and 'box'",
        ),
        (
            lambda m: m.get_loss(IMAGES, [{"box": BOXES * 16, "class_id": [0, 0]}] * 2),
            "as fractions",
        ),
        (
            lambda m: m.get_loss(IMAGES, [{"box": BOXES, "class_id": [0, 2]}] * 2),
            "from 0 to 1, got 2",
        ),
        (lambda m: m(IMAGES, np.zeros((2, 3))), r"mask must have shape \(2, H, W\)"),
        (lambda m: m(IMAGES, np.zeros((2, 5, 5))), r"or of the backbone's map, \(2, 3\)"),
        (lambda m: models.DETR(nn.ReLU(), m.transformer, 2), "backbone.num_channels must be"),
        (lambda m: models.DETR(m.backbone, nn.ReLU(), 2), "transformer must be an nn.Transformer"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(detectors.detr())


@pytest.mark.parametrize(("size", "resized"), [((30, 45), (800, 1200)), ((100, 10), (1333, 133))])
def test_preprocessing_keeps_the_whole_picture(size, resized):
    preprocess = DETR_R50_Weights.DEFAULT.preprocess
    image = preprocess(np.full(size, 255, "uint8"))
    assert image.shape == (3, *resized)
    assert_close(image[:, -1, -1], (1 - np.array(preprocess.mean)) / preprocess.std)
    with pytest.raises(ValueError, match="resize to one shape"):
        preprocess._replace(short_side=8)([np.zeros(size), np.zeros((5, 5))])


@pytest.mark.download
def test_published_weights_find_the_cat():
    import skimage.data

    entry, picture = DETR_R50_Weights.DEFAULT, skimage.data.chelsea()
    image = entry.preprocess(picture)
    best = models.detr_r50(weights=entry).predict(image[None], k=1)[0][0]
    assert entry.class_names[best["class_id"]] == "cat" and best["score"] > 0.95
    assert models.box_iou([best["box"]], [[0, 0, *image.shape[:0:-1]]]).item() > 0.7


def detr_of_transformers(torch, transformers, entry):
    """Its default backbone needs timm, so its own ResNet gets the published one's weights."""
    resnet = transformers.ResNetConfig(out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=resnet, num_labels=91)
    oracle = transformers.DetrForObjectDetection.from_pretrained(entry.repo_id, config=config)
    published = lucid.load(entry.download())
    for key, value in oracle.model.backbone.model.state_dict().items():
        *place, kind, name = key.split(".")
        number, layer = "1", "conv" if kind == "convolution" else "bn"
        if place[0] == "encoder":
            block = f"layer{int(place[2]) + 1}.{place[4]}."
            if place[5] == "shortcut":
                layer, number = f"{block}downsample.", int(layer == "bn")
            else:
                layer, number = block + layer, int(place[6]) + 1
        source = published[f"model.backbone.conv_encoder.model.{layer}{number}.{name}"]
        value.copy_(torch.tensor(np.asarray(source)))
    return oracle


@pytest.mark.download
def test_published_weights_agree_with_transformers():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    import skimage.data

    entry = DETR_R50_Weights.DEFAULT
    oracle = detr_of_transformers(torch, transformers, entry)
    image = entry.preprocess._replace(short_side=200)(skimage.data.chelsea())
    images, mask = lucid.stack([image, image.flip(2)]), np.zeros((2, *image.shape[1:]), bool)
    mask[1, 150:], mask[1, :, 210:] = True, True
    with torch.no_grad(), lucid.no_grad():
        expected = oracle.eval()(torch.tensor(images.data), torch.tensor(~mask))
        logits, boxes = models.detr_r50(weights=entry).eval()(images, mask)[-1]
    np.testing.assert_allclose(logits.data, expected.logits, rtol=0, atol=1e-3)
    np.testing.assert_allclose(boxes.data, expected.pred_boxes, rtol=0, atol=1e-4)
