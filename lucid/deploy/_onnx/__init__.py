"""The ONNX back end. See `table`."""
