"""Nested containers as their leaves and a description of the nesting."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lucid.torch._errors import missing_from

__all__ = [
    "Context",
    "LeafSpec",
    "MappingKey",
    "PyTree",
    "TreeSpec",
    "register_pytree_node",
    "tree_all",
    "tree_any",
    "tree_flatten",
    "tree_iter",
    "tree_leaves",
    "tree_map",
    "tree_map_",
    "tree_map_only",
    "tree_structure",
    "tree_unflatten",
]

PyTree = Any
Context = Any
_IsLeaf = Callable[[Any], bool] | None


class MappingKey(NamedTuple):
    """A step of a path, into a dict."""

    key: Any


class _Node(NamedTuple):
    flatten_fn: Callable[[Any], tuple[list[Any], Context]]
    unflatten_fn: Callable[[Iterable[Any], Context], Any]


def _dict_flatten(mapping: Any) -> tuple[list[Any], Context]:
    return list(mapping.values()), list(mapping)


def _dict_flatten_with_keys(mapping: Any) -> tuple[list[tuple[MappingKey, Any]], Context]:
    return [(MappingKey(key), value) for key, value in mapping.items()], list(mapping)


def _dict_unflatten(values: Iterable[Any], keys: Context) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


SUPPORTED_NODES: dict[Any, _Node] = {
    tuple: _Node(lambda x: (list(x), None), lambda values, _: tuple(values)),
    list: _Node(lambda x: (list(x), None), lambda values, _: list(values)),
    deque: _Node(lambda x: (list(x), x.maxlen), deque),
    NamedTuple: _Node(lambda x: (list(x), type(x)), lambda values, cls: cls._make(values)),
    dict: _Node(_dict_flatten, _dict_unflatten),
    OrderedDict: _Node(_dict_flatten, lambda *parts: OrderedDict(_dict_unflatten(*parts))),
    defaultdict: _Node(
        lambda x: (list(x.values()), [x.default_factory, list(x)]),
        lambda values, context: defaultdict(context[0], _dict_unflatten(values, context[1])),
    ),
}


def register_pytree_node(cls: type, flatten_fn: Any, unflatten_fn: Any, **for_export: Any) -> None:
    """Treat `cls` as a container, with `flatten_fn(x)` giving (children, context)."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as a pytree node")
    SUPPORTED_NODES[cls] = _Node(flatten_fn, unflatten_fn)


_register_pytree_node = register_pytree_node


def _get_node_type(tree: PyTree) -> Any:
    return NamedTuple if isinstance(tree, tuple) and hasattr(tree, "_fields") else type(tree)


@dataclass
class TreeSpec:
    """How leaves are nested. A leaf has the type None."""

    type: Any = None
    context: Context = None
    children_specs: list[TreeSpec] = field(default_factory=list)

    @property
    def num_leaves(self) -> int:
        """How many leaves it holds."""
        return 1 if self.is_leaf() else sum(child.num_leaves for child in self.children_specs)

    @property
    def num_children(self) -> int:
        """How many parts it holds directly."""
        return len(self.children_specs)

    def is_leaf(self) -> bool:
        """Return whether it stands for a single leaf."""
        return self.type is None

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """Return the parts of `tree` that lie where this has leaves."""
        if self.is_leaf():
            return [tree]
        if isinstance(tree, dict) and self.type in (dict, OrderedDict):
            fits, parts = set(tree) == set(self.context), [tree.get(key) for key in self.context]
        elif fits := _get_node_type(tree) is self.type:
            parts = SUPPORTED_NODES[self.type].flatten_fn(tree)[0]
        if not fits or len(parts) != self.num_children:
            raise ValueError(f"the tree must be nested as {self}, got {tree!r}")
        pairs = zip(self.children_specs, parts, strict=True)
        return [leaf for child, part in pairs for leaf in child.flatten_up_to(part)]

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """Return the leaves, nested in this way."""
        if len(leaves := list(leaves)) != self.num_leaves:
            raise ValueError(f"leaves must be {self.num_leaves}, got {len(leaves)}")
        return self._filled(iter(leaves))

    def _filled(self, leaves: Iterator[Any]) -> PyTree:
        if self.is_leaf():
            return next(leaves)
        parts = [child._filled(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(parts, self.context)


LeafSpec = TreeSpec


def _described(tree: PyTree, leaves: list[Any], is_leaf: _IsLeaf) -> TreeSpec:
    kind = _get_node_type(tree)
    if kind not in SUPPORTED_NODES or (is_leaf is not None and is_leaf(tree)):
        leaves.append(tree)
        return TreeSpec()
    parts, context = SUPPORTED_NODES[kind].flatten_fn(tree)
    return TreeSpec(kind, context, [_described(part, leaves, is_leaf) for part in parts])


def tree_flatten(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """Return the leaves, depth first, and their nesting."""
    leaves: list[Any] = []
    return leaves, _described(tree, leaves, is_leaf)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """Undo `tree_flatten`."""
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: _IsLeaf = None) -> list[Any]:
    """Return the leaves, depth first."""
    return tree_flatten(tree, is_leaf)[0]


def tree_iter(tree: PyTree, is_leaf: _IsLeaf = None) -> Iterator[Any]:
    """Iterate over the leaves."""
    return iter(tree_leaves(tree, is_leaf))


def tree_structure(tree: PyTree, is_leaf: _IsLeaf = None) -> TreeSpec:
    """Return the nesting."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(
    func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None
) -> PyTree:
    """Apply `func` to each leaf, and to what the other trees have in its place."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(
    func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None
) -> PyTree:
    """Like `tree_map`, but return the tree itself."""
    tree_map(func, tree, *rests, is_leaf=is_leaf)
    return tree


def tree_map_only(
    types: Any, /, func: Callable[[Any], Any], tree: PyTree, is_leaf: _IsLeaf = None
) -> PyTree:
    """`tree_map` for the leaves of some types, or for those that a function accepts."""
    is_test = callable(types) and not isinstance(types, type)
    chosen = types if is_test else lambda leaf: isinstance(leaf, types)
    return tree_map(lambda leaf: func(leaf) if chosen(leaf) else leaf, tree, is_leaf=is_leaf)


def tree_all(pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Return whether `pred` holds for all leaves."""
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Callable[[Any], bool], tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Return whether `pred` holds for some leaf."""
    return any(map(pred, tree_leaves(tree, is_leaf)))


__getattr__ = missing_from("torch.utils._pytree")
