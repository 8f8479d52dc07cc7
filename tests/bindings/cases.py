"""A valid call of every binding. A case takes a `Sampler` and returns `(function, *arguments)`.

The function returns all that the binding computed or wrote. Arguments may be nested in tuples.
"""

from types import SimpleNamespace

import numpy as np

from lucid import _kernels as k
from lucid._ops.windows import sliding_windows

CASES = {}
# Cases that may refuse a layout, mostly because they write to an argument.
PICKY = set()


def case(function):
    CASES[function.__name__] = function
    return function


def picky_case(function):
    PICKY.add(function.__name__)
    return case(function)


@case
def settings(s):
    def call(isa, threads, limit):
        previous = k.get_cache_limit()
        k.set_isa(isa)
        k.set_threads(threads)
        k.set_cache_limit(limit)
        found = k.get_isa() == isa, k.get_threads(), k.get_cache_limit(), k.cached_bytes() <= limit
        k.set_cache_limit(previous)
        k.set_dynamic_teams(k.get_dynamic_teams())
        k.empty_cache()
        found += k.team_size_for(threads), k.count_quota_cores(b"/none"), len(k.runtime_counts())
        return (
            *found,
            len(k.used_bytes()),
            k.count_usable_cores(),
            k.run_peak(1) > 0,
            k.installed_memory(),
        )

    return call, s.choice(k.supported_isas()), s.randint(1, min(4, k.max_threads())), s.size()


@case
def product_format(s):
    def call(name):
        k.request_product_format(name)
        found = k.get_product_format()
        k.request_product_format("float32")
        return found in ("float32", "bfloat16", "int16")

    return call, s.choice(["float32", "bfloat16", "int16", "fastest"])


@case
def allocation(s):
    def call(x, shape):
        like = k.empty_like(x, None, shape)
        return k.empty(shape, x.dtype).shape, like.shape, k.zeros(shape, x.dtype)

    return call, s.floats(*s.shape()), s.shape()


@case
def copies(s):
    def call(x, shape):
        return k.copy_of(x), k.broadcast_view(x, shape), k.call_with_cache(np.copy, x)

    shape = s.shape()
    return call, s.broadcasting_to(shape), shape


@picky_case
def copy_into(s):
    def call(target, values):
        return k.copy_into(target, values) == np.asarray(values).astype(target.dtype)

    shape = s.shape()
    return call, s.floats(*shape), s.broadcasting_to(shape)


@case
def join_small(s):
    def call(*arrays):
        joined = k.join_small(arrays, 0, 10**6)
        return np.concatenate(arrays) if joined is None else joined[0]

    shape = (2, *s.shape())
    return call, s.floats(*shape), s.floats(*shape)


@case
def owner_of(s):
    return (lambda x: k.owner_of(x[...]) is k.owner_of(x)), s.floats(*s.shape())


def refuse(*operands):
    raise TypeError("no kernel takes these")


@case
def elementwise(s):
    shape = s.shape()
    kernel = k.Elementwise(s.choice(["add", "multiply", np.hypot, np.maximum]), refuse)
    return kernel, s.broadcasting_to(shape), s.choice([s.broadcasting_to(shape), 0.5])


@picky_case
def elementwise_update(s):
    def call(target, other):
        return target if k.Elementwise("add", refuse).update(target, other) else refuse()

    shape = s.shape(least=1)
    return call, s.floats(*shape), s.broadcasting_to(shape)


@case
def within(s):
    return k.within, s.floats(*s.shape()), -1.0, 2.0


@case
def sum_axes(s):
    shape = s.shape()
    axes = tuple(axis for axis in range(len(shape)) if s.flag())
    return k.sum_axes, s.floats(*shape), axes, 2.0


@case
def matmul(s):
    stack, (m, n, depth) = s.shape(s.choice([0, 0, 1]), least=1), [s.size() for _ in range(3)]
    b = s.floats(*s.choice([stack, ()]), depth, n)
    return k.matmul, s.floats(*stack, m, depth), b, s.maybe(s.floats(n))


@case
def activate(s):
    shape = s.shape()
    name = s.choice(["relu", "leaky_relu", "hardswish", "elu", "softplus", "silu", "gelu", "mish"])
    return k.activate, name, s.floats(*shape), s.maybe(s.floats(*shape)), 0.5, 20.0


