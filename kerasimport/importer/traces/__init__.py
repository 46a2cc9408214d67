"""Reads what nothing else defines from the TensorFlow graphs that a SavedModel holds."""
