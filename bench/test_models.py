import numpy as np
import pytest

import lucid
from bench.library import noise

PEERS = ["torch", "torch:channels_last"]


def torch_resnet_50(nn):
    def conv_norm(inputs, outputs, kernel=1, stride=1):
        conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        return conv, nn.BatchNorm2d(outputs)

    class Bottleneck(nn.Module):
        def __init__(self, inputs, inner, stride):
            super().__init__()
            self.branch = nn.Sequential(
                *(*conv_norm(inputs, inner), nn.ReLU(inplace=True)),
                *(*conv_norm(inner, inner, 3, stride), nn.ReLU(inplace=True)),
                *conv_norm(inner, 4 * inner),
            )
            projection = conv_norm(inputs, 4 * inner, 1, stride) if inputs != 4 * inner else ()
            self.shortcut = nn.Sequential(*projection)

        def forward(self, x):
            return self.branch(x).add_(self.shortcut(x)).relu_()

    layers, channels = [*conv_norm(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for inner, blocks, first_stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for stride in [first_stride] + [1] * (blocks - 1):
            layers.append(Bottleneck(channels, inner, stride))
            channels = 4 * inner
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


def torch_vit_base(torch):
    nn = torch.nn

    class ViT(nn.Module):
        def __init__(self):
            super().__init__()
            self.patch_emb = nn.Conv2d(3, 768, 16, 16)
            self.cls_token = nn.Parameter(torch.empty(1, 1, 768))
            self.pos_emb = nn.Parameter(torch.empty(1, 197, 768))
            settings = {"layer_norm_eps": 1e-12, "batch_first": True, "norm_first": True}
            layers = [
                nn.TransformerEncoderLayer(768, 12, 3072, 0.1, "gelu", **settings)
                for _ in range(12)
            ]
            self.layers = nn.Sequential(*layers)
            self.norm, self.head = nn.LayerNorm(768, 1e-12), nn.Linear(768, 1000)

        def forward(self, images):
            patches = self.patch_emb(images).flatten(2).transpose(1, 2)
            tokens = torch.cat([self.cls_token.expand(len(images), -1, -1), patches], 1)
            return self.head(self.norm(self.layers(tokens + self.pos_emb)[:, 0]))

    return ViT()


def measure_inference(lib, measure, model, flops):
    image = lib.tensor(noise(1, 1, 3, 224, 224))
    model.eval()
    if lib.variant:
        model = model.to(memory_format=lib.module.channels_last)
        image = image.contiguous(memory_format=lib.module.channels_last)
    if lib.variant == "frozen":
        model = lib.module.jit.optimize_for_inference(lib.module.jit.trace(model, image))
    with lib.module.no_grad() if lib.is_lucid else lib.module.inference_mode():
        measure(lambda: model(image), flops=flops)


@pytest.mark.row("ResNet-50, one image", target=1, peers=PEERS, also=["torch:frozen"])
def test_resnet_50(lib, measure):
    lucid.random.seed(0)
    model = lucid.models.resnet_50()
    if not lib.is_lucid:
        source, model = model, torch_resnet_50(lib.nn)
        for theirs, ours in zip(model.parameters(), source.parameters(), strict=True):
            np.copyto(theirs.detach().numpy(), ours.data)
    measure_inference(lib, measure, model, flops=8.2e9)


@pytest.mark.row("ViT-Base, one image", target=1)
def test_vit_base(lib, measure):
    lucid.random.seed(0)
    model = lucid.models.vit_base()
    if not lib.is_lucid:
        source, model = model, torch_vit_base(lib.module)
        model.load_state_dict(lucid.interop.torch_state(source))
    measure_inference(lib, measure, model, flops=35.2e9)
