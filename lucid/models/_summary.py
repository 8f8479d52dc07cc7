"""A table of a model's layers."""

from collections.abc import Iterator, Sequence

from lucid._base.table import text_table
from lucid.nn import Module
from lucid.nn._module import check_module
from lucid.nn._trace import Call, Trace, shapes_text, zeros_for

__all__ = ["summarize"]

_HEADER = ("Layer", "Type", "Output shape", "Parameters", "FLOPs")


def _row(label: str, call: Call) -> list[str]:
    parameters, flops = call.module.parameter_size, sum(step.flops for step in call.steps())
    kind = type(call.module).__name__
    return [label, kind, shapes_text(call.output_shapes), f"{parameters:,}", f"{flops:,}"]


def _rows(parent: Call, recurse: bool, indent: str = "") -> Iterator[list[str]]:
    for call in parent.calls:
        yield _row(indent + call.path.removeprefix(f"{parent.path}."), call)
        if recurse:
            yield from _rows(call, recurse, indent + "  ")


def summarize(
    model: Module, input_shape: Sequence[int] | Sequence[Sequence[int]], recurse: bool = True
) -> None:
    """Print each layer's output shape, parameters and FLOPs, in the order of their calls.

    The model runs once, in eval mode, on zeros of `input_shape`. That includes the batch axis, and
    is a list of shapes for several inputs. A row's figures include those of the rows indented under
    it; without `recurse` there are none such. A multiply-add is two FLOPs.
    """
    inputs = zeros_for(check_module("model", model), input_shape)
    root = Trace(model, inputs, {}).root
    trainable = sum(each.size for each in model.parameters() if each.requires_grad)
    given = ["Input", "", shapes_text([x.shape for x in inputs]), "", ""]
    totals = [_row("Total", root), ["Trainable", "", "", f"{trainable:,}", ""]]
    print(text_table(_HEADER, [given, *_rows(root, recurse)], totals, text_columns=3))
