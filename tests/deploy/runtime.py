"""Running an exported model in ONNX Runtime, with lucid's arguments and results."""

import numpy as np
import pytest

import lucid
from lucid.deploy import export_onnx
from lucid.nn.utils import rnn

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def flat(value):
    """The arrays that stand for a value in ONNX: a pack is a padded batch and its lengths."""
    if isinstance(value, rnn.PackedSequence):
        value = rnn.pad_packed_sequence(value)
    if isinstance(value, dict | tuple | list):
        parts = value.values() if isinstance(value, dict) else value
        return [array for part in parts for array in flat(part)]
    return [] if value is None else [np.array(value, order="C")]


class Exported:
    def __init__(self, folder, model, *example, **keywords):
        self.model, path = model, folder / "model.onnx"
        export_onnx(model, path, *example, **keywords)
        self.graph = onnx.load(path).graph
        self.kinds = [node.op_type for node in self.graph.node]
        onnx.checker.check_model(path, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(path, options)

    def __call__(self, *inputs):
        names = [each.name for each in self.graph.input]
        return self.session.run(None, dict(zip(names, flat(inputs), strict=True)))

    def expected(self, *inputs):
        with lucid.no_grad():
            return flat(self.model(*inputs))