@case
def softmax(s):
    shape = s.shape(s.randint(1, 3))
    axis = s.randrange(len(shape))
    return k.softmax, s.floats(*shape), axis, s.flag(), s.maybe(s.floats(*shape))


@case
def dropout(s):
    return k.dropout, s.floats(*s.shape()), s.getrandbits(64), s.random(), 2.0, 0.5, -1.0


@picky_case
def gate_and_drop(s):
    def call(x, *others):
        k.gate_and_drop(x, *others)
        return x

    shape = s.shape()
    return call, s.floats(*shape), s.floats(*shape), s.getrandbits(64), s.random(), 2.0


@case
def pair_loss(s):
    shape = s.shape()
    name = s.choice(["mse_loss", "l1_loss", "huber_loss", "bce_with_logits", "kl_div_of_logs"])
    term = s.choice(["values", "slopes", "target_slopes", "sum"])
    x, target, factors = s.floats(*shape), s.floats(*shape), s.maybe(s.floats(*shape))
    return k.pair_loss, name, x, target, 1.0, 1.0, term, factors


def classified(s):
    rows, classes = s.size(), s.size(1)
    labels = s.integers(classes + 1, rows) - 1
    return s.floats(rows, classes), labels, s.maybe(s.floats(classes)), s.choice([0.0, 0.1])


@case
def cross_entropy(s):
    return k.cross_entropy, *classified(s)


@case
def cross_entropy_grad(s):
    inputs = classified(s)
    grad = s.choice([s.floats(), s.floats(len(inputs[0]))])
    return k.cross_entropy_grad, *inputs, abs(s.floats(len(inputs[0]), 2)) + 1, grad


@case
def focal_loss(s):
    logits, labels, *_ = classified(s)
    return k.focal_loss, logits, labels, 0.25, s.choice([0.0, 1.5, 2.0]), s.flag()


@case
def suppress_boxes(s):
    count = s.size()
    boxes = s.floats(count, 4) + np.array([0, 0, 4, 4], s.dtype)
    return k.suppress_boxes, boxes, s.integers(3, count), 0.3, s.randint(0, count), s.flag()


@case
def segment_graph(s):
    nodes, edges = s.size(1), s.size()
    return k.segment_graph, nodes, s.integers(nodes, edges, 2), np.sort(s.floats(edges)), 1.0, 3


def regions(s):
    maps, count = s.floats(*[s.size(1, 9) for _ in range(4)]), s.size(most=9)
    boxes = s.floats(count, 4) * 3 + np.array([0, 0, 6, 6], s.dtype)
    return maps, boxes, s.integers(len(maps), count), (s.size(1, 5), s.size(1, 5)), s.randint(0, 3)


@case
def roi_bins(s):
    return k.roi_bins, *regions(s), s.flag()


@case
def roi_bins_backward(s):
    maps, boxes, owners, size, samples = regions(s)
    bins, choices = k.roi_bins(maps, boxes, owners, size, samples, True)
    return k.roi_bins_backward, s.floats(*bins.shape), boxes, owners, maps.shape, samples, choices


@case
def ctc(s):
    steps, batch, classes, most = s.size(most=17), s.size(most=5), s.size(1) + 1, s.size(most=5)
    targets = s.integers(classes - 1, batch, most) + 1
    lengths = s.integers(steps + 1, batch), s.integers(most + 1, batch)
    return k.ctc, s.floats(steps, batch, classes), targets, *lengths, 0, s.maybe(s.floats(batch))


@case
def ctc_search(s):
    steps, batch, classes = s.size(most=9), s.size(most=5), s.size(1, 9)
    return k.ctc_search, s.floats(steps, batch, classes), s.integers(steps + 1, batch), 0, 4, 2


@case
def edit_distances(s):
    pairs, widths = s.size(most=5), (s.size(), s.size())
    tokens = [s.integers(3, pairs, width) for width in widths]
    return k.edit_distances, *tokens, *(s.integers(width + 1, pairs) for width in widths)


def timeline(s):
    """A layout of steps, the leading axes of an array in it, and its number of sequences."""
    steps, batch, batch_first = s.size(most=17), s.size(1, 5), s.flag()
    if s.flag():
        return (None, batch, batch_first), (batch, steps) if batch_first else (steps, batch), batch
    sizes = np.sort(s.integers(batch, steps) + 1)[::-1].copy()
    return (sizes, batch, False), (int(sizes.sum()),), batch


