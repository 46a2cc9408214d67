"""Recurrent layers: the loop that they share, their cells, and Bidirectional."""
