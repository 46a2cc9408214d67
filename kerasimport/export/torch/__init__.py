"""Writes a network as PyTorch code.

`preparing` finds what PyTorch has modules for, `rules` turn each node into steps through the `builder`,
`classes` groups the steps by layer, and `methods` gives each group its names and lines.
"""