@case
def linear_scan(s):
    shape = s.shape(3)
    a = s.floats(*[s.choice([1, n]) for n in shape]) / 2
    initial, h = s.maybe(s.floats(*shape[::2])), s.maybe(s.floats(*shape))
    return k.linear_scan, a, s.floats(*shape), initial, s.flag(), h


@case
def min_gru(s):
    (line, rows, batch), width = timeline(s), s.size(1)
    h, state = s.floats(*rows, width), s.floats(batch, width)
    grads = s.maybe((h / 2, state / 2))
    return k.min_gru, s.floats(*rows, 2 * width), state, line, s.flag(), s.flag(), h, grads


@case
def causal_conv(s):
    (line, rows, batch), width, taps = timeline(s), s.size(1), s.size(1, 5)
    x, state = s.floats(*rows, width), s.floats(batch, taps - 1, width)
    weights = s.floats(taps, width), s.maybe(s.floats(width))
    return k.causal_conv, x, *weights, state, line, s.maybe((x / 2, state / 2))


@case
def selective_scan(s):
    (line, rows, batch), width, states = timeline(s), s.size(1), s.size(1, 5)
    x, state = s.floats(*rows, width), s.floats(batch, states, width)
    decay = abs(s.floats(*rows, width)) / 16, -abs(s.floats(states, width))
    b, c = s.floats(*rows, states), s.floats(*rows, states)
    return k.selective_scan, x, *decay, b, c, state, line, s.maybe((x / 2, state / 2))


@case
def crf(s):
    (line, rows, batch), tags = timeline(s), s.size(1, 17)
    scores, path = (
        (s.floats(*rows, tags), s.floats(tags + 2, tags)),
        s.maybe(s.integers(tags, *rows)),
    )
    grad = s.maybe(s.floats(*rows, tags) if path is None else s.floats(batch))
    return k.crf, *scores, path, s.maybe(s.floats(*rows) > -1), line, grad


@case
def crf_viterbi(s):
    (line, rows, _), tags = timeline(s), s.size(1, 17)
    mask = s.maybe(s.floats(*rows) > -1)
    return k.crf_viterbi, s.floats(*rows, tags), s.floats(tags + 2, tags), mask, line


@case
def first_index_outside(s):
    return k.first_index_outside, s.integers(20, s.size()), s.size(), s.maybe(19)


@case
def embedding(s):
    rows = s.size(1)
    return k.embedding, s.floats(rows, s.size()), s.integers(rows, *s.shape(s.randint(0, 2)))


@case
def distinct_rows(s):
    rows = s.size(1)
    return k.distinct_rows, s.integers(rows, *s.shape(s.randint(0, 2))), rows


@case
def embedding_grad(s):
    rows, shape = s.size(1), s.shape(s.randint(0, 2))
    return k.embedding_grad, s.floats(*shape, s.size()), s.integers(rows, *shape), rows, 0


@case
def embedding_grad_from_sources(s):
    rows, terms, count = s.size(1), s.size(1), s.size()
    picks = s.integers(terms, count), s.floats(count)
    return k.embedding_grad, s.floats(terms, s.size()), s.integers(rows, count), rows, 0, *picks


@case
def layer_norm(s):
    def call(*arguments):
        return k.layer_norm(*arguments)[0]

    rows, cols = s.shape(2)
    return call, s.floats(rows, cols), *[s.maybe(s.floats(cols)) for _ in "wb"], 0.1, s.flag()


@case
def layer_norm_grad(s):
    rows, cols = s.shape(2)
    x, weight, grad = s.floats(rows, cols), s.maybe(s.floats(cols)), s.floats(rows, cols)
    return k.layer_norm_grad, x, weight, s.floats(rows, 3), grad, s.flag(), s.flag()


@case
def attention(s):
    def call(grad, of_scores, *arguments):
        run = k.AttentionCall(*arguments)
        return run.out, run.gradients(grad, of_scores)

    samples, shared, group = s.size(most=2), s.size(1, 2), s.size(1, 2)
    queries, keys, width, value_width = s.size(), s.size(), s.size(most=17), s.size(most=17)
    heads = (samples, shared * group, queries)
    q, grad = s.floats(*heads, width), s.floats(*heads, value_width)
    key, value = [s.floats(samples, shared, keys, cols) for cols in (width, value_width)]
    masks = (s.floats(1, 1, queries, keys), s.floats(samples, 1, 1, keys) > 0)[: s.randint(0, 2)]
    options = s.flag(), s.flag(), 0.25, s.choice([0.0, 0.25]), s.getrandbits(64)
    return call, grad, s.flag(), q, key, value, masks, *options


