import numpy as np
import pytest

import lucid
from bench.library import noise
from bench.test_models import PEERS, torch_resnet_50
from lucid.models._detr.transformer import sine_positions

WIDTH = 256


def torch_detr(torch, source, positions):
    """The source's twin. It is handed the position codes, which lucid computes in every call."""
    nn = torch.nn

    def attend(attention, norm, x, query, key, value):
        return norm(x + attention(query, key, value, need_weights=False)[0])

    def feed_forward(layer, norm, x):
        return norm(x + layer.linear2(layer.linear1(x).relu_()))

    class DETR(nn.Module):
        def __init__(self):
            super().__init__()
            self.backbone = torch_resnet_50(nn)[:-3]
            self.transformer = nn.Transformer(WIDTH, 8, batch_first=True)
            self.transformer.encoder.norm = None
            self.query_embed, self.input_proj = nn.Embedding(100, WIDTH), nn.Conv2d(2048, WIDTH, 1)
            self.class_embed = nn.Linear(WIDTH, 92)
            hidden = [x for _ in range(2) for x in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
            self.bbox_embed = nn.Sequential(*hidden, nn.Linear(WIDTH, 4))

        def forward(self, images):
            x = self.input_proj(self.backbone(images)).flatten(2).transpose(1, 2)
            for layer in self.transformer.encoder.layers:
                placed = x + positions
                x = attend(layer.self_attn, layer.norm1, x, placed, placed, x)
                x = feed_forward(layer, layer.norm2, x)
            keys, queries = x + positions, self.query_embed.weight
            y = torch.zeros(len(x), *queries.shape)
            for layer in self.transformer.decoder.layers:
                placed = y + queries
                y = attend(layer.self_attn, layer.norm1, y, placed, placed, y)
                y = attend(layer.multihead_attn, layer.norm2, y, y + queries, keys, x)
                y = feed_forward(layer, layer.norm3, y)
            y = self.transformer.decoder.norm(y)
            return self.class_embed(y), self.bbox_embed(y).sigmoid()

    model = DETR()
    model.load_state_dict(lucid.interop.torch_state(source), strict=False)
    for theirs, ours in zip(model.backbone.parameters(), source.backbone.parameters(), strict=True):
        np.copyto(theirs.detach().numpy(), ours.data)
    return model


@pytest.mark.row("DETR-R50, one image", target=1.2, peers=PEERS)
@pytest.mark.parametrize("size", [(480, 640), (800, 1066)], ids=str)
def test_detr(lib, measure, size):
    lucid.random.seed(0)
    model, image = lucid.models.detr_r50(aux_loss=False), lib.tensor(noise(1, 1, 3, *size))
    # Untrained norms let the maps grow until rounding decides what the attention reads.
    for key, parameter in model.named_parameters():
        if key.endswith("bn3.weight"):
            parameter.data[:] = 0.2
    if not lib.is_lucid:
        inside = lucid.ones(1, *[-(-side // 32) for side in size])
        model = torch_detr(lib.module, model, lib.tensor(sine_positions(inside, WIDTH).data))
    model.eval()
    if lib.variant:
        model = model.to(memory_format=lib.module.channels_last)
        image = image.contiguous(memory_format=lib.module.channels_last)
    with lib.module.no_grad() if lib.is_lucid else lib.module.inference_mode():
        measure(lambda: model(image))
