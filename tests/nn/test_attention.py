import numpy as np
import pytest

import lucid
from lucid import _kernels, nn
from lucid.nn.functional import scaled_dot_product_attention as attention
from tests.layer_support import assert_all_close, laid_out, passes, seed_for
from tests.support import (
    assert_close,
    check_gradients,
    leaf,
    noise,
    on_each_thread_count,
    run_python,
)

# Queries, keys, width and value width: around a strip, a vector, a tile and each kind of block.
SIZES = [
    (1, 2, 1, 1),
    (1, 300, 16, 32),
    (4, 17, 5, 3),
    (5, 15, 17, 16),
    (7, 65, 8, 65),
    (49, 64, 70, 9),
    (145, 257, 4, 4),
    (300, 520, 3, 5),
]


def operands(sizes, dtype="float64", stack=(2,)):
    queries, keys, width, value_width = sizes
    shapes = (queries, width), (keys, width), (keys, value_width)
    return [2 * noise(seed, *stack, *shape, dtype=dtype) for seed, shape in enumerate(shapes)]


def reference(q, k, v, added=0.0, kept=1.0):
    """The result, and the gradients of q, k, v and the scores."""
    q, k, v, scale = q.astype(float), k.astype(float), v.astype(float), q.shape[-1] ** -0.5
    terms = np.exp(q @ k.mT * scale + added)
    p = terms / np.maximum(terms.sum(-1, keepdims=True), 1e-300)
    out = (p * kept) @ v
    seed = seed_for(out)
    grad_p = seed @ v.mT * kept
    slopes = p * (grad_p - (p * grad_p).sum(-1, keepdims=True))
    return [out, slopes @ k * scale, slopes.mT @ q * scale, (p * kept).mT @ seed, slopes]


def hiding(visible):
    return np.where(visible, 0, -np.inf)


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_follows_the_formula(isa, dtype, sizes):
    arrays = operands(sizes, dtype)
    ours = on_each_thread_count(lambda: passes(attention, *arrays))
    assert_all_close(ours, reference(*arrays)[:4])


@pytest.mark.parametrize("sizes", SIZES[2:], ids=str)
def test_masks(isa, dtype, sizes):
    arrays, shape = operands(sizes, dtype, ()), sizes[:2]
    visible, added = noise(5, *shape) > -0.3, noise(6, *shape, dtype=dtype)
    visible[1], visible[2, :-1], visible[2, -1] = False, False, True
    ours = passes(lambda *x: attention(*x, visible), *arrays)
    assert_all_close(ours, reference(*arrays, hiding(visible))[:4])
    ours = on_each_thread_count(
        lambda: passes(lambda *x: attention(*x, is_causal=True), *arrays, added)
    )
    assert_all_close(ours, reference(*arrays, added + hiding(np.tri(*shape))))


@pytest.mark.parametrize("sizes", [(2, 9, 4, 3), (150, 270, 4, 3)], ids=str)
def test_dropout_uses_one_mask_for_both_passes(isa, dtype, sizes):
    def dropping(*arrays):
        lucid.random.seed(3)
        return attention(*arrays, dropout_p=0.25)

    q, k, v = operands(sizes, dtype)
    ours = on_each_thread_count(lambda: passes(dropping, q, k, v))
    _kernels.set_isa("baseline")
    kept = dropping(np.zeros(q.shape), k, np.eye(sizes[1])).data * sizes[1]
    assert set(np.round(kept * 0.75, 9).ravel()) == {0, 1}
    assert np.mean(kept == 0) == pytest.approx(0.25, abs=2 / kept.size**0.5)
    assert len(np.unique(kept.reshape(-1, sizes[1]), axis=0)) == 2 * sizes[0]
    assert_all_close(ours, reference(q, k, v, kept=kept)[:4])


@pytest.mark.parametrize(
    ("q_stack", "kv_stack", "mask_shape"),
    [
        ((), (), (3, 4)),
        ((2,), (), (4,)),
        ((1, 2), (2, 1), (2, 1, 3, 1)),
        ((2, 2, 2), (2, 1, 2), (2, 1, 1, 4)),
    ],
)
def test_gradients_with_broadcasting(q_stack, kv_stack, mask_shape):
    shapes = (*q_stack, 3, 2), (*kv_stack, 4, 2), (*kv_stack, 4, 2), mask_shape
    leaves = [leaf(noise(seed, *shape)) for seed, shape in enumerate(shapes)]
    assert_close(attention(*leaves), reference(*[x.data for x in leaves])[0])
    check_gradients(lambda: attention(*leaves, scale=-0.7), *leaves)


def test_groups_of_queries_share_keys_and_values():
    q, k, v = leaf(noise(0, 2, 6, 2, 2)), leaf(noise(1, 2, 2, 3, 2)), leaf(noise(2, 3, 3, 1))
    expected = reference(q.data, k.data.repeat(3, 1), v.data.repeat(2, 0))[0]
    assert_close(attention(q, k, v, enable_gqa=True), expected)
    check_gradients(lambda: attention(q, k, v, enable_gqa=True), q, k, v)


@pytest.mark.parametrize("order", [(0, 2, 1, 3), (3, 2, 1, 0)])
def test_any_layout_works_and_heads_can_be_joined_without_a_copy(order):
    arrays = operands((9, 11, 16, 16), stack=(2, 3))
    out = attention(*[laid_out(x, order) for x in arrays])
    assert_close(out, reference(*arrays)[0])
    assert out.data.swapaxes(1, 2).flags.c_contiguous


