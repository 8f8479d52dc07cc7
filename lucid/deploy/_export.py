"""`export_onnx`."""

import os
from collections.abc import Callable
from pathlib import Path

from lucid.serialization._atomic import replacing

__all__ = ["export_onnx"]


def export_onnx(
    model: Callable[..., object],
    path: str | os.PathLike[str],
    *example_inputs: object,
    **example_keywords: object,
) -> None:
    """Write what `model(*example_inputs, **example_keywords)` does in eval mode as an ONNX file.

    Batch, length and image axes stay free unless the model fixes them. The file's inputs are named
    after the model's arguments, and a pack is a padded batch (steps, batch, ...) with its lengths.
    An op that ONNX lacks raises NotImplementedError, and `path` is then left as it was. This needs
    the extra `onnx`.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a path, got {type(path).__name__}")
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise ImportError(
            'export_onnx needs onnx. Run `pip install onnx` (it is lucid\'s extra "onnx")'
        ) from error
    from lucid.deploy._onnx.model import serialized_model

    contents = serialized_model(model, example_inputs, example_keywords)
    with replacing(Path(path)) as draft:
        draft.write_bytes(contents)
