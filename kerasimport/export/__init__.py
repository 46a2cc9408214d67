"""Writes a model in other formats."""
