"""Runs a graph on numpy or on CuPy. It knows no Keras."""
