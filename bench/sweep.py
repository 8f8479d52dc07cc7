"""Times every public op against PyTorch, at three sizes: `python -m bench.sweep [PATTERN]`.

An op with a gradient is timed with its backward pass. The two libraries take short turns, and the
best turn of each counts, so that a noisy host does not decide. With `--half`, float16 is compared
with lucid's own float32 instead. Ratios above one favour lucid, or float16.
"""

import argparse
import re
import time
from types import SimpleNamespace

import numpy as np

import lucid
from bench.library import as_array, noise

SIDES = {"small": 8, "middling": 256, "large": 2000}
# For work that grows with the cube of the side.
CUBIC_SIDES = {"small": 8, "middling": 64, "large": 400}
LOSING = 0.8
# Seconds before a turn, for the other library's idle threads to stop spinning.
PAUSE = 0.008

# Each case is an expression, followed after " | " by PyTorch's if that differs. `m` is the library,
# `n` the side, and the other names are the tensors of `OPERANDS`.
CASES = """
    a + b; a - b; a * b; a / b; a + 2; a * row; a + column; a + b.T; -a
    a // p | a.div(p, rounding_mode="floor")
    a % p; p ** 2; p ** 1.7; p ** b; 2 ** a; m.maximum(a, b); m.minimum(a, b); a.clip(-0.5, 0.5)
    m.where(mask, a, b); a.masked_fill(mask, 0.0); m.logaddexp(a, b); m.atan2(a, b)
    a.abs(); a.sign(); a.square(); a.cube() | a ** 3; p.sqrt(); p.rsqrt(); p.reciprocal()
    a.exp(); a.expm1(); p.log(); p.log2(); p.log1p(); a.sin(); a.cos(); a.tan(); a.arcsin()
    a.arccos(); a.arctan(); a.sinh(); a.cosh(); a.tanh(); a.sigmoid(); a.erf(); a.floor()
    a.ceil(); a.round(); a.round(decimals=2); a.nan_to_num()
    a < b; a > 0.5; a == b; i == j; a.isnan(); a.isinf(); a.isfinite(); ~mask; mask & mask.T
    mask.any(1); mask.all(0); i ^ j; i + j; i * 3; i // 7; i % 7; i * 0.5; i.sum(); mask.sum()
    i.max(1) | i.amax(1); i.cumsum(1)
    a.clone(); a.double(); a.half(); a.long(); a.bool(); i.float(); mask.float()
    m.zeros_like(a); m.full_like(a, 2.0); m.ones(n, n); m.arange(n * n); m.eye(n)
    m.linspace(0, 1, n * n)
    a.sum(); a.sum(0); a.sum(1); a.mean(); a.mean(1); a.var(1, correction=1); a.std(0)
    a.logsumexp(1); near.prod(1); near.prod(0); a.max(); a.max(0) | a.max(0)[0]
    a.min(1) | a.min(1)[0]; a.argmax(); a.argmax(0); a.argmin(1)
    a.cumsum(0); a.cumsum(1); line.cumsum(0); near.cumprod(0); near.cumprod(1)
    a.logcumsumexp(0); a.logcumsumexp(1); a.cummax(0); a.cummin(1)
    a.sort(1); a.argsort(0); i.sort(1); a.topk(5, 0); a.topk(5, 1); a.topk(n // 2, 1)
    a.median(); a.median(1); a.quantile(0.3, 1); m.searchsorted(edges, a); i.unique()
    mask.nonzero(); i.ravel().bincount(); m.histogram(fixed, 10)[0]
    a.gather(0, i); a.gather(1, i); a.scatter_add(0, i, b); a.scatter_add(1, i, b)
    a.scatter(1, order, b); a.scatter_reduce(1, i, b, "amax"); a.scatter_reduce(0, i, b, "mean")
    a.scatter_reduce(1, i, near, "prod"); a.index_add(0, i[0], b); a.index_add(1, i[0], b)
    a[1]; a[:, ::2]; a[i[0]]; a[:, i[0]]; a[i, j]; a[mask]
    fixed.reshape(-1); a.T.reshape(-1); fixed.flatten(); fixed.unsqueeze(0); fixed.swapaxes(0, 1)
    row.broadcast_to((n, n)); a.flip((0,)); a.flip((1,)); a.roll(3, 1); a.tril(); a.triu(1)
    a.pad(2) | m.nn.functional.pad(a, (2, 2, 2, 2)); a.tile((2, 1)); a.diagonal(); m.diag(row)
    a.repeat(2, 1) | a.repeat_interleave(2, 1); a.unfold(1, 4, 2); m.trace(a)
    m.concatenate([a, b], 1); m.stack([a, b]); a.chunk(4, 1); a.unbind(0)
    m.outer(row, row); m.dot(line, line); a @ row
    m.linalg.norm(a, None); m.linalg.norm(a, 1, 1)
    m.special.gammaln(p); m.special.digamma(p); m.special.polygamma(1, p); m.special.erfc(a)
    m.special.erfinv(a * 0.9); m.special.erfcx(a); m.special.log_ndtr(a); m.special.i0(a)
    m.special.logit(p / 3); m.special.xlogy(a, p); m.special.entr(p); m.special.sinc(a)
    m.fft.rfft(a).abs(); m.fft.irfft(m.fft.rfft(a)); m.fft.fft2(a).abs()
    m.stft(line, 16, 8, window=m.hann_window(16), return_complex=True).abs()
    F.prelu(a, row); F.glu(a); F.cosine_similarity(a, b); F.pairwise_distance(a, b)
    F.normalize(a); F.pixel_shuffle(a.reshape(4, n // 2, n // 2), 2)
    m.nn.Unfold(2, stride=1, padding=0)(a[None, None])
    F.fold(a.reshape(1, 4, -1), (n, n), 2, 1, 0, 2)
    F.embedding_bag(i[:, :8], a); F.embedding_bag(i[:, :8], a, mode="max")
    F.gaussian_nll_loss(a, b, p); F.poisson_nll_loss(a, p); F.triplet_margin_loss(a, b, p)
    F.margin_ranking_loss(a, b, signs); F.hinge_embedding_loss(a, signs)
    F.soft_margin_loss(a, signs); F.multi_margin_loss(a, i[0])
    F.multilabel_soft_margin_loss(a, mask.float()); F.cosine_embedding_loss(a, b, signs[0])
"""
CUBIC_CASES = """
    a @ b; m.inner(a, b); m.tensordot(a, b, 1); m.cdist(a, b); m.cdist(a, b, 1)
    m.einops.einsum("ij,kj->ik", a, b) | m.einsum("ij,kj->ik", a, b); m.linalg.matrix_power(s, 3)
    m.linalg.inv(s); m.linalg.det(s); m.linalg.slogdet(s)[1]; m.linalg.solve(s, b)
    m.linalg.solve_triangular(s, b, upper=False); m.linalg.cholesky(s); m.linalg.qr(s)[1]
    m.linalg.svd(s)[1]; m.linalg.pinv(s); m.linalg.eigh(s)[0]; m.linalg.eigvalsh(s)
    m.linalg.lstsq(s, b)[0]
"""
# These layers have their own benchmarks against PyTorch, and are here for float16.
HALF_CASES = """
    F.relu(a); F.gelu(a); F.softmax(a, 1); F.layer_norm(a, (n,)); F.dropout(a, 0.1)
    F.cross_entropy(a, i[0]); F.mse_loss(a, b); F.embedding(i[0], a)
"""


