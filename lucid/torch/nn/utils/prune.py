"""Pruning: a parameter `name` becomes `{name}_orig` times the buffer `{name}_mask`."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

import lucid.torch as torch
from lucid.torch._errors import missing_from
from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules.module import Module

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]
__getattr__ = missing_from("torch.nn.utils.prune")

_M = TypeVar("_M", bound=Module)


def _hook_on(module: Module, name: str) -> tuple[int, Any]:
    for number, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return number, hook
    return -1, None


def _scores_for(tensor: Tensor, scores: Tensor | None) -> Tensor:
    if scores is not None and scores.shape != tensor.shape:
        raise AssertionError(
            f"importance_scores must have shape {tensor.shape}, got {scores.shape}"
        )
    return tensor if scores is None else scores


class BasePruningMethod:
    """A forward pre-hook that masks one parameter. Subclasses define `compute_mask`.

    `PRUNING_TYPE` says what that is shown when the parameter is pruned again: the entries that are
    left ("unstructured"), the slices along `dim` that are left ("structured"), or all ("global").
    """

    PRUNING_TYPE: str
    _tensor_name: str

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Return `default_mask`, with more zeros where the scores `t` ask for them."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_mask")

    def apply_mask(self, module: Module) -> Tensor:
        """Return the masked parameter."""
        whole = getattr(module, f"{self._tensor_name}_orig")
        return whole * getattr(module, f"{self._tensor_name}_mask").to(whole.dtype)

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Any = None, **kwargs: Any
    ) -> "BasePruningMethod":
        """Prune with `cls(*args, **kwargs)`, on top of any earlier pruning, and return the hook."""
        hook, tensor = cls(*args, **kwargs), getattr(module, name)
        hook._tensor_name = name
        number, earlier = _hook_on(module, name)
        old = torch.ones_like(tensor) if earlier is None else getattr(module, f"{name}_mask")
        if earlier is not None:
            methods = earlier if isinstance(earlier, PruningContainer) else [earlier]
            hook = PruningContainer(*methods, hook)
        mask = hook.compute_mask(_scores_for(tensor, importance_scores), old.detach().clone())
        if earlier is None:
            module.register_parameter(f"{name}_orig", tensor)
            del module._parameters[name]
        else:
            del module._forward_pre_hooks[number]
        module.register_buffer(f"{name}_mask", mask)
        hook(module, ())
        module.register_forward_pre_hook(hook)
        return hook

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """Return a pruned copy of a tensor."""
        mask = torch.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores_for(t, importance_scores), mask)

    def remove(self, module: Module) -> None:
        """Make the masked values a plain parameter again."""
        name = self._tensor_name
        parameter = getattr(module, f"{name}_orig")
        parameter.data = self.apply_mask(module).data
        for ending in ("", "_orig", "_mask"):
            delattr(module, name + ending)
        setattr(module, name, parameter)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one parameter, in their order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Add a method for the same parameter."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"method must be a BasePruningMethod, got {type(method).__name__}")
        if (
            name := vars(self).setdefault("_tensor_name", method._tensor_name)
        ) != method._tensor_name:
            raise ValueError(f"method must prune {name!r}, got one for {method._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, index: int) -> BasePruningMethod:
        return self._pruning_methods[index]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Let the last method prune what the others have left."""
        method: Any = self[-1]
        mask, left = default_mask.to(t.dtype, copy=True), tuple[Any, ...]((...,))
        if method.PRUNING_TYPE == "unstructured":
            left = (mask == 1,)
        elif method.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * range(t.ndim)[method.dim], _slices(mask, method.dim).any(1))
        elif method.PRUNING_TYPE != "global":
            raise ValueError(
                "PRUNING_TYPE must be 'unstructured', 'structured' or 'global', "
                f"got {method.PRUNING_TYPE!r}"
            )
        mask[left] = method.compute_mask(t[left], default_mask=mask[left]).to(mask.dtype)
        return mask


def _slices(t: Tensor, dim: int) -> Tensor:
    """A row for each slice along `dim`."""
    if t.ndim < 2:
        raise ValueError(f"structured pruning needs at least 2 axes, got shape {t.shape}")
    return t.movedim(dim, 0).flatten(1)


