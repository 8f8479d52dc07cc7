"""A table of a model's layers."""

from collections.abc import Iterator

from lucid._base.checks import check_int, check_optional_flag
from lucid._base.modes import enable_grad
from lucid._base.table import text_table
from lucid._capture.graph import Call
from lucid._engine import run_backward
from lucid._tensor import Tensor
from lucid._tensor.nesting import nested_tensors
from lucid.nn import Module
from lucid.nn._inference import inference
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


def _try_backward(model: Module, inputs: list[Tensor], keywords: dict[str, object]) -> None:
    with inference(model), enable_grad():
        outputs = [x for x in nested_tensors(model(*inputs, **keywords)) if x.requires_grad]
    if not outputs:
        raise ValueError("test_backward needs an output that requires a gradient, got none")
    roots = [x._root("test_backward") for x in outputs]
    targets = {x._root("test_backward") for x in model.parameters() if x.requires_grad}
    run_backward(roots, [x._seed("gradient", None) for x in outputs], targets=targets)


def summarize(
    model: Module,
    input_shape: InputShape,
    recurse: bool = True,
    truncate_from: int | None = None,
    test_backward: bool = False,
    do_eval: bool = False,
    **model_kwargs: object,
) -> None:
    """Print each layer's output shape, parameters and FLOPs, in the order of their calls.

    The model runs in eval mode, on zeros of `input_shape` and with `model_kwargs`. The shape
    includes the batch axis, and is a list of shapes for several inputs. A row's figures include
    those of the rows indented under it; without `recurse` there are none such. A multiply-add is
    two FLOPs. Layers after the first `truncate_from` are left out, though not from the total.
    `test_backward` tries a backward pass too, which changes no `.grad`. `do_eval` changes nothing,
    since values are always computed.
    """
    inputs = zeros_for(check_module("model", model), input_shape)
    recurse = check_optional_flag("recurse", recurse)
    limit = None if truncate_from is None else check_int("truncate_from", truncate_from, 0)
    check_optional_flag("do_eval", do_eval)
    if check_optional_flag("test_backward", test_backward):
        _try_backward(model, zeros_for(model, input_shape), model_kwargs)
    root = capture_module(model, inputs, model_kwargs).root
    rows = list(_rows(root, dict(model.named_modules()), recurse))
    if limit is not None and limit < len(rows):
        rows[limit:] = [[f"{len(rows) - limit} more", "", "", "", ""]]
    trainable = sum(each.size for each in model.parameters() if each.requires_grad)
    given = ["Input", "", shapes_text([x.shape for x in inputs]), "", ""]
    totals = [_row("Total", root, model), ["Trainable", "", "", f"{trainable:,}", ""]]
    print(text_table(_HEADER, [given, *rows], totals, text_columns=3))
