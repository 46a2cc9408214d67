"""Writes models and graphs as PyTorch code, and runs that. Only the running needs PyTorch."""

import runpy
from dataclasses import replace
from functools import cache

import numpy as np
from cases import Case

from kerasimport.binding.scope import Variable
from kerasimport.export.options import ExportOptions
from kerasimport.export.target import Target
from kerasimport.export.torch.writing import write_module
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Constant, Parameter
from kerasimport.passes.simplify import simplify


def code_of(model, folder, **options):
    model.to_torch(folder / "net", **options)
    return (folder / "net" / "model.py").read_text(encoding="utf-8")


def module_of(model, folder, **options):
    model.to_torch(folder / "net", **options)
    return runpy.run_path(str(folder / "net" / "model.py"))["load"]()


def module_of_graph(graph, trainable=False):
    """For a graph without weights. If it is to be `trainable`, its arrays of floats become weights."""
    import torch

    values = {}

    def as_weight(node, _):
        if isinstance(node.op, Constant) and node.op.value.dtype.kind == "f" and node.op.value.ndim:
            values[path := f"w{len(values)}"] = node.op.value
            return Parameter(path, node.types[0])()
        return None

    graph = simplify(graph).rewrite(as_weight) if trainable else graph
    model = _any_model()
    weights = tuple(Variable(path, path, value.shape, value.dtype) for path, value in values.items())
    model = replace(model, values=values, layers=(replace(model.layers[0], weights=weights),))
    network = Network(
        {f"x{n}": x for n, x in enumerate(graph.inputs)}, {f"y{n}": y for n, y in enumerate(graph.outputs)}
    )
    code, tensors, _ = write_module(model, Target(ExportOptions(), network, [], []))
    exec(code, namespace := {})
    module = namespace["Model"]().eval()
    module.load_state_dict({name: torch.tensor(value) for name, value in tensors.items()})
    return module


@cache
def _any_model():
    return Case("k215_daily_table").load().lowered


def tensors_for(model, arrays):
    import torch

    return [
        torch.tensor(np.asarray(x, spec.dtype)) for x, spec in zip(arrays, model.inputs.values(), strict=True)
    ]


def as_list(result):
    return list(result) if isinstance(result, tuple) else [result]


def as_arrays(result):
    return [y.detach().numpy() for y in as_list(result)]
