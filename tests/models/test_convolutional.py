"""The convolutional classifiers against lucid-dl and timm, and their classes' arguments."""

import numpy as np
import pytest

import lucid
from lucid import models, nn
from tests.models.legacy import filled, legacy_shapes
from tests.models.zoo import DEPTHS, NARROW, TINY_CONVNETS, mobilenet_v4_cfg
from tests.support import assert_close, leaf, noise

# The image's side, and the first four logits of each head, with `filled` weights under lucid-dl's
# keys. lucid-dl 2.12 computed these in float64, with its pooling layers and GELU corrected.
LUCID_DL = {
    "lenet_1": (28, [0.0658787, -0.0660062, -0.0661836, -0.100647]),
    "lenet_4": (28, [0.119546, 0.244535, -0.018349, -0.189863]),
    "lenet_5": (32, [-0.13821, 0.0798203, -0.243504, 0.223026]),
    "alexnet": (70, [-0.0910705, 0.038749, -0.208462, -0.0633003]),
    "zfnet": (70, [-0.0971232, -0.00741171, -0.103837, 0.0935171]),
    "vggnet_11": (40, [0.100937, -0.168948, 0.00894206, -0.0916435]),
    "resnet_18": (40, [1.98189, -0.227553, 0.586921, -1.31283]),
    "resnet_50": (40, [1.00498, -5.23071, -0.164843, 0.40542]),
    "resnet_200": (40, [487.295, -150.884, 1369.07, -65.553]),
    "wide_resnet_50": (40, [3.26222, -6.45861, -0.282111, -1.11028]),
    "resnext_50_32x4d": (40, [1.87689, -4.63295, 0.456931, -0.619406]),
    "se_resnet_50": (40, [0.438447, -1.16677, 0.190533, -0.407233]),
    "se_resnext_50_32x4d": (40, [0.256511, -1.13712, 0.245696, -0.267445]),
    "sk_resnet_18": (40, [0.908492, 1.22249, 0.118435, -0.599855]),
    "sk_resnext_50_32x4d": (40, [0.256394, -1.68607, -0.00321169, -0.905288]),
    "resnest_14": (40, [0.222413, -0.477098, -0.0206655, 0.128404]),
    "resnest_50_4s2x40d": (40, [0.42365, -0.45182, -0.245436, -0.706913]),
    "resnest_50_1s4x24d": (40, [0.169902, -0.668911, -0.198408, -0.120311]),
    "densenet_121": (40, [0.0533692, 0.0341371, -0.0196719, 0.0144798]),
    "xception": (45, [2.25591, -8.99677, -0.340907, -2.52134]),
    "mobilenet": (70, [0.16981, 0.000598405, -0.0269751, -0.190747]),
    "mobilenet_v2": (40, [0.102547, -0.0550019, -0.100582, -0.0424446]),
    "mobilenet_v3_small": (40, [0.00818054, 0.0615145, 0.025956, -0.0218447]),
    "mobilenet_v3_large": (40, [-0.0669145, -0.00627928, 0.0369736, -0.0252928]),
    "csp_resnet_50": (24, [0.920411, -0.198289, 0.417649, -0.573045]),
    "csp_resnext_50_32x4d": (24, [0.706215, -0.0317125, 0.491495, -0.0313407]),
    "csp_darknet_53": (70, [4.30636, 4.26498, -2.05002, 1.59664]),
    "inception_v1": (
        70,
        [
            0.108744,
            -0.117647,
            -0.233482,
            -0.217199,
            0.106222,
            0.135449,
            0.292111,
            -0.245619,
            -0.0109931,
            0.173505,
            0.136457,
            0.736922,
        ],
    ),
    "inception_v3": (
        99,
        [0.153683, -0.179694, 0.0452617, -0.0310927, 0.0414855, 0.0273734, 0.0712001, -0.0314413],
    ),
    "inception_resnet_v1": (107, [-0.830564, -10.2698, -8.3656, -0.387232]),
    "inception_next_atto": (64, [1.70895, 0.124732, -0.531243, 0.847846]),
    "inception_next_tiny": (64, [-1.15866, -1.46102, -0.282355, 1.711]),
}
# The same from timm 1.0.32, for the networks that lucid-dl gets wrong. The keys are lucid's, but
# for ConvNeXt, whose files load.
TIMM = {
    "inception_v4": (107, [0.131983, -0.0898142, -0.0168027, -0.108087]),
    "inception_resnet_v2": (107, [0.833085, -1.04905, 0.092411, -0.647827]),
    "se_resnet_18": (40, [0.880798, 0.218069, 0.718239, -0.895858]),
    "efficientnet_v2_s": (70, [0.0137568, -0.172384, -0.157244, 0.0495874]),
    "mobilenet_v4_conv_small": (70, [0.238454, -0.155559, -0.312136, -0.819914]),
    "mobilenet_v4_conv_medium": (70, [-3.12935, -2.41715, -1.53415, -5.29937]),
    "mobilenet_v4_conv_large": (70, [2.31457, 3.02143, 3.69489, -16.0]),
    "mobilenet_v4_hybrid_medium": (70, [-0.00180332, -0.0303311, -0.0297313, -0.266806]),
    "mobilenet_v4_hybrid_large": (70, [0.0641231, -0.0246214, 0.0635197, -0.096223]),
    "convnext_tiny": (32, [-0.669061, 0.744061, -0.287637, 1.67509]),
    "convnext_v2_atto": (32, [0.842268, -0.926685, -0.364657, -0.403424]),
}
LARGE = ("alexnet", "vggnet", "wide_", "resnet_200", "se_resnext", "_large", "_tiny", "v4_conv_m")


