"""Matches declared variables to stored tensors, by each container's rule."""
