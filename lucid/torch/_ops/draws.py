"""Random tensors. They come from lucid's stream, so the numbers differ from PyTorch's."""

from __future__ import annotations

import math
import os
from typing import Any, Self, Unpack

import numpy as np

import lucid
from lucid import Tensor, random
from lucid._base.axes import Sizes
from lucid._base.generator import Generator as LucidGenerator
from lucid._engine import apply
from lucid._ops import draws, variates
from lucid.torch._bridge import unwrap, wrap
from lucid.torch._errors import refuse
from lucid.torch._ops.arithmetic import flat_in
from lucid.torch._ops.creation import INT64, Options, chosen, finished, number, shape_from
from lucid.torch._ops.matrices import qr, svd
from lucid.torch._ops.products import adjoint
from lucid.torch._ops.table import both, function, method
from lucid.torch._types import CPU, MPS, DType, check_device, dtype_of
from lucid.torch._writes import assign

_SEEDS = 1 << 64
_FIRST_SEED = 67280421310721
_WORD = 16


def _packed(state: dict[str, Any]) -> Tensor:
    words = (*state["state"].values(), state["has_uint32"], state["uinteger"])
    return Tensor(np.array(bytearray(b"".join([word.to_bytes(_WORD) for word in words]))))


def _unpacked(packed: Tensor) -> dict[str, Any]:
    if packed.shape != (4 * _WORD,) or packed.data.dtype != np.uint8:
        raise RuntimeError(f"a random state must come from this layer, got shape {packed.shape}")
    state, step, has_half, half = [int.from_bytes(x) for x in packed.numpy().reshape(4, _WORD)]
    numbers = {"state": state, "inc": step}
    return {"bit_generator": "PCG64", "state": numbers, "has_uint32": has_half, "uinteger": half}


class Generator:
    """A random stream of its own. `_lucid` is lucid's generator, or None for the shared one."""

    __module__ = "lucid.torch"

    def __init__(self, device: Any = "cpu") -> None:
        self.device = MPS if check_device(device) == "gpu" else CPU
        self._lucid: LucidGenerator | None = LucidGenerator(_FIRST_SEED)

    def manual_seed(self, seed: int) -> Self:
        """Start again from `seed`, and return this generator."""
        (random.seed if self._lucid is None else self._lucid.manual_seed)(int(seed) % _SEEDS)
        return self

    def seed(self) -> int:
        """Start again from a seed that the operating system gives, and return it."""
        return self.manual_seed(int.from_bytes(os.urandom(7))).initial_seed()

    def initial_seed(self) -> int:
        """Return the seed that the stream last started from."""
        seed = random.get_seed() if self._lucid is None else self._lucid.initial_seed()
        return self.seed() if seed is None else seed

    def get_state(self) -> Any:
        """Return the state as a tensor of bytes."""
        return wrap(_packed((self._lucid or random).get_state()))

    def set_state(self, new_state: object) -> Self:
        """Continue from a state that `get_state` gave."""
        (self._lucid or random).set_state(_unpacked(unwrap(new_state)))
        return self


default_generator = Generator()
default_generator._lucid = None


def source(generator: Generator | None) -> LucidGenerator | None:
    """What lucid's functions take for a `generator` argument."""
    if generator is not None and not isinstance(generator, Generator):
        raise TypeError(f"generator must be a torch.Generator or None, got {generator!r}")
    return None if generator is None else generator._lucid


def _uniform(shape: Sizes, dtype: DType, generator: Generator | None) -> Tensor:
    if dtype.kind == "c":
        real, imag = _uniform((2, *np.atleast_1d(shape)), np.finfo(dtype).dtype, generator)
        return real + imag * 1j
    return random.rand(shape, dtype=dtype, generator=source(generator))


def _normal(shape: tuple[int, ...], dtype: DType, generator: Generator | None) -> Tensor:
    if dtype.kind == "c":
        real, imag = _normal((2, *shape), np.finfo(dtype).dtype, generator)
        return (real + imag * 1j) * math.sqrt(0.5)
    if generator is None and dtype.kind == "f":
        return apply(draws.normal, 0.0, 1.0, shape=tuple(shape), dtype=dtype)
    return random.randn(shape, dtype=dtype, generator=source(generator))


