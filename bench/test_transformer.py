import pytest

from bench.library import as_array, noise

WIDTH, HEADS, TOKENS, BATCH = 256, 8, 128, 16


def encoder_layer(lib, width, heads, hidden, dropout, **options):
    """A layer with the same weights in both libraries, which store them differently."""
    if not lib.is_lucid:
        options["batch_first"] = True
    layer = lib.nn.TransformerEncoderLayer(width, heads, hidden, dropout, **options)
    attention = layer.self_attn
    if lib.is_lucid:
        projections = [attention.q_proj, attention.k_proj, attention.v_proj]
        inputs = [as_array(projection.weight) for projection in projections]
    else:
        inputs = as_array(attention.in_proj_weight).reshape(3, width, width)
    for seed, weight in enumerate(inputs, 10):
        weight[...] = noise(seed, width, width) / width**0.5
    for linear in attention.out_proj, layer.linear1, layer.linear2:
        lib.fill(linear)
    return layer


def training_pass(lib, hidden, dropout):
    layer = encoder_layer(lib, WIDTH, HEADS, hidden, dropout)
    x = lib.tensor(noise(1, BATCH, TOKENS, WIDTH), requires_grad=True)
    grad = lib.tensor(noise(2, BATCH, TOKENS, WIDTH))

    def step():
        layer.zero_grad()
        x.grad = None
        out = layer(x)
        out.backward(gradient=grad)
        # With dropout, the libraries draw different masks.
        return None if dropout else (out, layer.linear2.weight.grad)

    return step, 6 * BATCH * TOKENS * WIDTH * (4 * WIDTH + 2 * hidden + 2 * TOKENS)


@pytest.mark.row("Transformer encoder layer, dropout 0.1 (feed-forward width)", target=2)
@pytest.mark.parametrize("hidden", [1024, 2048])
def test_encoder_layer_with_dropout(lib, measure, hidden):
    step, flops = training_pass(lib, hidden, 0.1)
    measure(step, flops=flops)


@pytest.mark.row("Transformer encoder layer, no dropout (feed-forward width)", target=1.4)
@pytest.mark.parametrize("hidden", [1024, 2048])
def test_encoder_layer(lib, measure, hidden):
    step, flops = training_pass(lib, hidden, 0.0)
    measure(step, flops=flops)


@pytest.mark.row("Transformer encoder layer, inference (tokens, width, heads)")
@pytest.mark.parametrize("sizes", [(197, 768, 12)], ids=str)
def test_encoder_layer_inference(lib, measure, sizes):
    tokens, width, heads = sizes
    layer = encoder_layer(lib, width, heads, 4 * width, 0.0, activation="gelu", norm_first=True)
    layer.eval()
    x = lib.tensor(noise(1, 1, tokens, width))
    with lib.module.no_grad():
        measure(lambda: layer(x), flops=2 * tokens * width * (12 * width + 2 * tokens))


def heads_of(lib, seed, batch, heads, tokens, width, requires_grad=False):
    return lib.tensor(noise(seed, batch, heads, tokens, width), requires_grad=requires_grad)


@pytest.mark.row("attention, forward and backward (batch, heads, tokens, width, causal)")
@pytest.mark.parametrize(
    "case", [(16, 8, 128, 32, False), (2, 12, 197, 64, False), (1, 4, 2048, 64, True)], ids=str
)
def test_attention(lib, measure, case):
    *shape, causal = case
    inputs = [heads_of(lib, seed, *shape, requires_grad=True) for seed in range(3)]
    grad = heads_of(lib, 3, *shape)

    def step():
        for tensor in inputs:
            tensor.grad = None
        out = lib.functional.scaled_dot_product_attention(*inputs, is_causal=causal)
        out.backward(gradient=grad)
        return out, *(tensor.grad for tensor in inputs)

    measure(step)


@pytest.mark.row("attention of one query (heads, keys, width)")
@pytest.mark.parametrize("case", [(6, 100, 64), (12, 1000, 64)], ids=str)
def test_attention_of_one_query(lib, measure, case):
    heads, keys, width = case
    query = heads_of(lib, 0, 1, heads, 1, width)
    key, value = (heads_of(lib, seed, 1, heads, keys, width) for seed in (1, 2))
    measure(lambda: lib.functional.scaled_dot_product_attention(query, key, value))