def window_axes(s):
    """(input, output, kernel, stride, dilation, padding) per axis; any output size is allowed."""
    count = s.randint(1, 3)
    most = {1: 33, 2: 9, 3: 4}[count]
    axes = [
        [s.size(1, most), s.size(1, most), s.size(1, 3), s.size(1, 3), s.size(1, 2), s.size(most=2)]
        for _ in range(count)
    ]
    if s.random() < 0.1:
        s.choice(axes)[s.randint(3, 5)] = 2**30 - 1
    return tuple(map(tuple, axes)), *list(zip(*axes, strict=True))[:3]


def convolution(s):
    axes, inputs, outputs, taps = window_axes(s)
    batch, groups = s.size(most=3), s.choice([1, 1, 2, 17])
    reads, makes = [s.size(1, 2 if groups > 2 else 33) for _ in "io"]
    x, y = s.floats(batch, groups * reads, *inputs), s.floats(batch, groups * makes, *outputs)
    return x, y, s.floats(groups * makes, reads, *taps), axes, groups


@case
def convolve(s):
    def call(x, weight, axes, groups, bias, scale, residual, relu):
        return k.convolve(x, weight, axes, groups, bias, scale=scale, residual=residual, relu=relu)

    x, y, weight, *geometry = convolution(s)
    per_channel = [s.maybe(s.floats(len(weight))) for _ in "bs"]
    return call, x, weight, *geometry, *per_channel, s.maybe(y), s.flag()


@case
def convolve_transposed(s):
    x, y, *others = convolution(s)
    return lambda *a: k.convolve(*a, transposed=True), y, *others, s.maybe(s.floats(x.shape[1]))


@case
def conv_weight_grad(s):
    x, y, _, *geometry = convolution(s)
    return k.conv_weight_grad, x, y, *geometry, True


@case
def pooling(s):
    def call(x, grad, *options):
        out, choices = k.pool_windows(x, *options, True)
        return out, k.pool_windows_backward(grad.astype(out.dtype), *options, choices)

    (axes, inputs, outputs, _), images = window_axes(s), (s.size(most=3), s.size(1))
    kind = s.choice(["max", "mean", "padded_mean"])
    return call, s.floats(*images, *inputs), s.floats(*images, *outputs), axes, kind, s.flag()


@case
def pooling_with_arbitrary_choices(s):
    (axes, _, outputs, _), images = window_axes(s), (s.size(most=3), s.size(1))
    grad, choices = s.floats(*images, *outputs), s.floats(*images, *outputs)
    return k.pool_windows_backward, grad, axes, "max", s.flag(), choices + 3


@case
def channels(s):
    image = s.floats(s.size(most=3), s.size(1), *s.shape(s.randint(0, 1)))
    return lambda x: (k.channels_last(x), k.channel_sums(x)), image


@picky_case
def normalize_channels(s):
    def call(grad, residual, *inputs):
        y = k.normalize_channels(*inputs, residual)
        return y, k.normalize_channels_backward(grad, *inputs[:-1], False, True), inputs[3]

    batch, groups = s.size(1, 3), s.size(1, 17)
    shape = (batch, groups * s.size(1, 3), *s.shape(s.randint(0, 1)))
    affine = [s.maybe(s.floats(shape[1])) for _ in "wb"]
    moments = np.ones((2, s.choice([1, batch]), groups))
    x, grad, residual = [s.floats(*shape) for _ in range(3)]
    return call, grad, s.maybe(residual), x, *affine, moments, s.flag(), 0.1, s.flag()


@case
def crop(s):
    shape = s.shape(4)
    return k.crop, s.floats(*shape), s.integers(9, shape[0], 4) - 4, s.size(), s.size(), 1.0


@case
def warp_nearest(s):
    shape = s.shape(4)
    return k.warp_nearest, s.floats(*shape), s.floats(shape[0], 2, 3)


@case
def gather_pixels(s):
    x = s.integers(256, s.size(1), s.size()).astype(s.choice(["uint8", "float16"]))
    return k.gather_pixels, x, s.integers(len(x), s.size())


