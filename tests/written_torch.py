"""Writes models and graphs as PyTorch code, and runs that. Only the running needs PyTorch."""

import runpy
from functools import cache

import numpy as np
from cases import Case

from kerasimport.export.options import ExportOptions
from kerasimport.export.target import Target
from kerasimport.export.torch.writing import write_module
from kerasimport.ir.network import Network


def code_of(model, folder, **options):
    model.to_torch(folder / "net", **options)
    return (folder / "net" / "model.py").read_text(encoding="utf-8")


def module_of(model, folder, **options):
    model.to_torch(folder / "net", **options)
    return runpy.run_path(str(folder / "net" / "model.py"))["load"]()


def module_of_graph(graph):
    """For a graph without weights."""
    import torch

    network = Network(
        *(
            {f"{name}{n}": x for n, x in enumerate(each)}
            for name, each in zip("xy", (graph.inputs, graph.outputs), strict=True)
        )
    )
    code, tensors = write_module(_any_model(), Target(ExportOptions(), network, [], []))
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