def cases(table):
    return [
        pytest.param(name, marks=[pytest.mark.slow] * any(part in name for part in LARGE))
        for name in table
    ]


def first_logits(model, side):
    model.eval().training = True  # Only for the auxiliary heads.
    with lucid.no_grad():
        heads = model(noise(0, 1, model.in_channels, side, side, dtype="float32"))
    return np.concatenate([x.data[0, :4] for x in (heads if isinstance(heads, tuple) else [heads])])


@pytest.mark.parametrize("name", cases(LUCID_DL))
def test_lucid_dls_state_gives_its_logits(undrawn, name):
    side, expected = LUCID_DL[name]
    model = getattr(models, name)()
    model.load_state_dict(filled(legacy_shapes()[name]))
    logits = first_logits(model, side)
    assert_close(np.tanh(logits) if name.startswith("lenet") else logits, np.array(expected), 3e-5)


@pytest.mark.parametrize("name", cases(TIMM))
def test_computes_the_published_network(undrawn, name):
    side, expected = TIMM[name]
    model = getattr(models, name)()
    own = [(key, value.shape) for key, value in model.state_dict(keep_vars=True).items()]
    model.load_state_dict(filled(legacy_shapes()[name] if "convnext" in name else own))
    assert_close(first_logits(model, side), np.array(expected), 3e-5)


@pytest.mark.parametrize("name", TINY_CONVNETS)
def test_gradient_along_a_random_direction(name):
    model = TINY_CONVNETS[name]().to(lucid.Float64).eval()
    own = [(key, value.shape) for key, value in model.state_dict().items()]
    model.load_state_dict(filled(own))
    images = leaf(noise(1, 2, 3, 20, 20))
    leaves, step = [images, *model.parameters()], 1e-8
    directions = [noise(seed, *each.shape) for seed, each in enumerate(leaves)]

    def loss_after(distance):
        for each, direction in zip(leaves, directions, strict=True):
            each.data += distance * direction
        return (model(images) * noise(2, 2, 5)).sum()

    loss_after(0).backward()
    slope = sum((each.grad * way).sum() for each, way in zip(leaves, directions, strict=True))
    above, below = loss_after(step).item(), loss_after(-2 * step).item()
    assert slope == pytest.approx((above - below) / (2 * step), rel=1e-5)