def test_a_cache_of_keys_gives_the_rows_of_causal_attention():
    q, k, v = operands((20, 20, 16, 16), "float32")
    steps = [attention(q[:, [t]], k[:, : t + 1], v[:, : t + 1]).data for t in range(20)]
    assert_close(np.concatenate(steps, 1), attention(q, k, v, is_causal=True))


@pytest.mark.parametrize("mask", [np.zeros((3, 4), bool), np.full((3, 4), -np.inf)])
def test_fully_masked_rows_give_zeros(isa, mask):
    results = passes(lambda *x: attention(*x, mask), *operands((3, 4, 2, 2)))
    assert not any(result.any() for result in results)


def test_huge_scores_and_masks_stay_finite(isa):
    q, k, v = operands((7, 300, 4, 4), "float32")
    chosen = np.take_along_axis(v, (q @ k.mT).argmax(-1)[..., None], 1)
    out, *grads = passes(lambda q, k, v: attention(q, k, v, scale=1e12), q, k, v)
    assert_close(out, chosen)
    assert all(np.isfinite(grad).all() for grad in grads)
    lowest = np.full(300, np.finfo("float32").min)
    ours, uniform = passes(lambda v: attention(q, k, v, lowest), v), reference(0 * q, k, v)
    assert_all_close(ours, [uniform[0], uniform[3]])


def test_nan_in_a_query_stays_in_its_row(isa):
    q, k, v = operands((7, 9, 4, 4))
    q[0, 2, 1] = np.nan
    assert_close(attention(q, k, v), reference(q, k, v)[0])


@pytest.mark.parametrize("sizes", [(0, 2, 2, 2), (2, 0, 2, 2), (2, 2, 2, 0)])
@pytest.mark.parametrize("stack", [(2,), (0,), (0, 2), (2, 0)])
def test_empty_axes_give_zeros(sizes, stack):
    arrays = operands(sizes, stack=stack)
    out, *grads = passes(attention, *arrays)
    assert_all_close(
        [out, *grads], [np.zeros((*stack, sizes[0], sizes[3]))] + [0 * x for x in arrays]
    )


@pytest.mark.parametrize("queries", [1, 9])
def test_zero_width_attends_evenly(queries):
    q, k, v = operands((queries, 3, 0, 2))
    assert_close(passes(attention, q, k, v)[0], v.mean(1, keepdims=True).repeat(queries, 1))


def test_result_has_the_dtype_of_the_query():
    q, k, v = operands((3, 4, 2, 2))
    for dtype in "float16", "float32":
        assert_close(attention(q.astype(dtype), k, v, np.zeros(4)), reference(q, k, v)[0])
        assert attention(q.astype(dtype), k, v).data.dtype == dtype


@pytest.mark.posix
def test_memory_is_linear_in_the_length():
    finished = run_python(
        """
        import resource, sys
        import numpy as np
        import lucid

        def peak_after(tokens):
            x = lucid.Tensor(np.ones((tokens, 4), "float32"), requires_grad=True)
            lucid.nn.functional.scaled_dot_product_attention(x, x, x, None, 0.1, True).backward()
            unit = 1 if sys.platform == "darwin" else 1024
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

        before = peak_after(100)
        print(peak_after(8000) - before)
        """,
        LUCID_NUM_THREADS="2",
    )
    assert finished.returncode == 0, finished.stderr
    assert int(finished.stdout) < 8000**2 / 2


def test_flops():
    with lucid.count_flops() as counter:
        attention(*operands((3, 5, 7, 11)))
    assert counter.total == 2 * 2 * 3 * 5 * (7 + 11)


def test_module_drops_only_in_training():
    arrays, visible = operands((5, 6, 3, 3)), np.arange(6) != 1
    layer = nn.ScaledDotProductAttention(visible, 0.5, True, 0.3)
    expected = attention(*arrays, visible, 0.0, True, 0.3)
    assert not np.allclose(layer(*arrays).data, expected.data)
    assert_close(layer.eval()(*arrays), expected)


@pytest.mark.parametrize(
    ("shapes", "options", "error", "message"),
    [
        ([(3, 2), (4, 3), (4, 2)], {}, ValueError, r"got \(3, 2\), \(4, 3\) and \(4, 2\)"),
        ([(3, 2), (4, 2), (5, 2)], {}, ValueError, "must have shapes"),
        ([(2,), (4, 2), (4, 2)], {}, ValueError, "must have shapes"),
        ([(4, 3, 2), (2, 3, 2), (2, 3, 2)], {}, ValueError, "leading axes broadcast"),
        ([(4, 3, 2), (3, 3, 2), (3, 3, 2)], {"enable_gqa": True}, ValueError, "leading axes"),
        ([(3, 3)] * 3, {"attn_mask": np.ones((2, 3, 3))}, ValueError, r"\(3, 3\), got \(2, 3, 3\)"),
        ([(3, 3)] * 3, {"attn_mask": np.ones(3, int)}, TypeError, "boolean or float, got int64"),
        ([(3, 3)] * 3, {"dropout_p": 1.5}, ValueError, "dropout_p must be in"),
        ([(3, 3)] * 3, {"scale": "1"}, TypeError, "scale must be a number"),
    ],
)
def test_bad_arguments(shapes, options, error, message):
    with pytest.raises(error, match=message):
        attention(*map(np.ones, shapes), **options)
