"""Autograd: the one gate that ops pass, the graph that it records, and the backward pass."""

from lucid._engine._native import (
    Dropped,
    Node,
    TensorBase,
    after_hooks,
    apply,
    attached,
    backward_order,
    define_device,
    define_tensor,
    output_node,
    outside_ops,
    stamp,
    wrap,
    written_after,
)
from lucid._engine.custom import Custom
from lucid._engine.errors import BackwardError, call_site, warn_user
from lucid._engine.passes import announce_targets, at_end_of_pass, run_backward
from lucid._engine.watchers import Watcher, watching

__all__ = [
    "BackwardError",
    "Custom",
    "Dropped",
    "Node",
    "TensorBase",
    "Watcher",
    "after_hooks",
    "announce_targets",
    "apply",
    "at_end_of_pass",
    "attached",
    "backward_order",
    "call_site",
    "define_device",
    "define_tensor",
    "output_node",
    "outside_ops",
    "run_backward",
    "stamp",
    "warn_user",
    "watching",
    "wrap",
    "written_after",
]