@pytest.mark.parametrize("name", TINY_CONVNETS)
def test_an_empty_batch_gives_no_logits(name):
    assert TINY_CONVNETS[name]().eval()(lucid.zeros(0, 3, 20, 20)).shape == (0, 5)


def test_inceptions_auxiliary_outputs(weightless):
    images = lucid.zeros(1, 3, 67, 67)
    assert models.inception_v1(3).eval()(images)[1:] == (None, None)
    assert models.inception_v1(3, use_aux=False)(images)[1:] == (None, None)
    assert models.inception_v3(3).eval()(images)[1] is None
    logits, aux = models.inception_v3(3, use_aux=False).eval()(images)
    assert aux is logits
    with pytest.raises(NotImplementedError, match="Inception has no layers"):
        models.Inception(3)(images)


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("zfnet", 57),
        ("inception_v3", 67),
        ("inception_v4", 75),
        ("inception_resnet_v1", 75),
        ("inception_resnet_v2", 75),
        ("xception", 7),
        ("inception_next_atto", 32),
    ],
)
def test_images_are_refused_just_where_the_layers_cannot_take_them(weightless, name, side):
    model = getattr(models, name)().eval()
    with pytest.raises(ValueError, match=f"at least {side} × {side} pixels"):
        model(lucid.zeros(0, 3, side - 1, side))
    model(lucid.zeros(0, 3, side, side))
    model._smallest_side = 1
    with pytest.raises(ValueError, match="kernel"):
        model(lucid.zeros(0, 3, side - 1, side))


