"""The benchmarks' LSTM as an ONNX Runtime session."""

import numpy as np

import lucid
from bench.library import Library, noise
from bench.recurrent_cases import layer_for, lengths_for


def in_onnx_order(parameter):
    """ONNX orders the gates i, o, f, g, and adds an axis of directions."""
    i, f, g, o = np.split(parameter.data, 4)
    return np.concatenate([i, o, f, g])[None]


def lstm_model(shape):
    from onnx import TensorProto, helper, numpy_helper

    layer = layer_for(Library("lucid", lucid.get_num_threads()), "LSTM", shape)
    constants, nodes = {"axis": np.array([1])}, []
    for k, weights in enumerate(layer.layers):
        w, r, *biases = map(in_onnx_order, weights.parameters())
        constants |= {f"w{k}": w, f"r{k}": r, f"b{k}": np.concatenate(biases, axis=1)}
        inputs = [f"x{k}", f"w{k}", f"r{k}", f"b{k}", "lengths"]
        nodes.append(helper.make_node("LSTM", inputs, [f"y{k}"], hidden_size=layer.hidden_size))
        nodes.append(helper.make_node("Squeeze", [f"y{k}", "axis"], [f"x{k + 1}"]))
    describe = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "lstm",
        [describe("x0", TensorProto.FLOAT, None), describe("lengths", TensorProto.INT32, None)],
        [describe(f"x{layer.num_layers}", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 14)])


def lstm_call(lib, shape, packed):
    """A function that returns the padded output."""
    steps, batch, inputs, _, _ = shape
    options = lib.module.SessionOptions()
    options.intra_op_num_threads = lib.threads
    session = lib.module.InferenceSession(lstm_model(shape).SerializeToString(), options)
    lengths = lengths_for(steps, batch) if packed else [steps] * batch
    feed = {"x0": noise(1, steps, batch, inputs), "lengths": np.array(lengths, np.int32)}
    return lambda: session.run(None, feed)[0]
