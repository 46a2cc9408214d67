"""Losses, and reverse-mode gradients as graphs that any engine can run."""
