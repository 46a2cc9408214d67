"""What the function table knows of its caller, taken from a real load of a one-layer architecture."""

import json

import kerasimport


def load_around(function, keras_version, backend=None):
    """Load a model whose one layer calls `function(context)`. The model has the warnings that this gave."""

    @kerasimport.converts("Caller")
    def caller(layer, x):
        function(layer.backend.context)
        return x

    layer = {"class_name": "Caller", "config": {"name": "caller", "batch_input_shape": [None, 1]}}
    saved = {"class_name": "Sequential", "config": {"layers": [layer]}, "keras_version": keras_version}
    return kerasimport.load(json.dumps(saved).encode(), converters=caller, backend=backend)


def context_of(keras_version, backend="tensorflow"):
    found = []
    load_around(found.append, keras_version, backend)
    return found[0]