class _ByAmount(BasePruningMethod):
    """`amount` is a count if it is an integer, and else a share."""

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, Real):
            raise TypeError(f"amount must be an integer or a float, got {amount!r}")
        if amount < 0 or not (isinstance(amount, Integral) or amount <= 1):
            raise ValueError(f"amount must be a count or a share from 0 to 1, got {amount}")
        self.amount: Any = amount

    def _kept(self, scores: Tensor) -> Tensor:
        """False for the lowest of the scores."""
        size = scores.numel()
        count: Any = self.amount if isinstance(self.amount, Integral) else round(self.amount * size)
        if count > size:
            raise ValueError(f"amount must be at most the {size} that can be pruned, got {count}")
        kept = scores.new_ones(size, dtype=torch.bool)
        kept[scores.flatten().topk(count, largest=False).indices] = False
        return kept.view(scores.shape)


class _Structured(_ByAmount):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def _score(self, slices: Tensor) -> Tensor:
        raise NotImplementedError

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        kept = self._kept(self._score(_slices(t, self.dim)))
        return default_mask * kept.view(-1, *[1] * (t.ndim - 1)).movedim(0, self.dim)


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(_ByAmount):
    """Prunes entries at random."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * self._kept(torch.rand_like(t))


class L1Unstructured(_ByAmount):
    """Prunes the entries that are nearest to zero."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * self._kept(t.abs())


class RandomStructured(_Structured):
    """Prunes slices along `dim` at random."""

    def _score(self, slices: Tensor) -> Tensor:
        return torch.rand_like(slices[:, 0])


class LnStructured(_Structured):
    """Prunes the slices along `dim` with the least `n`-norm."""

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _score(self, slices: Tensor) -> Tensor:
        return slices.norm(self.n, 1)


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != t.shape:
            raise AssertionError(f"mask must have shape {t.shape}, got {self.mask.shape}")
        return default_mask * self.mask.to(default_mask.dtype)


def identity(module: _M, name: str) -> _M:
    """Give a parameter a mask of ones."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: _M, name: str, amount: float) -> _M:
    """Prune a count or a share of the entries that are left, at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: _M, name: str, amount: float, importance_scores: Tensor | None = None
) -> _M:
    """Prune a count or a share of the entries that are left, the smallest first."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: _M, name: str, amount: float, dim: int) -> _M:
    """Prune a count or a share of the slices along `dim` that are left, at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: _M,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Tensor | None = None,
) -> _M:
    """Prune a count or a share of the slices along `dim` that are left, by their `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: _M, name: str, mask: Tensor) -> _M:
    """Prune where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune the parameters, each given as (module, name), as if they were one."""
    method, places, given = pruning_method(**kwargs), list(parameters), importance_scores or {}
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"pruning_method must be unstructured, got a {method.PRUNING_TYPE} one")
    scores = [_scores_for(getattr(*place), given.get((place[0], place[1]))) for place in places]
    masks = [
        getattr(module, f"{name}_mask", torch.ones_like(each))
        for (module, name), each in zip(places, scores, strict=True)
    ]
    method._tensor_name = ""
    joined = [torch.cat([x.flatten() for x in parts]) for parts in (scores, masks)]
    masks = PruningContainer(method).compute_mask(*joined).split([x.numel() for x in scores])
    for place, mask, each in zip(places, masks, scores, strict=True):
        custom_from_mask(*place, mask.view(each.shape))


def remove(module: _M, name: str) -> _M:
    """Make a pruning permanent: the masked values become the parameter."""
    number, hook = _hook_on(module, name)
    if hook is None:
        raise ValueError(f"{name!r} is not pruned in this {type(module).__name__}")
    hook.remove(module)
    del module._forward_pre_hooks[number]
    return module


def is_pruned(module: Module) -> bool:
    """Return whether a parameter of the module or of one below it is pruned."""
    hooks = [hook for each in module.modules() for hook in each._forward_pre_hooks.values()]
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