@case
def resample(s):
    def taps(inputs):
        starts = np.cumsum([0, *s.integers(4, s.size(most=17))])
        return starts, s.integers(inputs, starts[-1]), s.floats(starts[-1])

    x = s.floats(s.size(most=3), *s.shape(3, least=1))
    return k.resample, x, taps(x.shape[1]), s.maybe(taps(x.shape[2]))


def described(packing):
    return packing.rows, packing.order(), packing.batch_sizes(), packing.lengths()


@case
def packings(s):
    def call(lengths, steps, batch, start):
        packing = k.packing_of_lengths(lengths, 65, False)
        first_row, piece = packing.piece(min(start, packing.steps), packing.steps)
        return first_row, [described(p) for p in (packing, piece, k.dense_packing(steps, batch))]

    return call, s.integers(9, s.size()), s.size(), s.size(), s.size(most=3)


@case
def checked_packing(s):
    sizes = np.sort(s.integers(9, s.size(1)) + 1)[::-1].copy()
    order = s.maybe(s.rng.permutation(sizes[0]))
    return lambda *a: described(k.checked_packing(*a)), sizes, order, int(sizes.sum())


@case
def plain_lengths(s):
    def call(*arrays):
        lengths = k.plain_lengths([SimpleNamespace(data=x) for x in arrays], SimpleNamespace)
        return np.array([len(x) for x in arrays]) if lengths is None else lengths

    return call, *(s.floats(s.size(), 2) for _ in range(s.randint(1, 4)))


@case
def from_padded(s):
    def call(padded, lengths, steps, batch_first, left):
        data = k.padded_to_packed(padded, k.packing_of_lengths(lengths, steps, False), batch_first)
        return data, k.padded_to_list(padded, lengths, steps, batch_first, left)

    (steps, batch), first = s.shape(2), s.flag()
    padded = s.floats(*((batch, steps) if first else (steps, batch)), *s.shape(s.randint(0, 1)))
    return call, padded, s.integers(steps + 1, batch), steps, first, s.flag()


@case
def from_packed(s):
    def call(data, lengths, steps, *options):
        packing = k.packing_of_lengths(lengths, 9, False)
        return k.packed_to_list(data, packing), k.packed_to_padded(data, packing, steps, *options)

    lengths = s.integers(9, s.size())
    return call, s.floats(lengths.sum(), *s.shape(s.randint(0, 1))), lengths, 9, s.flag(), 1.0


@picky_case
def from_list(s):
    def call(sequences, lengths, *options):
        data = k.list_to_packed(sequences, k.packing_of_lengths(lengths, 9, False))
        return data, k.list_to_padded(sequences, lengths, *options)

    lengths, row = s.integers(9, s.size(1, 5)), s.shape(s.randint(0, 2))
    return call, tuple(s.floats(n, *row) for n in lengths), lengths, 9, s.flag(), s.flag(), 1.0


@picky_case
def recurrent(s):
    def call(mode, lengths, x, weights, h0, c0, y, reverse, grads):
        packing = k.packing_of_lengths(lengths, 9, False)
        run = k.RecurrentPass(mode, packing, x, weights, h0, c0, y, reverse, True)
        return y, run.h_n, run.c_n, run.backward(*grads, True, [True] * 5)

    mode, gates = s.choice([("RNN_TANH", 1), ("GRU", 3), ("LSTM", 4)])
    lengths, inputs, hidden = s.integers(6, s.size(most=17)), s.size(), s.size(1)
    projected = mode == "LSTM" and s.flag()
    outputs = s.size(1, 17) if projected else hidden
    rows, batch, width = lengths.sum(), len(lengths), gates * hidden
    weights = (
        *[s.floats(width, cols) / 8 for cols in (inputs, outputs)],
        *[s.maybe(s.floats(width)) for _ in "ih"],
        s.floats(outputs, hidden) / 8 if projected else None,
    )
    h0, c0, d_h, d_c = [s.maybe(s.floats(batch, size)) for size in (outputs, hidden) * 2]
    y = s.floats(rows, outputs * s.randint(1, 2))
    grads = s.maybe(s.floats(*y.shape)), d_h, d_c
    return call, mode, lengths, s.floats(rows, inputs), weights, h0, c0, y, s.flag(), grads


def packed_matrix(values, form, scales=None):
    if form == "int8":
        return k.PackedMatrix(np.rint(values.real * 16).clip(-64, 64).astype(form), scales)
    return k.PackedMatrix(values.astype(form))


