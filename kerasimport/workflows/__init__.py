"""Whole jobs that join loading, exporting and checking: `verify`, and a checked conversion."""
