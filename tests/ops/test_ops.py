"""Every op in every interpreter: the executor, ONNX, and the gradient."""

import importlib
import pkgutil

import numpy as np
import onnx
import pytest
from graphs import assert_close, onnx_bytes, run, run_onnx, trace
from op_examples import EXAMPLES

from kerasimport import ops
from kerasimport.errors import UnsupportedError
from kerasimport.export.onnx.builder import RULES as ONNX_RULES
from kerasimport.export.onnx.writing import NEWEST_OPSET, OLDEST_OPSET
from kerasimport.ir import Op
from kerasimport.ir import primitives as p
from kerasimport.ir.network import Network
from kerasimport.kernels import KERNELS
from kerasimport.passes import optimize
from kerasimport.passes.autodiff.reverse import RULES as GRADIENT_RULES
from kerasimport.passes.decompose import DECOMPOSITIONS, decompose
from kerasimport.training.numeric import check_gradients, projection
from kerasimport.training.problem import ScalarProblem

each_example = pytest.mark.parametrize("example", EXAMPLES, ids=str)


def primitives():
    found = set()
    for module in pkgutil.iter_modules(p.__path__):
        members = vars(importlib.import_module(f"{p.__name__}.{module.name}")).values()
        found |= {m for m in members if isinstance(m, type) and issubclass(m, Op) and not m.__subclasses__()}
    return found - {p.Input, p.Parameter, p.Constant}


@pytest.mark.parametrize("op", sorted(primitives(), key=str), ids=lambda op: op.__name__)
def test_op_has_every_rule(op):
    assert op.infer is not Op.infer
    assert op in KERNELS or op in DECOMPOSITIONS or issubclass(op, p.Loop)  # A plan runs a body itself.
    assert op in ONNX_RULES
    assert (
        op in GRADIENT_RULES or op.on_host or op in (p.Range, p.SizeValue, p.ArgReduce)
    )  # Those give no floats.


def test_every_numeric_op_has_an_example():
    used = {type(node.op) for e in EXAMPLES for node in trace(e.function, e.arrays(), e.unknown).nodes}
    assert {op for op in primitives() if not op.on_host} <= used


@pytest.mark.parametrize("example", [e for e in EXAMPLES if e.reference], ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-12)])
def test_executor_matches_numpy(example, dtype, tolerance):
    arrays = example.arrays(dtype)
    expected = example.reference(*(array.astype("float64") for array in arrays))
    got = run(trace(example.function, arrays, example.unknown), arrays)
    assert_close(got, expected if isinstance(expected, list) else [expected], tolerance)


@each_example
def test_passes_and_decompositions_keep_the_numbers(example):
    arrays = example.arrays()
    graph = trace(example.function, arrays, example.unknown)
    expected = run(graph, arrays)
    assert_close(run(optimize(graph), arrays), expected)
    assert_close(run(decompose(graph, lambda node: True), arrays), expected)
    assert all(np.array_equal(a, b) for a, b in zip(arrays, example.arrays(), strict=True)), (
        "an input changed"
    )


@each_example
@pytest.mark.parametrize("form", ["known", "unknown", "permuted"])
def test_onnx_matches_executor(example, form):
    arrays, function, unknown = example.arrays(), example.function, example.unknown * (form == "unknown")
    if form == "permuted":  # The first operand arrives in another layout.
        arrays[0] = np.ascontiguousarray(np.moveaxis(arrays[0], -1, 1))
        function = lambda x, *rest: example.function(ops.moveaxis(x, 1, -1), *rest)  # noqa: E731
    graph = trace(function, arrays, unknown)
    onnx.checker.check_model(onnx_bytes(graph), full_check=True)
    assert_close(run_onnx(graph, arrays), run(graph, arrays))


@each_example
def test_onnx_keeps_float64_or_offers_float32(example):
    arrays = example.arrays("float64")
    graph = trace(example.function, arrays, example.unknown)
    try:
        got = run_onnx(graph, arrays)
    except UnsupportedError as error:
        assert "--dtype float32" in str(error)
        assert not any(isinstance(node.op, p.Recurrent) for node in graph.nodes)
    else:
        assert_close(got, run(graph, arrays), 1e-9)


