"""Reads Python source as data: it is parsed, translated and replayed, and never compiled, run or imported."""
