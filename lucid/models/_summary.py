"""A table of a model's layers."""

from collections.abc import Iterator

from lucid._base.table import text_table
from lucid._capture.graph import Call
from lucid.nn import Module
from lucid.nn._module import check_module
from lucid.nn._trace import InputShape, capture_module, shapes_text, zeros_for

__all__ = ["summarize"]

_HEADER = ("Layer", "Type", "Output shape", "Parameters", "FLOPs")


def _row(label: str, call: Call, module: Module) -> list[str]:
    parameters, flops = module.parameter_size, sum(step.flops for step in call.steps())
    kind = type(module).__name__
    return [label, kind, shapes_text(call.output_shapes), f"{parameters:,}", f"{flops:,}"]


def _rows(
    parent: Call, modules: dict[str, Module], recurse: bool, indent: str = ""
) -> Iterator[list[str]]:
    for call in parent.calls:
        yield _row(indent + call.path.removeprefix(f"{parent.path}."), call, modules[call.path])
        if recurse:
            yield from _rows(call, modules, recurse, indent + "  ")


def summarize(model: Module, input_shape: InputShape, recurse: bool = True) -> None:
    """Print each layer's output shape, parameters and FLOPs, in the order of their calls.

    The model runs once, in eval mode, on zeros of `input_shape`. That includes the batch axis, and
    is a list of shapes for several inputs. A row's figures include those of the rows indented under
    it; without `recurse` there are none such. A multiply-add is two FLOPs.
    """
    inputs = zeros_for(check_module("model", model), input_shape)
    root = capture_module(model, inputs, {}).root
    trainable = sum(each.size for each in model.parameters() if each.requires_grad)
    given = ["Input", "", shapes_text([x.shape for x in inputs]), "", ""]
    totals = [_row("Total", root, model), ["Trainable", "", "", f"{trainable:,}", ""]]
    print(
        text_table(
            _HEADER,
            [given, *_rows(root, dict(model.named_modules()), recurse)],
            totals,
            text_columns=3,
        )
    )