def test_a_users_block_gets_its_arguments_and_keeps_its_keys():
    class Block(nn.Module):
        expansion = 2

        def __init__(self, inputs, channels, stride, downsample, kernel):
            super().__init__()
            self.conv1 = nn.ConvBNReLU2d(inputs, 2 * channels, kernel, stride, kernel // 2)
            self.downsample = downsample or nn.Identity()

        def forward(self, x):
            return self.conv1(x) + self.downsample(x)

    first, second = (
        models.ResNet(Block, DEPTHS, 5, block_args={"kernel": 3}, **NARROW).eval() for _ in "12"
    )
    stem = {"conv1": "stem.0", "bn1": "stem.1"}
    parts = ((key.partition("."), value) for key, value in first.state_dict().items())
    second.load_state_dict({f"{stem.get(a, a)}.{b}": value for (a, _, b), value in parts})
    images = noise(0, 1, 3, 20, 20, dtype="float32")
    assert_close(second(images), first(images), 0)


def test_the_last_layer_can_be_replaced():
    model = models.mobilenet(0.1).eval()
    model.fc = nn.Linear(model.fc.in_features, 2)
    assert model(lucid.zeros(1, 3, 8, 8)).shape == (1, 2)


def test_a_users_layer_with_one_of_lucid_dls_names_keeps_its_keys():
    model = models.DenseNet((1,), 2, 2, 3)
    model.fc = nn.Linear(2, 2)
    model.load_state_dict({**model.state_dict(), "fc.bias": np.array([1, 2])})
    assert model.fc.bias.tolist() == [1, 2]


def test_lenet_takes_maps_that_are_not_square():
    model = models.LeNet([{"out_channels": 2}], [6, 3], 2 * 2 * 3, nn.ReLU)
    assert model(lucid.zeros(4, 1, 8, 10)).shape == (4, 3)


def test_cspnet_gives_its_stages_maps_and_takes_a_builder():
    rows = [
        (8, 2, lambda channels, blocks: nn.BatchNorm2d(channels), True),
        (6, 1, "darknet", True),
    ]
    model, images = models.CSPNet(3, 4, rows, split_ratio=0.25).eval(), noise(0, 1, 3, 16, 16)
    maps = model.forward_features(images, return_stage_out=True)
    assert [each.shape for each in maps] == [(1, 8, 4, 4), (1, 6, 2, 2)]
    assert_close(model.forward_features(images), maps[-1], 0)
    assert model.stages[0].block_stack.num_features == 6


def test_both_spellings_of_the_rates(weightless):
    def last_rate(model, kind=nn.DropPath):
        return [each for each in model.modules() if isinstance(each, kind)][-1].extra_repr()

    assert "0.3" in last_rate(models.convnext_tiny(drop_path=0.3))
    assert "0.3" in last_rate(models.convnext_tiny(drop_path_rate=0.3))
    assert "0.4" in last_rate(models.efficientnet_b0(dropout=0.4), nn.Dropout)
    assert last_rate(models.efficientnet_b0(stochastic_depth=True, p=0.75)) == last_rate(
        models.efficientnet_b0(drop_path_rate=0.25)
    )


def test_a_narrower_first_gate_loads_into_mobilenet_v3_small():
    rows = [(3, 16, 16, True, False, 2, 4)]
    narrow = models.MobileNet_V3(rows, 8, 3).eval()
    wide = models.MobileNet_V3([(*rows[0][:-1], 2)], 8, 3).eval()
    wide.load_state_dict(narrow.state_dict())
    images = noise(0, 2, 3, 8, 8, dtype="float32")
    assert_close(wide(images), narrow(images))


def test_lucid_dls_convnext_small_fits_a_model_of_its_widths(weightless):
    model = models.convnext_small(dims=[96, 192, 364, 768])
    state = {key: np.broadcast_to(0.0, shape) for key, shape in legacy_shapes()["convnext_small"]}
    assert model._translate_state(state).keys() == model.state_dict(keep_vars=True).keys()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.LeNet([6, 16], [10], 400), "conv_layers"),
        (lambda: models.lenet_1(num_classes=0), "num_classes"),
        (lambda: models.VGGNet([8, "m"]), r"conv_config\[1\]"),
        (lambda: models.ResNet("wide", DEPTHS), "block must be one of 'basic'"),
        (lambda: models.ResNet(nn.Linear, DEPTHS), "block must be a name or a class"),
        (lambda: models.ResNet("basic", (1, 1, 1)), "layers must be a list of 4"),
        (lambda: models.resnet_18(stem_type="shallow"), "stem_type"),
        (lambda: models.ResNeXt("bottleneck", DEPTHS, 0, 4), "cardinality"),
        (lambda: models.se_resnet_18(reduction=0), "reduction"),
        (lambda: models.resnest_14(radix=0), "radix"),
        (lambda: models.DenseNet(6), "block_config"),
        (lambda: models.mobilenet(0), "width_multiplier"),
        (lambda: models.MobileNet_V3([(3, 16, 16)], 8), r"bottleneck_cfg\[0\] must be a list of 7"),
        (lambda: models.MobileNet_V4({}), "cfg must be a dict with the keys conv0"),
        (
            lambda: models.MobileNet_V4(mobilenet_v4_cfg(9, 8, 3, 3, 1, 1, 2)),
            "must take 8 channels",
        ),
        (lambda: models.MobileNet_V4(mobilenet_v4_cfg(8, 8, 0, 0, 1, 2, 2)), "needs a first or"),
        (lambda: models.EfficientNet(p=2), "p must be"),
        (lambda: models.EfficientNet_V2([(True, 8, 3, 0, 1, 1, 0)]), r"block_cfg\[0\]: stride"),
        (lambda: models.csp_resnet_50(split_ratio=0.999), "split_ratio"),
        (lambda: models.CSPNet(global_pool="sum"), "global_pool"),
        (lambda: models.ConvNeXt(depths=[1, 1]), "dims must be a list of 2"),
        (lambda: models.InceptionNeXt(mlp_ratios=[4, 4]), "mlp_ratios"),
        (lambda: models.inception_v3(dropout_prob=2), "dropout_prob"),
    ],
)
def test_a_bad_argument_is_named(weightless, build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_inception_next_builds_with_its_default_mixer():
    model = lucid.models.InceptionNeXt(3, depths=[1], dims=[8], mlp_ratios=2)
    assert model(lucid.ones(2, 3, 8, 8)).shape == (2, 3)