@case
def frozen_linear(s):
    def call(values, form, scales, bias, activation, x, residual, picks):
        matrix = packed_matrix(values, form, scales)
        return k.PackedLayer(matrix, bias, activation).linear(x, residual), matrix.rows(picks)

    rows, inputs, outputs = s.size(), s.size(1), s.size(1)
    weight = s.floats(outputs, inputs), s.choice(["f4", "f2", "int8"]), s.floats(outputs)
    finish = s.maybe(s.floats(outputs)), s.choice([None, "relu", "gelu"])
    x, residual = s.floats(rows, inputs), s.maybe(s.floats(rows, outputs))
    return call, *weight, *finish, x, residual, s.integers(outputs, s.size())


@case
def frozen_convolution(s):
    def call(values, x, axes, residual):
        return k.PackedLayer(packed_matrix(values, "f4")).convolve(x, axes, residual)

    (axes, inputs, outputs, taps), batch = window_axes(s), s.size(most=3)
    reads, makes = s.size(1, 17), s.size(1)
    x, residual = s.floats(batch, reads, *inputs), s.maybe(s.floats(batch, makes, *outputs))
    return call, s.floats(makes, reads * int(np.prod(taps))), x, axes, residual


@case
def frozen_winograd(s):
    def call(values, side, channels, x, axes):
        layer = k.PackedLayer(packed_matrix(values, "f4"), None, None, 0, 0, side, channels)
        return layer.convolve(x, axes)

    side, x = s.choice([2, 4]), s.floats(s.size(most=2), s.size(1, 17), *s.shape(2, least=1))
    axes = tuple(map(tuple, sliding_windows("conv", x.shape[2:], (3, 3), *[(1, 1)] * 3)))
    values = s.floats(k.strip_outputs() * (side + 2) ** 2, x.shape[1])
    return call, values, side, s.size(1, 48), x, axes


@case
def frozen_recurrent(s):
    def call(mode, lengths, x, matrices, biases, h0, c0):
        ih, hh = (packed_matrix(values, "f4") for values in matrices)
        stack = k.PackedStack(mode, 1, [(ih, hh, *biases, None)])
        packing = k.packing_of_lengths(lengths, 9, False)
        return stack.run(packing, x, h0, c0), k.recurrent_unit_group(mode)

    mode, gates = s.choice([("RNN_TANH", 1), ("GRU", 3), ("LSTM", 4)])
    lengths, inputs, hidden = s.integers(6, s.size(most=17)), s.size(1), s.size(1)
    matrices = tuple(s.floats(gates * hidden, cols) / 8 for cols in (inputs, hidden))
    biases = tuple(s.maybe(s.floats(gates * hidden)) for _ in "ih")
    states = [s.maybe(s.floats(1, len(lengths), hidden)) for _ in "hc"]
    return call, mode, lengths, s.floats(lengths.sum(), inputs), matrices, biases, *states


@case
def frozen_norm(s):
    shape = s.shape(s.randint(1, 3))
    affine = [s.maybe(s.floats(shape[-1])) for _ in "wb"]
    return k.norm_last_axis, s.floats(*shape), *affine, 0.1, s.flag(), 0.0, 10.0


@case
def frozen_attention(s):
    samples, heads, queries, keys = s.size(most=3), s.size(1, 3), s.size(most=17), s.size(most=17)
    width, value_width = heads * s.size(1, 9), heads * s.size(1, 9)
    q, v = s.floats(samples, queries, width), s.floats(samples, keys, value_width)
    shape = [s.choice([1, size]) for size in (samples, heads, queries, keys)][s.randint(0, 3) :]
    masks = (s.floats(*shape), s.floats(*shape) > 0)[s.randint(0, 2) :]
    settings = heads, s.flag(), s.flag(), 0.3
    return k.attend_by_heads, q, s.floats(s.choice([1, samples]), keys, width), v, masks, *settings


def array_list(s):
    return tuple(s.floats(*s.shape(s.randint(0, 2))) for _ in range(s.size(most=3)))


@case
def measure_norms(s):
    p = s.choice([1.0, 2.0, 3.0, np.inf])
    return k.measure_norms, array_list(s), p, s.flag(), s.maybe((-1.0, 1.0))


def clip_options(s, arrays):
    per_unit = s.flag()
    units = sum(len(array) if per_unit and array.ndim > 1 else 1 for array in arrays)
    return s.maybe(abs(s.floats(units))), per_unit, s.maybe((-1.0, 1.0))