@pytest.mark.parametrize("opset", range(OLDEST_OPSET, NEWEST_OPSET + 1))
def test_every_opset(opset):
    # The ScatterND of SumRows needs opset 16.
    examples = [
        e for e in EXAMPLES if e.name != "sum rows" and (len(e.name.split()) < 3 or "masked" in e.name)
    ]
    for example in examples if opset in (OLDEST_OPSET, NEWEST_OPSET) else examples[opset % 4 :: 4]:
        arrays = example.arrays()
        graph = trace(example.function, arrays, example.unknown)
        onnx.checker.check_model(onnx_bytes(graph, opset), full_check=True)
        assert_close(run_onnx(graph, arrays, opset), run(graph, arrays))


@pytest.mark.parametrize("opset", range(OLDEST_OPSET, NEWEST_OPSET + 1))
def test_the_ir_version_is_the_oldest_that_allows_the_opset(opset):
    written = onnx.load_from_string(onnx_bytes(trace(ops.relu, [np.zeros((1, 1), "float32")]), opset))
    assert written.ir_version == onnx.helper.find_min_ir_version_for(written.opset_import)


def test_the_nan_of_an_empty_masked_average_survives_a_maximum():
    def pooled(x):
        kept = ops.cast(x[..., :1] > 0, x.dtype)
        average = ops.sum(x * kept, 1, keepdims=True) / ops.sum(kept, 1, keepdims=True)
        return [ops.max_pool(average, 4, 3, "same")[:, 0], ops.min(ops.concatenate([x, average], 1), 1)]

    x = np.array([[[2, 4], [4, 8]], [[-1, 5], [-2, 6]]], "float32")
    largest, least = run_onnx(trace(pooled, [x]), [x])
    np.testing.assert_array_equal(largest, [[3, 6], [np.nan] * 2])
    np.testing.assert_array_equal(least, [[2, 4], [np.nan] * 2])


def numeric_check(example):
    arrays = example.arrays("float64")
    graph = trace(example.function, arrays, example.unknown)
    outputs = [ops.cast(y, "float64") for y in graph.outputs]
    network = Network({f"x{n}": x for n, x in enumerate(graph.inputs)}, {})
    return check_gradients(ScalarProblem(network, ops.sum(projection(outputs)), {}), {}, arrays, samples=6)


@each_example
def test_gradient_matches_central_differences(example):
    checks = numeric_check(example)
    assert [check for check in checks if check.failed or not check.checked] == []


@pytest.mark.parametrize(
    ("name", "op"), [("tanh", p.Activation), ("relu", p.Activation), ("conv same", p.Conv)]
)
def test_a_wrong_gradient_rule_fails(name, op, monkeypatch):
    right = GRADIENT_RULES[op]
    monkeypatch.setitem(GRADIENT_RULES, op, lambda *args: [g * 1.002 for g in right(*args)])
    assert any(check.failed for check in numeric_check(next(e for e in EXAMPLES if e.name == name)))


@pytest.mark.parametrize("offset", [0, 3e-7, -3e-9])
def test_kinks_do_not_fool_the_check(offset):
    x = np.array([[offset, offset, 1.0, -1.0], [2.0, 2.0, offset, 1 + offset]])
    graph = trace(lambda x: [ops.relu(x), ops.max(x, 1), ops.clip(x, -1, 1), ops.abs(x)], [x])
    problem = ScalarProblem(Network({"x": graph.inputs[0]}, {}), ops.sum(projection(graph.outputs)), {})
    (check,) = check_gradients(problem, {}, [x], samples=16)
    assert check.kinks and not check.failed


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
@pytest.mark.parametrize("axis", [0, 1, (0, 2), None])
def test_an_exported_integer_product_wraps_round_over_any_size(dtype, axis):
    x = (np.arange(30 * 40 * 2).reshape(30, 40, 2) % 100 * 2 + 3).astype(dtype)
    graph = trace(lambda t: ops.prod(t, axis), [x], unknown=[1])
    for each in (x, x[:1, :1]):
        np.testing.assert_array_equal(run_onnx(graph, [each])[0], each.prod(axis, dtype))
