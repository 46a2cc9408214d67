"""Reads the data that `kerasimport run` is given, a block of rows at a time, and writes the results."""