@function()
def rand(
    *sizes: Sizes,
    size: Sizes | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return finished(_uniform(shape_from(sizes, size), chosen(options), generator), options)


@function()
def randn(
    *sizes: Sizes,
    size: Sizes | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    return finished(_normal(shape_from(sizes, size), chosen(options), generator), options)


@function()
def rand_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    return finished(_uniform(input.shape, chosen(options, input.data.dtype), generator), options)


@function()
def randn_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    return finished(_normal(input.shape, chosen(options, input.data.dtype), generator), options)


@function()
def randint(
    *args: Any,
    low: int = 0,
    high: int | None = None,
    size: Sizes | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    given: list[Any] = [*args, *[x for x in (high, size) if x is not None]]
    if len(given) not in (2, 3):
        raise TypeError("randint takes an optional low, a high and a size")
    low, top, shape = [low, *given][-3:]
    dtype = chosen(options, INT64)
    drawn = random.randint(number(low), number(top), shape, generator=source(generator))
    return finished(drawn.astype(dtype), options)


@function()
def randint_like(input: Tensor, *args: int, dtype: Any = None, **options: Any) -> Tensor:
    return randint(*args, size=input.shape, dtype=dtype or dtype_of(input.data.dtype), **options)


@function()
def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    dtype = chosen(options, INT64)
    return finished(random.permutation(number(n), dtype, generator=source(generator)), options)


@function()
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Sizes | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    model = next((x.data.dtype for x in (mean, std) if isinstance(x, Tensor)), None)
    dtype = chosen(options, model)
    drawn = random.normal(mean, std, size, dtype=dtype, generator=source(generator))
    return finished(flat_in(drawn, mean, std), options)


@both()
def bernoulli(
    input: Tensor, p: float | None = None, *, generator: Generator | None = None
) -> Tensor:
    chances = input if p is None else lucid.full(input.shape, float(p))
    return random.bernoulli(chances, generator=source(generator)).astype(input.data.dtype)


@both()
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    return random.multinomial(input, num_samples, replacement, generator=source(generator))


@method()
def bernoulli_(
    input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> Tensor:
    chances = (p if isinstance(p, Tensor) else Tensor(float(p))).broadcast_to(input.shape)
    return assign(input, ..., bernoulli(chances, generator=generator))


@method()
def uniform_(
    input: Tensor, a: float = 0, to: float = 1, *, generator: Generator | None = None, **bounds: Any
) -> Tensor:
    low, high, dtype = number(bounds.pop("from", a)), number(to), input.data.dtype
    if bounds:
        raise TypeError(f"uniform_ got an unexpected keyword argument {min(bounds)!r}")
    if dtype.kind == "c":
        drawn = _uniform(input.shape, dtype, generator) * (high - low) + complex(low, low)
    else:
        drawn = random.uniform(low, high, input.shape, dtype=dtype, generator=source(generator))
    return assign(input, ..., drawn)


@method()
def normal_(
    input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    if not number(std) >= 0:
        raise RuntimeError(f"std must be at least 0, got {std}")
    drawn = _normal(input.shape, input.data.dtype, generator)
    return assign(input, ..., drawn.mul_(number(std)).add_(number(mean)))


@method()
def random_(
    input: Tensor, *bounds: int | None, to: int | None = None, generator: Generator | None = None
) -> Tensor:
    dtype = input.data.dtype
    low, high = (0, None, *bounds)[-2:] if len(bounds) == 2 else (0, *bounds, None)[:2]
    if to is not None:
        low, high = high or 0, to
    if high is None and dtype.kind == "f":
        high = 2 ** (np.finfo(dtype).nmant + 1) + 1
    elif high is None:
        high = 2 if dtype.kind == "b" else min(np.iinfo(dtype).max, 2**63 - 1) + 1
    drawn = random.randint(low or 0, high, input.shape, generator=source(generator))
    return assign(input, ..., drawn)


def _open_uniform(input: Tensor, generator: Generator | None) -> Tensor:
    """Draws from (0, 1) in float64, whose logarithms are finite and not zero."""
    return _uniform(input.shape, np.dtype(np.float64), generator).maximum(2.0**-54)


@method()
def exponential_(input: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    if not lambd > 0:
        raise RuntimeError(f"lambd must be positive, got {lambd}")
    return assign(input, ..., _open_uniform(input, generator).log() / -lambd)


@method()
def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    if not 0 < p < 1:
        raise RuntimeError(f"p must be in (0, 1), got {p}")
    return assign(input, ..., (_open_uniform(input, generator).log() / math.log1p(-p)).ceil())


@method()
def cauchy_(
    input: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
) -> Tensor:
    angles = (_open_uniform(input, generator) - 0.5) * math.pi
    return assign(input, ..., angles.tan() * sigma + median)


@method()
def log_normal_(
    input: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    return assign(
        input, ..., (_normal(input.shape, input.data.dtype, generator) * std + mean).exp()
    )


@function()
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    refuse("poisson", generator=source(generator))
    return apply(variates.poisson, input)


@function()
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    refuse("binomial", generator=source(generator))
    return apply(variates.binomial, count, prob)


@function("_standard_gamma")
def standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    refuse("_standard_gamma", generator=source(generator))
    drawn = apply(variates.log_gamma_variate, input.double()).exp()
    return drawn.maximum(float(np.finfo(input.data.dtype).tiny)).astype(input.data.dtype)


@function()
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The SVD within a random subspace that `niter` power iterations have turned."""
    x = A if M is None else A - M
    basis = qr(x @ _normal((x.shape[-1], 6 if q is None else q), x.data.dtype, None)).Q
    for _ in range(2 if niter is None else niter):
        basis = qr(x @ qr(adjoint(x) @ basis).Q).Q
    u, s, vh = svd(adjoint(basis) @ x, False)
    return basis @ u, s, adjoint(vh)


@function()
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    rank = min(6, *A.shape[-2:]) if q is None else q
    if not 0 <= rank <= min(A.shape[-2:]):
        raise ValueError(f"q must be in [0, {min(A.shape[-2:])}], got {q}")
    return svd_lowrank(A, rank, niter, A.mean(-2, True) if center else None)
