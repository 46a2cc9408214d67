"""Compares a model's results with stored ones and with its ONNX export, and finds where they part."""
