"""The step loops against float64 NumPy, on every instruction set and with 1, 2 and 3 threads."""

import numpy as np
import pytest

from lucid import _kernels
from tests.sequences.reference import GATES, run_pack
from tests.support import TOLERANCES, assert_close, noise, on_each_thread_count

each_mode = pytest.mark.parametrize("mode", list(GATES))


def make_weights(mode, inputs, hidden, projected=0, bias=True):
    rows = GATES[mode] * hidden
    shapes = [(rows, inputs), (rows, projected or hidden), bias and (rows,), bias and (rows,)]
    shapes.append(projected and (projected, hidden))
    return [noise(i, *s) / np.sqrt(hidden) if s else None for i, s in enumerate(shapes)]


def check_pass(mode, dtype, lengths, inputs, hidden, reverse=False, **options):
    packing = _kernels.packing_of_lengths(np.array(lengths), max(lengths), True)
    weights = make_weights(mode, inputs, hidden, **options)
    outputs = weights[1].shape[1]
    x = noise(5, packing.rows, inputs)
    h0, c0 = noise(6, len(lengths), outputs), noise(7, len(lengths), hidden)
    seeds = [noise(8, packing.rows, outputs), noise(9, *h0.shape), noise(10, *c0.shape)]
    results = 3 if mode == "LSTM" else 2

    def compute():
        y = np.empty((packing.rows, outputs), dtype)
        done = _kernels.RecurrentPass(mode, packing, x, weights, h0, c0, y, reverse, True)
        d_x, d_h, d_c, d_weights = done.backward(*seeds, True, [True] * 5)
        return [y, done.h_n, done.c_n, d_x, d_h, d_c, *d_weights]

    # A complex step along a random direction gives the values, and in its imaginary part the
    # exact derivative in that direction.
    actual, tiny = on_each_thread_count(compute), 1e-30
    operands = [x, h0, c0 if mode == "LSTM" else None, *weights]
    directions = [None if a is None else noise(20 + i, *a.shape) for i, a in enumerate(operands)]
    x_, h_, c_, *weights_ = (
        None if a is None else a + 1j * tiny * d for a, d in zip(operands, directions, strict=True)
    )
    c_ = c0 + 0j if c_ is None else c_
    expected = run_pack(mode, weights_, x_, packing.batch_sizes(), h_, c_, reverse)[:results]
    for ours, theirs in zip(actual, expected, strict=False):
        assert_close(ours, theirs.real)
    slope = sum((out.imag * seed).sum() for out, seed in zip(expected, seeds, strict=False)) / tiny
    terms = np.concatenate(
        [(g * d).ravel() for g, d in zip(actual[3:], directions, strict=True) if d is not None]
    )
    assert abs(terms.sum() - slope) <= TOLERANCES[dtype] * np.linalg.norm(terms)


@each_mode
def test_sizes_around_each_vector_and_tile_edge(isa, dtype, mode):
    for hidden in (1, 2, 3, 7, 8, 9, 15, 16, 17, 33, 64, 65):
        check_pass(mode, dtype, [3, 2, 1], 5, hidden, reverse=hidden % 2)
    for batch in (1, 5, 6, 7, 13):
        check_pass(mode, dtype, [2] * batch, 17, 10, bias=batch % 2)


@each_mode
@pytest.mark.parametrize("lengths", [[1], [4], [2, 1, 0], [0, 0]], ids=str)
def test_few_rows_use_the_weights_unpacked(isa, dtype, mode, lengths):
    check_pass(mode, dtype, lengths, 19, 21)


@pytest.mark.parametrize("mode", ["RNN_TANH", "GRU", "LSTM"])
@pytest.mark.parametrize("reverse", [False, True])
def test_threads_split_the_sequences_over_several_chunks(isa, mode, reverse):
    check_pass(mode, "float32", [*range(30, 0, -1), 0], 20, 40, reverse)


@pytest.mark.parametrize("mode", ["GRU", "LSTM"])
@pytest.mark.parametrize(("lengths", "hidden"), [([9], 150), ([3] * 7 + [2] * 7, 275)], ids=str)
def test_threads_split_the_units(isa, dtype, mode, lengths, hidden):
    check_pass(mode, dtype, lengths, 7, hidden, reverse=mode == "GRU")


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("mode", "lengths", "hidden", "projected"),
    [
        ("GRU", [60] * 9, 20, 0),
        ("LSTM", [50] * 2 + [12] * 40, 33, 17),
        ("LSTM", [64] * 100, 5, 0),
    ],
    ids=["dense", "uneven", "four parts"],
)
def test_backward_adds_up_parts_of_the_batch(isa, mode, lengths, hidden, projected, reverse):
    check_pass(mode, "float32", lengths, 6, hidden, reverse, projected=projected)


@pytest.mark.parametrize(("lengths", "hidden"), [([20] * 7, 100), ([70, 65], 194)], ids=str)
def test_a_few_last_columns_are_dot_products(isa, dtype, lengths, hidden):
    check_pass("GRU", dtype, lengths, 33, hidden, reverse=True)


def test_a_thread_may_get_only_the_last_columns(isa):
    packing, weights = _kernels.dense_packing(80, 1), make_weights("LSTM", 4, 1000, projected=17)

    def gradient():
        y = np.empty((80, 17), "float32")
        done = _kernels.RecurrentPass(
            "LSTM", packing, noise(1, 80, 4), weights, None, None, y, False, True
        )
        return done.backward(y, None, None, True, [True] * 5)[0]

    assert np.isfinite(on_each_thread_count(gradient)).all()


def test_batch_larger_than_a_chunk(isa):
    check_pass("LSTM", "float32", [2] * 100 + [1] * 300, 3, 18)


def test_input_deeper_than_a_block(isa, dtype):
    check_pass("GRU", dtype, [3, 3, 2], 520, 6)


@pytest.mark.parametrize(
    ("lengths", "hidden", "projected"),
    [([3], 5, 2), ([5, 4, 4, 1, 0], 33, 17), ([2] * 110, 40, 9), ([7, 6], 300, 130)],
    ids=str,
)
def test_projection(isa, dtype, lengths, hidden, projected):
    check_pass("LSTM", dtype, lengths, 6, hidden, reverse=hidden % 2, projected=projected)


def test_binding_refuses_what_does_not_fit():
    packing, weights = _kernels.dense_packing(2, 3), make_weights("GRU", 4, 5)
    good = {"x": noise(0, 6, 4), "weights": weights, "h0": None, "c0": None, "y": np.empty((6, 5))}
    faults = [
        ("x", noise(0, 5, 4), "x must have shape"),
        ("h0", noise(0, 2, 5), "h0 must have shape"),
        ("y", np.empty((6, 4)), "y must be a writable"),
        ("y", np.empty((5, 6)).T, "y must be a writable"),
        ("weights", [weights[0], weights[0], *weights[2:]], "weight_hh must have shape"),
        ("weights", [*weights[:4], weights[1]], "weight_hr must be None"),
    ]
    for name, value, message in faults:
        with pytest.raises(ValueError, match=message):
            _kernels.RecurrentPass(
                "GRU", packing, **{**good, name: value}, reverse=False, save=True
            )
    unsaved = _kernels.RecurrentPass("GRU", packing, **good, reverse=False, save=False)
    with pytest.raises(RuntimeError, match="save=True"):
        unsaved.backward(None, None, None, True, [True] * 5)
