"""Swin and the diffusion U-Net, against twins that have the same keys."""

import math

import pytest

import lucid
from bench.library import noise

PEERS = ["torch", "torch:channels_last"]


def torch_swin(torch, state, depths=(2, 2, 6, 2), window=7):
    """The first version's inference, with fused attention."""
    F, weights = torch.nn.functional, {key: torch.tensor(value) for key, value in state.items()}

    def linear(name, x):
        return F.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    def norm(name, x):
        return F.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])

    def attention(name, x):
        (batch, side, _, width), mask = x.shape, weights.get(f"{name}.attn_mask")
        count, shift = side // window, window // 2
        table = weights[f"{name}.attn.relative_position_bias_table"]
        bias = table[weights[f"{name}.attn.relative_pos_index"]].permute(2, 0, 1)[None]
        if mask is not None:
            x, bias = (
                x.roll((-shift, -shift), (1, 2)),
                (bias + mask[:, None]).repeat(batch, 1, 1, 1),
            )
        x = x.view(batch, count, window, count, window, width).transpose(2, 3)
        qkv = linear(f"{name}.attn.qkv", x.reshape(-1, window**2, width))
        heads = qkv.view(-1, window**2, 3, table.shape[1], 32).permute(2, 0, 3, 1, 4)
        x = F.scaled_dot_product_attention(*heads, bias.contiguous()).transpose(1, 2).flatten(2)
        x = linear(f"{name}.attn.proj", x).view(batch, count, count, window, window, width)
        x = x.transpose(2, 3).reshape(batch, side, side, width)
        return x if mask is None else x.roll((shift, shift), (1, 2))

    def forward(images):
        x = F.conv2d(
            images, weights["patch_embed.proj.weight"], weights["patch_embed.proj.bias"], 4
        )
        x = norm("patch_embed.norm", x.permute(0, 2, 3, 1))
        for stage, depth in enumerate(depths):
            for name in (f"layers.{stage}.blocks.{index}" for index in range(depth)):
                x = x + attention(name, norm(f"{name}.norm1", x))
                hidden = F.gelu(linear(f"{name}.mlp.fc1", norm(f"{name}.norm2", x)))
                x = x + linear(f"{name}.mlp.fc2", hidden)
            if stage < len(depths) - 1:
                x = torch.cat([x[:, i::2, j::2] for j in (0, 1) for i in (0, 1)], -1)
                name = f"layers.{stage}.downsample"
                x = linear(f"{name}.reduction", norm(f"{name}.norm", x))
        return linear("head", norm("norm", x).mean((1, 2)))

    return forward


def torch_unet(torch, weights):
    """The U-Net that these weights describe, without dropout."""
    F = torch.nn.functional

    def pair(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def norm(name, x):
        return F.group_norm(x, math.gcd(32, x.shape[1]), *pair(name), 1e-6)

    def conv(name, x):
        return F.conv2d(x, *pair(name), padding=pair(name)[0].shape[-1] // 2)

    def block(level, index, x, time):
        name, attention = f"{level}.resnets.{index}", f"{level}.attentions.{index}"
        branch = conv(f"{name}.conv1", F.silu(norm(f"{name}.norm1", x)))
        branch = branch + F.linear(time, *pair(f"{name}.time_emb_proj"))[:, :, None, None]
        branch = conv(f"{name}.conv2", F.silu(norm(f"{name}.norm2", branch)))
        x = branch + (x if x.shape == branch.shape else conv(f"{name}.conv_shortcut", x))
        if f"{attention}.key.weight" not in weights:
            return x
        tokens = norm(f"{attention}.group_norm", x).flatten(2).mT[:, None]
        qkv = [F.linear(tokens, *pair(f"{attention}.{part}")) for part in ("query", "key", "value")]
        out = F.linear(F.scaled_dot_product_attention(*qkv), *pair(f"{attention}.proj_attn"))
        return x + out[:, 0].mT.unflatten(2, x.shape[2:])

    def forward(x, t, levels, depth):
        periods = weights["conv_in.bias"].numel() // 2
        angles = t[:, None] * torch.logspace(0, -4, periods)
        time = torch.cat([angles.sin(), angles.cos()], 1)
        for name in "linear_1", "linear_2":
            time = F.silu(F.linear(time, *pair(f"time_embedding.{name}")))
        skips = [conv("conv_in", x)]
        for at in range(levels):
            for index in range(depth):
                skips.append(block(f"down_blocks.{at}", index, skips[-1], time))
            if at < levels - 1:
                halving = pair(f"down_blocks.{at}.downsamplers.0.conv")
                skips.append(F.conv2d(F.pad(skips[-1], (0, 1, 0, 1)), *halving, 2))
        x = block("mid_block", 1, block("mid_block", 0, skips[-1], time), time)
        for at in range(levels):
            for index in range(depth + 1):
                x = block(f"up_blocks.{at}", index, torch.cat([x, skips.pop()], 1), time)
            if at < levels - 1:
                x = conv(f"up_blocks.{at}.upsamplers.0.conv", F.interpolate(x, scale_factor=2))
        return conv("conv_out", F.silu(norm("conv_norm_out", x)))

    return forward


def in_peers_layout(lib, tensor):
    if not lib.variant or tensor.ndim != 4:
        return tensor
    return tensor.contiguous(memory_format=lib.module.channels_last)


@pytest.mark.row("Swin-T inference, images", target=1.2, peers=PEERS)
@pytest.mark.parametrize("batch", [1, 4])
def test_swin_tiny(lib, measure, batch):
    lucid.random.seed(0)
    model = lucid.models.swin_tiny().eval()
    if not lib.is_lucid:
        model = torch_swin(lib.module, model.state_dict())
    images = in_peers_layout(lib, lib.tensor(noise(1, batch, 3, 224, 224)))
    with lib.module.no_grad() if lib.is_lucid else lib.module.inference_mode():
        measure(lambda: model(images), flops=9e9 * batch)


@pytest.mark.row("DDPM training step, 16 images of 32 × 32", target=1.2, peers=PEERS)
def test_ddpm_step(lib, measure):
    lucid.random.seed(0)
    unet = lucid.models.DiffusionUNet(3, 32, (32, 64, 64), 1, dropout=0.0)
    diffuser = lucid.models.GaussianDiffuser()
    images, target = (in_peers_layout(lib, lib.tensor(noise(i, 16, 3, 32, 32))) for i in (1, 2))
    t = lib.tensor(diffuser.sample_timesteps(16).data)
    if lib.is_lucid:
        optimizer = lucid.optim.Adam(unet.parameters(), 2e-4)

        def predict():
            return unet(diffuser.add_noise(images, t, target), t)
    else:
        torch = lib.module
        weights = {
            key: in_peers_layout(lib, torch.tensor(value)).requires_grad_()
            for key, value in unet.state_dict().items()
        }
        twin = torch_unet(torch, weights)
        optimizer = torch.optim.Adam(weights.values(), 2e-4, fused=True)
        shares = (1 - torch.tensor(diffuser.betas.data)).cumprod(0)

        def predict():
            share = shares[t].view(-1, 1, 1, 1)
            return twin(share.sqrt() * images + (1 - share).sqrt() * target, t, 3, 1)

    def step():
        optimizer.zero_grad()
        loss = lib.functional.mse_loss(predict(), target)
        loss.backward()
        optimizer.step()
        return loss

    measure(step)
