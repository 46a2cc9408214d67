"""Turns every generation's spelling into one description of layers and calls, and says who wrote it."""
