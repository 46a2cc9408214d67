"""Makes an ONNX export smaller, and measures what that costs."""
