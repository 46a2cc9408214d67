"""Gradients as ordinary graphs, which any engine can run."""
