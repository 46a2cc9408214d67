"""The forms in which `quantize` leaves a Dense, an EinsumDense or an Embedding."""
