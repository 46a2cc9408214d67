"""Writes a graph as ONNX. It knows no Keras."""

OLDEST_OPSET, DEFAULT_OPSET = 13, 17
NEWEST_OPSET = 28  # The newest that ONNX Runtime runs, and so the newest that is tested.