def positions(seed, n):
    return np.random.default_rng(seed).integers(n, size=(n, n))


OPERANDS = {
    "a": lambda n: noise(1, n, n),
    "b": lambda n: noise(2, n, n),
    "p": lambda n: noise(3, n, n) + 1.5,
    "near": lambda n: 1 + noise(4, n, n) / 100,
    "s": lambda n: np.eye(n, dtype="float32") + (noise(5, n, n) + noise(5, n, n).T) / (4 * n),
    "row": lambda n: noise(6, n),
    "column": lambda n: noise(7, n, 1),
    "line": lambda n: noise(8, n * n),
    # For views, whose gradient in PyTorch would be the seed itself, with no copy.
    "fixed": lambda n: noise(14, n, n),
    "edges": lambda n: np.sort(noise(9, n)),
    "signs": lambda n: np.sign(noise(15, n, n)),
    "mask": lambda n: noise(10, n, n) > 0,
    "i": lambda n: positions(11, n),
    "j": lambda n: positions(12, n),
    "order": lambda n: noise(13, n, n).argsort(),
}


def scope_for(library, side, dtype="float32"):
    scope = {"m": library, "F": library.nn.functional, "n": side}
    for name, make in OPERANDS.items():
        values = make(side)
        is_float = values.dtype.kind == "f"
        values = values.astype(dtype) if is_float else values
        scope[name] = library.tensor(
            values, requires_grad=is_float and name not in ("fixed", "edges", "signs")
        )
    return scope


