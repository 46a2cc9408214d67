"""Writes a model as a Keras 3 file, which safe mode loads without custom objects.

A call stays the same layer where `matching` proves that Keras 3 computes the same. `rules` spell out the rest
of the IR, on a `Sheet` for each model. `entries` makes the config and the weights' places of what results.
"""
