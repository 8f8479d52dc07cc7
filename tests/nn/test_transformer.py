import copy
import pickle

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.nn import functional as F
from tests.layer_support import assert_all_close, passes, tensor
from tests.support import assert_close, check_gradients, leaf, noise, on_each_thread_count


def averaging(width, heads):
    """Attention whose scores are all equal and which passes the values on as they are."""
    layer = nn.MultiHeadAttention(width, heads, bias=False)
    layer.q_proj.weight.data[...] = 0
    layer.v_proj.weight.data[...] = layer.out_proj.weight.data[...] = np.eye(width)
    return layer


def test_heads_are_cut_across_features():
    x = tensor([[[1, 2], [3, 4]]])
    assert_close(averaging(2, 2)(x, x, x), [[[2, 3], [2, 3]]])


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ([False, True], 0),
        ([0, 1], 0),
        ([0.0, 1.0], 0),
        ([0, -np.inf], 0),
        ([0, -np.log(3)], 0.25),
        ([True, False], 1),
        ([True, True], 0),
    ],
)
def test_key_padding_mask(mask, expected):
    x = tensor([[[0], [1]]])
    assert_close(averaging(1, 1)(x, x, x, np.array([mask])), np.full((1, 2, 1), expected))


def test_true_in_attn_mask_ignores_and_combines_with_the_other_masks():
    layer, x = averaging(1, 1), tensor([[1], [2], [6]])
    assert_close(layer(x, x, x, attn_mask=np.eye(3, dtype=bool)), [[4], [3.5], [1.5]])
    padding = np.array([True, False, False])
    assert_close(layer(x, x, x, padding, np.eye(3, dtype=bool), True), [[0], [0], [2]])


def test_each_form_of_attn_mask_means_the_same():
    layer, x = nn.MultiHeadAttention(6, 3), noise(0, 2, 4, 6)
    by_sample = noise(1, 2, 4, 4)
    expected = np.stack([layer(t, t, t, None, m).data for t, m in zip(x, by_sample, strict=True)])
    for mask in by_sample, by_sample.repeat(3, 0), by_sample[:, None]:
        assert_close(layer(x, x, x, None, mask), expected)


@pytest.mark.parametrize("appended", [False, True])
def test_gradients_reach_inputs_weights_and_masks(appended):
    layer = nn.MultiHeadAttention(4, 2, 0.0, True, appended, appended, 3, 2).to(lucid.Float64)
    inputs = [leaf(noise(i, *shape)) for i, shape in enumerate([(2, 3, 4), (2, 2, 3), (2, 2, 2)])]
    masks = leaf([[-0.5, -0.2], [-0.1, 1.0]]), leaf(noise(4, 3, 2))
    check_gradients(
        lambda: layer(*inputs, *masks, is_causal=True), *inputs, *masks, *layer.parameters()
    )


def test_attention_keys_and_initial_weights():
    layer = nn.MultiHeadAttention(96, 4, add_bias_kv=True, kdim=50)
    state = layer.state_dict()
    assert {name: value.shape for name, value in state.items()} == {
        **{
            f"{name}_proj.weight": (96, 50 if name == "k" else 96)
            for name in ("q", "k", "v", "out")
        },
        **{f"{name}_proj.bias": (96,) for name in ("q", "k", "v", "out")},
        **dict.fromkeys(["bias_k", "bias_v"], (1, 1, 96)),
    }
    assert not any(value.any() for name, value in state.items() if name.endswith(".bias"))
    assert state["k_proj.weight"].max() == pytest.approx((6 / 146) ** 0.5, rel=0.01)
    same_sizes = nn.MultiHeadAttention(96, 4).k_proj.weight.data
    assert same_sizes.max() == pytest.approx((6 / 384) ** 0.5, rel=0.01)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_gradients_of_a_whole_transformer_with_dropout(norm_first, activation):
    model = nn.Transformer(4, 2, 1, 1, 5, 0.2, activation, 0.01, norm_first).to(lucid.Float64)
    src, tgt = leaf(noise(0, 2, 3, 4)), leaf(noise(1, 2, 2, 4))
    layer = model.encoder.layers[0]

    def run():
        lucid.random.seed(1)
        return model(src, tgt, tgt_is_causal=True)

    check_gradients(run, src, tgt, *layer.linear1.parameters(), *layer.linear2.parameters())


def test_training_follows_the_seed_and_evaluation_is_repeatable():
    layer, x = nn.TransformerEncoderLayer(32, 4, 96), noise(0, 4, 50, 32, dtype="float32")

    def train():
        lucid.random.seed(2)
        layer.zero_grad()
        return passes(layer, x) + [parameter.grad for parameter in layer.parameters()]

    assert not np.allclose(on_each_thread_count(train)[0], layer(x).data)
    layer.eval()
    np.testing.assert_array_equal(layer(x).data, layer(x).data)


def test_padding_and_later_tokens_do_not_change_a_result():
    model = nn.Transformer(8, 2, 2, 2, 16).eval()
    src, tgt, padding = noise(0, 1, 5, 8), noise(1, 1, 4, 8), np.arange(5)[None] >= 3
    causal = nn.Transformer.generate_square_subsequent_mask(4)
    out = model(src, tgt, None, causal, None, padding, None, padding)
    assert_close(out[0, :2], model(src[0, :3], tgt[0, :2], tgt_is_causal=True))


