"""Runs the converters over a model's layers and calls, and binds the weights that they declare."""