@picky_case
def clips(s):
    def call(arrays, *options):
        k.Clips(*options).apply(arrays)
        return arrays

    arrays = array_list(s)
    return call, arrays, *clip_options(s, arrays)


class Holder(SimpleNamespace):
    """The part of a parameter that the optimizers' bindings read."""

    __hash__ = object.__hash__


@picky_case
def update_rows(s):
    def call(weight, rows, values):
        holder = Holder(data=weight, grad=Holder(rows=rows, values=values, shape=weight.shape))
        recipe = k.UpdateRecipe("adam", [("mean", 0)], (), lambda: ((), 0, 1, [0.5] * 8), -1)
        gradients = k.Gradients([holder])
        k.update_parameters(gradients, [recipe], {})
        return weight, list(gradients.sparse)

    rows, width, count = s.size(1), s.size(), s.randint(0, 1)
    return call, s.floats(rows, width), s.integers(rows, count), s.floats(count, width)


@picky_case
def update_parameters(s):
    def call(weights, grads, buffers, rule, *options):
        holders = [Holder(data=w, grad=g) for w, g in zip(weights, grads, strict=True)]
        states = {holder: {"kept": b} for holder, b in zip(holders, buffers, strict=True)}
        recipe = k.UpdateRecipe(rule, [("kept", 0), ("new", 1)], (), lambda: ((), 0, 1, [0.5] * 8))
        gradients = k.Gradients(holders, writable=True)
        k.update_parameters(gradients, [recipe] * len(holders), states, k.Clips(*options))
        labelled = [gradients.label_of(i) != "" for i in range(len(gradients.arrays))]
        return gradients.weights(), [list(state.values()) for state in states.values()], labelled

    weights = array_list(s)
    grads, buffers = [tuple(abs(s.floats(*w.shape))[...] for w in weights) for _ in "gb"]
    rule = s.choice(["sgd", "asgd", "adam", "adamax", "adagrad", "adadelta", "rmsprop", "rprop"])
    return call, weights, grads, buffers, rule, *clip_options(s, weights)


@case
def cumulative(s):
    shape = s.shape(3)
    name, count = s.choice([("sum", 1), ("product", 1), ("horner", 2), ("logsumexp_grad", 3)])
    return k.cumulative, name, s.randint(0, 2), np.dtype("f8"), *[s.floats(*shape)] * count


@case
def extremes(s):
    return k.extremes, s.floats(*s.shape(2, least=1)), s.randint(0, 1), s.flag()


@case
def top_places(s):
    return k.top_places, s.floats(s.size(), 3 + s.size()), s.randint(0, 3), s.flag()


@case
def sorted_places(s):
    rows = s.size()
    return k.sorted_places, np.sort(s.floats(rows, s.size(1))), s.floats(rows, s.size()), s.flag()


@case
def gather(s):
    rows, size = s.size(), s.size(1)
    return k.gather, s.floats(rows, size), 1, s.integers(size, rows, s.size())


@case
def scatter(s):
    size, shape = s.size(1), s.shape(2)
    op, x = s.choice(["write", "add", "max", "min"]), s.floats(size, shape[1])
    return k.scatter, op, x, 0, s.integers(size, *shape), s.floats(*shape)


@case
def window_view(s):
    return k.window_view, s.floats(s.size(), 3 + s.size()), 1, s.randint(0, 3), s.size(1)


@case
def back_substitution(s):
    count, size = s.size(most=4), s.size(most=9)
    a = s.floats(count, size, size)
    return k.back_substitution, a + 9 * np.eye(size, dtype=a.dtype), s.floats(count, size, s.size())


@picky_case
def program(s):
    """A softmax of each row, with the table of operands as an argument."""

    def call(x, operands):
        row = [k.program_names()[0].index("softmax"), 3, 1, 1, 1, 5, 0, 2, 0, 0, 0, 0, 3, 0, 0, 0]
        formulas, out = np.empty((0, 7), np.int64), np.zeros(15, x.dtype)
        program = k.Program(np.array([row]), operands, formulas, np.array([15, 15]), 1, 0, x.dtype)
        return program.run((x, out), np.empty(0, np.uint64)), out

    return call, s.floats(3, 5), np.array([[1, 0, 5, 0, 0, 0, 1], [0, 0, 5, 0, 0, 0, 1]])