def test_layer_keys():
    def members(layer):
        return {name.split(".")[0] for name in layer.state_dict()}

    encoder = nn.TransformerEncoderLayer(4, 2, 8, bias=False)
    assert members(encoder) == {"self_attn", "linear1", "linear2", "norm1", "norm2"}
    assert [name for name in encoder.state_dict() if "bias" in name] == ["norm1.bias", "norm2.bias"]
    extra = members(nn.TransformerDecoderLayer(4, 2, 8)) - members(encoder)
    assert extra == {"multihead_attn", "norm3"}
    state = nn.Transformer(4, 2, 1, 2, 8).state_dict()
    assert {"encoder.norm.bias", "decoder.layers.1.multihead_attn.k_proj.bias"} <= set(state)


def test_stacks_copy_their_layer_and_a_transformer_draws_each_anew():
    layer = nn.TransformerEncoderLayer(4, 2, 8, activation=nn.GELU())
    first, second = (each.linear1.weight for each in nn.TransformerEncoder(layer, 2).layers)
    assert not np.shares_memory(first.data, second.data)
    assert_all_close([first, second], [layer.linear1.weight] * 2)
    first, second = (each.state_dict() for each in nn.Transformer(4, 2, 2, 1, 8).encoder.layers)
    assert all((first[name] != second[name]).all() for name in first if first[name].ndim > 1)


def test_custom_stacks_are_used_as_they_are():
    class Doubling(nn.Module):
        def forward(self, src, src_mask=None, src_key_padding_mask=None):
            return 2 * src

    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 8), 1).eval()
    src, tgt = noise(0, 2, 3, 4), noise(1, 2, 2, 4)
    expected = decoder(tgt, 2 * src)
    model = nn.Transformer(4, 2, custom_encoder=Doubling(), custom_decoder=decoder)
    assert_close(model(src, tgt), expected)


@pytest.mark.parametrize("frozen", [[], ["linear1"], ["linear2"]])
@pytest.mark.parametrize("p", [0.0, 0.3, 1.0])
def test_fused_feed_forward_equals_its_parts(isa, dtype, p, frozen):
    layer = nn.TransformerEncoderLayer(8, 2, 67, p).to("cpu", dtype).requires_grad_(False)
    layer.dropout2.eval()
    for name in {"linear1", "linear2"} - set(frozen):
        layer.get_submodule(name).requires_grad_()

    def train():
        lucid.random.seed(4)
        layer.zero_grad()
        with lucid.count_flops() as counter:
            out = layer(noise(0, 3, 100, 8))
        out.backward(gradient=noise(1, *out.shape))
        grads = [each.grad for each in layer.parameters() if each.requires_grad]
        return [out, np.array(counter.total), *grads]

    fused = on_each_thread_count(train)
    layer.activation = lambda x: F.relu(x)
    assert_all_close(fused, train())


def test_hooks_of_every_part_run():
    layer, called = nn.TransformerDecoderLayer(4, 2, 8), []
    for module in layer.modules():
        module.register_forward_hook(lambda module, *_: called.append(module))
    layer(noise(0, 2, 4), noise(1, 3, 4))
    assert sorted(map(id, called)) == sorted(map(id, layer.modules()))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_compute_the_same(clone):
    layer, x = nn.TransformerEncoderLayer(4, 2, 8, activation=F.silu).eval(), noise(0, 2, 3, 4)
    assert_close(clone(layer)(x), layer(x))


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 4), (0, 3, 4), (2, 0, 4)])
def test_shape_is_kept_and_dtype_follows_the_weights(shape, norm_first):
    out, grad = passes(nn.TransformerEncoderLayer(4, 2, 8, norm_first=norm_first), np.ones(shape))
    assert (out.shape, out.dtype, grad.shape) == (shape, np.float32, shape)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a, x: nn.MultiHeadAttention(5, 2), ValueError, r"divide embed_dim \(5\), got 2"),
        (lambda a, x: a(x, x[:1], x[:1]), ValueError, r"MultiHeadAttention: .* \(1, 3, 4\)"),
        (lambda a, x: a(x, x, x[:, :2]), ValueError, "must have shapes"),
        (lambda a, x: a(x[0, 0], x[0, 0], x[0, 0]), ValueError, "must have shapes"),
        (lambda a, x: a(x, x, x, x[0]), ValueError, r"key_padding_mask must have shape \(2, 3\)"),
        (lambda a, x: a(x, x, x, None, x[0]), ValueError, r"attn_mask must .* got \(3, 4\)"),
        (lambda a, x: a(x, x, x, None, np.eye(3, dtype=int)), TypeError, "boolean or float"),
        (lambda a, x: nn.TransformerEncoderLayer(6, 2, 4)(x), ValueError, "EncoderLayer: src must"),
        (lambda a, x: nn.TransformerDecoderLayer(4, 2, 4)(x, x.mT), ValueError, "memory must"),
        (lambda a, x: nn.TransformerEncoderLayer(4, 2, 4, 0, "elu"), ValueError, "activation must"),
        (
            lambda a, x: nn.TransformerEncoderLayer(4, 2, 4, 0, nn.ReLU),
            TypeError,
            "activation must",
        ),
        (
            lambda a, x: nn.TransformerEncoder(F.relu, 2),
            TypeError,
            "encoder_layer must be a Module",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(nn.MultiHeadAttention(4, 2), np.ones((2, 3, 4)))


@pytest.mark.parametrize("second", [np.float16, np.float32, np.float64])
def test_fusing_the_feed_forward_block_changes_no_mask_or_gradient(second):
    layer = nn.TransformerEncoderLayer(6, 2, 9, 0.4)
    layer.linear2.to(second)
    unfused = copy.deepcopy(layer)
    unfused.dropout.register_forward_hook(lambda *arguments: None)
    results = []
    for module in layer, unfused:
        lucid.random.seed(0)
        out = module(lucid.tensor(noise(0, 2, 5, 6)))
        out.backward(gradient=noise(1, 2, 5, 6))
        results.append((out.data, module.linear1.weight.grad))
    for got, expected in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)