def step_for(expression, scope):
    """A function that runs the case, and the case's first result."""
    function = eval(f"lambda: {expression}", scope)
    leaves = [scope[name] for name in function.__code__.co_names if name in OPERANDS]

    def first():
        out = function()
        return out[0] if isinstance(out, tuple) else out

    out = first()
    if not out.requires_grad:
        return SimpleNamespace(run=function, out=out)
    seed = scope["m"].ones_like(out)

    def run():
        for leaf in leaves:
            leaf.grad = None
        first().backward(gradient=seed)

    return SimpleNamespace(run=run, out=out)


def best_times(steps, seconds, turns):
    best = [np.inf] * len(steps)
    for _ in range(turns):
        for side, step in enumerate(steps):
            time.sleep(PAUSE)
            start, runs = time.perf_counter(), 0
            while (before := time.perf_counter()) - start < seconds or runs < 2:
                step.run()
                best[side], runs = min(best[side], time.perf_counter() - before), runs + 1
    return best


def listed(cases):
    return [case.strip() for case in re.split(r"[;\n]", cases) if case.strip()]


def measure(case, scopes, options):
    """Our time and the peer's."""
    ours, _, theirs = case.partition(" | ")
    expressions = ours, ours if options.half else theirs or ours
    steps = [step_for(*pair) for pair in zip(expressions, scopes, strict=True)]
    if not options.half:
        found, expected = (as_array(step.out).astype(float) for step in steps)
        difference = np.linalg.norm(abs(found) - abs(expected))
        if not difference <= 1e-3 * np.linalg.norm(expected):
            raise SystemExit(f"{case}: the two libraries' results differ")
    return best_times(steps, options.seconds, options.turns)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for cases")
    parser.add_argument("--sizes", nargs="+", default=list(SIDES), choices=SIDES)
    parser.add_argument("--half", action="store_true", help="float16 against our float32")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3, help="that each library gets")
    parser.add_argument("--seconds", type=float, default=0.02, help="of one turn")
    options = parser.parse_args()
    peer = lucid if options.half else __import__("torch")
    for library in (lucid, peer):
        library.set_num_threads(options.threads)

    print(f"{'':46}" + "".join(f"{size:>20}" for size in options.sizes))
    ratios, dtype = [], "float16" if options.half else "float32"
    for cases, sides in ((CASES + HALF_CASES * options.half, SIDES), (CUBIC_CASES, CUBIC_SIDES)):
        chosen = [case for case in listed(cases) if re.search(options.pattern, case)]
        sizes = [sides[size] for size in options.sizes if chosen]
        scopes = [(scope_for(lucid, side, dtype), scope_for(peer, side)) for side in sizes]
        for case in chosen:
            times = [measure(case, pair, options) for pair in scopes]
            ratios += [theirs / ours for ours, theirs in times]
            cells = [f"{ours * 1e6:11.0f} µs {theirs / ours:5.2f}" for ours, theirs in times]
            print(f"{case.partition(' | ')[0]:46}{''.join(cells)}", flush=True)
    losing = sum(ratio < LOSING for ratio in ratios)
    print(f"median {np.median(ratios):.2f}; {losing} of {len(ratios)} under {LOSING}")


if __name__ == "__main__":
    main()
