"""The built-in converters: one function per Keras layer, one module per family.

The core finds them by walking this package. They use the same interface as a user's converters.
"""
