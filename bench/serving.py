"""Models and sessions for comparing frozen models with ONNX Runtime."""

import tempfile
from pathlib import Path

import numpy as np

import lucid
from lucid import nn


class LanguageModel(nn.Module):
    def __init__(self, words, width):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(words, width), nn.LSTM(width, width, 2)
        self.head = nn.Linear(width, words)

    def forward(self, tokens, h, c):
        output, state = self.lstm(self.embedding(tokens), (h, c))
        return self.head(output), *state


def encoder(width, heads, depth):
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, activation="gelu")
    return nn.TransformerEncoder(layer, depth)


def write_fused_encoder(model, path):
    """The encoder in the fused ops that ONNX Runtime's optimizer gives to BERT."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants = [], []

    def node(op, *operands, **attributes):
        names = []
        for x in operands:
            if not isinstance(x, str):
                constants.append(numpy_helper.from_array(np.asarray(x), f"c{len(constants)}"))
            names.append(x if isinstance(x, str) else constants[-1].name)
        domain = "" if op == "MatMul" else "com.microsoft"
        nodes.append(helper.make_node(op, names, [f"v{len(nodes)}"], domain=domain, **attributes))
        return nodes[-1].output[0]

    def add_and_norm(x, branch, linear, norm):
        product, affine = node("MatMul", branch, linear.weight.data.T), norm.parameters()
        arrays = [each.data for each in (*affine, linear.bias)]
        return node("SkipLayerNormalization", product, x, *arrays, epsilon=norm.eps)

    x = "x"
    for layer in model.layers:
        attention = layer.self_attn
        three = attention.q_proj, attention.k_proj, attention.v_proj
        weight = np.concatenate([each.weight.data for each in three]).T
        bias = np.concatenate([each.bias.data for each in three])
        attended = node("Attention", x, weight, bias, num_heads=attention.num_heads)
        x = add_and_norm(x, attended, attention.out_proj, layer.norm1)
        hidden = node("MatMul", x, layer.linear1.weight.data.T)
        hidden = node("BiasGelu", hidden, layer.linear1.bias.data)
        x = add_and_norm(x, hidden, layer.linear2, layer.norm2)
    shape = ["batch", "length", len(weight)]
    values = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [*shape[:2], None])
        for name in (each.output[0] for each in nodes[:-1])
    ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in ("x", x)]
    graph = helper.make_graph(nodes, "encoder", *ends, constants, value_info=values)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)


def write_quantized(source, target):
    """With 7-bit weights, which are as fast. With 8, its sums saturate where VNNI is absent."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target, reduce_range=True)


def session_call(path, threads):
    """A function of arrays that runs an ONNX file."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def serving_call(lib, model, arrays, weights):
    """A function that runs the model on the arrays, in the library's way."""
    tensors = list(map(lucid.tensor, arrays))
    if lib.is_lucid:
        frozen = lucid.deploy.freeze(model, *tensors, weights=weights)
        return lambda: frozen(*tensors)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        if lib.variant == "fused":
            write_fused_encoder(model, path)
        else:
            lucid.deploy.export_onnx(model, path, *tensors)
        if weights == "int8":
            write_quantized(path, path := Path(folder, "int8.onnx"))
        call = session_call(path, lib.threads)
    return lambda: call(*arrays)
