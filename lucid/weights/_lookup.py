"""Finding published weights by their model's name."""

from lucid.weights import _catalog, _lucid_dl
from lucid.weights._catalog import Weights
from lucid.weights._download import WeightEntry

__all__ = ["find", "get_enum", "list_available", "resolve"]

# An enum is named after its factory.
_BY_MODEL: dict[str, type[Weights]] = {
    name.removesuffix("_Weights").lower(): getattr(module, name)
    for module in (_catalog, _lucid_dl)
    for name in module.__all__
    if name.endswith("_Weights")
}


def list_available(model_key: str) -> list[str]:
    """Return the names of the weights published for a model such as "resnet_18", if any.

    The model's factory takes each of them as `weights`.
    """
    if not isinstance(model_key, str):
        raise TypeError(f"model_key must be a model's name, got {model_key!r}")
    return list(_BY_MODEL[model_key].__members__) if model_key in _BY_MODEL else []


def _none_published(model_key: str) -> str:
    return f"no weights are published for {model_key}, only for {', '.join(sorted(_BY_MODEL))}"


def get_enum(model_key: str) -> type[Weights]:
    """Return the enum of a model's published weights, or raise KeyError if it has none."""
    if not list_available(model_key):
        raise KeyError(_none_published(model_key))
    return _BY_MODEL[model_key]


def resolve(weights: Weights | WeightEntry | str, *, model_key: str | None = None) -> WeightEntry:
    """Return the `WeightEntry` of an enum's member, or of the member of that name for a model."""
    if isinstance(weights, str):
        if model_key is None:
            raise ValueError(f"model_key must name the model whose weights are called {weights!r}")
        members = get_enum(model_key).__members__
        if weights not in members:
            raise KeyError(f"weights must be one of {', '.join(members)}, got {weights!r}")
        return members[weights].entry
    if not isinstance(weights, Weights | WeightEntry):
        raise TypeError(f"weights must be a member of an enum or its name, got {weights!r}")
    return weights.entry if isinstance(weights, Weights) else weights


def find(model_key: str, name: str) -> Weights | None:
    """The weights that `list_available(model_key)` calls `name`, or None for any other name."""
    if name in list_available(model_key):
        return _BY_MODEL[model_key][name]
    if name == "DEFAULT":
        raise ValueError(f"{_none_published(model_key)}; pass the path of a file as `weights`")
    return None
