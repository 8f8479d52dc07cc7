"""Attention and the Transformer against PyTorch, on random configurations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lucid import interop, nn
from lucid.nn import functional as F
from tests.parity.comparison import assert_same_as_torch
from tests.support import noise

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")

few, lengths, flags = st.integers(1, 3), st.integers(1, 70), st.booleans()
mask_kinds = st.sampled_from([None, bool, float])


def mask_of(kind, seed, *shape):
    """A mask of the modules' kind that leaves every query its first key."""
    if kind is None:
        return None
    values = noise(seed, *shape)
    values[..., 0] = -0.5
    return values > 0.3 if kind is bool else np.where(values > 0.3, -np.inf, -np.abs(values))


@given(few, few, few, lengths, lengths, lengths, mask_kinds, flags, st.none() | st.floats(0.1, 2))
def test_function(batch, heads, group, queries, keys, width, kind, causal, scale):
    q = noise(0, batch, heads * group, queries, width, dtype="float32")
    k, v = (noise(seed, batch, heads, keys, width + seed, dtype="float32") for seed in (0, 1))
    mask = noise(3, batch, 1, queries, keys, dtype="float32")
    masks = [] if kind is None else [mask > 0 if kind is bool else mask]
    options = {"is_causal": causal and kind is None, "scale": scale, "enable_gqa": True}
    assert_same_as_torch(
        lambda *x: F.scaled_dot_product_attention(*x, **options),
        lambda *x: torch.nn.functional.scaled_dot_product_attention(*x, **options),
        *(q, k, v, *masks),
    )


@given(few, few, lengths, lengths, st.tuples(flags, flags, flags), flags, mask_kinds, flags)
def test_multi_head_attention(batch, heads, queries, keys, switches, own_sizes, kind, by_head):
    width = 5 * heads
    kdim, vdim = (3, 4) if own_sizes else (width, width)
    arguments = width, heads, 0.0, *switches, kdim, vdim
    ours = nn.MultiHeadAttention(*arguments)
    theirs = torch.nn.MultiheadAttention(*arguments, batch_first=True)
    inputs = (
        noise(0, batch, queries, width),
        noise(1, batch, keys, kdim),
        noise(2, batch, keys, vdim),
    )
    assert_same_as_torch(
        ours,
        theirs,
        *inputs,
        key_padding_mask=mask_of(kind, 3, batch, keys),
        attn_mask=mask_of(kind, 4, *[batch * heads] * by_head, queries, keys),
    )


@settings(max_examples=15)
@given(few, few, few, lengths, lengths, st.sampled_from(["relu", "gelu"]), flags, mask_kinds)
def test_transformer(batch, heads, depth, sources, targets, activation, norm_first, kind):
    sizes = 6 * heads, heads, depth, 4 - depth, 19, 0.0, activation
    options = {"layer_norm_eps": 1e-3, "norm_first": norm_first}
    assert_same_as_torch(
        nn.Transformer(*sizes, **options),
        torch.nn.Transformer(*sizes, batch_first=True, **options),
        noise(0, batch, sources, sizes[0]),
        noise(1, batch, targets, sizes[0]),
        src_mask=mask_of(kind, 2, sources, sources),
        tgt_mask=mask_of(kind, 3, targets, targets),
        mem_mask=mask_of(kind, 4, targets, sources),
        src_key_padding_mask=mask_of(kind, 5, batch, sources),
        tgt_key_padding_mask=mask_of(kind, 6, batch, targets),
        mem_key_padding_mask=mask_of(kind, 7, batch, sources),
    )


def test_initial_weights_have_the_same_spread():
    ours = interop.torch_state(nn.Transformer(64, 2, 1, 1, 200))
    theirs = torch.nn.Transformer(64, 2, 1, 1, 200, batch_first=True).state_dict()
    for name, values in theirs.items():
        assert float(ours[name].std()) == pytest.approx(float(values.std()), rel=0.25), name
