"""The written code in real PyTorch, against Keras's outputs and the executor's. `.ci/run` installs it."""

import runpy

import numpy as np
import pytest
from cases import Case, all_cases
from graphs import assert_close, run, trace
from op_examples import EXAMPLES
from written_torch import as_arrays, module_of, module_of_graph, tensors_for

import kerasimport
from kerasimport import ops
from kerasimport.errors import UnsupportedError
from kerasimport.export.torch.names import MODULE_ATTRIBUTES
from kerasimport.ir.primitives.text import Hash, HashCross

torch = pytest.importorskip("torch")
torch.set_num_threads(1)


@pytest.mark.parametrize("case", all_cases(), ids=str)
@pytest.mark.filterwarnings("ignore:In training, Keras may")
def test_a_fixture_gives_what_keras_gave(case, tmp_path):
    model = case.load()
    nodes = model.lowered.network.graph().nodes
    has_text = any(x.dtype == object for node in nodes for x in (*node.inputs, *node.outputs))
    if has_text or any(isinstance(node.op, Hash | HashCross) for node in nodes):
        with pytest.raises(UnsupportedError):
            model.to_torch(tmp_path)
        return
    module, inputs = module_of(model, tmp_path), tensors_for(model, case.inputs)
    case.check(as_arrays(module(*inputs)))
    if not case.facts.get("rows_interact"):
        case.check(as_arrays(module(*(x[-1:] for x in inputs))), slice(-1, None))


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@pytest.mark.parametrize("form", ["known", "unknown", "permuted", "float64", "trainable"])
def test_an_op_gives_what_the_executor_gives(example, form):
    arrays, function = example.arrays("float64" if form == "float64" else "float32"), example.function
    if form == "permuted":  # The first operand arrives in another layout.
        arrays[0] = np.ascontiguousarray(np.moveaxis(arrays[0], -1, 1))
        function = lambda x, *rest: example.function(ops.moveaxis(x, 1, -1), *rest)  # noqa: E731
    graph = trace(function, arrays, example.unknown * (form == "unknown"))
    module = module_of_graph(graph, form == "trainable")
    got, expected = as_arrays(module(*map(torch.tensor, arrays))), run(graph, arrays)
    assert [y.dtype for y in got] == [y.dtype for y in expected]
    assert_close(got, expected, 1e-9 if form == "float64" else 2e-5)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("padding", ["valid", "same"])
def test_windows_on_every_length(size, stride, padding):
    kernel = np.random.default_rng(0).normal(size=(size, 3, 3)).astype("float32")

    def windows(x):
        weight = ops.constant(kernel)
        return [
            ops.conv(x, weight, stride, padding),
            ops.conv_transpose(x, weight, stride, padding),
            ops.max_pool(x, size, stride, padding),
            ops.average_pool(x, size, stride, padding),
        ]

    samples = [np.random.default_rng(n).normal(size=(2, n, 3)).astype("float32") for n in range(1, 8)]
    samples = samples[size - 1 :] if padding == "valid" else samples
    graph = trace(windows, samples[-1:], (1,))
    any_length = module_of_graph(graph)
    for x in samples:
        for module in (any_length, module_of_graph(trace(windows, [x]))):
            assert_close(as_arrays(module(torch.tensor(x))), run(graph, [x]))


@pytest.mark.parametrize(
    "name", ["k215_digits", "k215_loss_masked_steps", "k215_attention_masks", "k1th_recurrent_layers"]
)
def test_torch_export_takes_it_with_an_open_batch(name, tmp_path):
    case = Case(name)
    model = case.load()
    inputs, batch = tuple(tensors_for(model, case.inputs)), {0: torch.export.Dim.DYNAMIC}
    doubled = tuple(torch.cat([x, x]) for x in inputs)
    program = torch.export.export(module_of(model, tmp_path), doubled, dynamic_shapes=[batch] * len(inputs))
    case.check(as_arrays(program.module()(*inputs)))


def test_states_carry_a_sequence_on(tmp_path):
    model = Case("k215_stateful_layers").load()
    module, stream = module_of(model, tmp_path), model.stream()
    states = ()
    for chunk in np.random.default_rng(0).normal(size=(3, *model.inputs["input_1"].shape)).astype("float32"):
        y, states = module(torch.tensor(chunk), *states, return_states=True)
        assert_close(as_arrays(y), [stream.step(chunk)])
    assert len(states) == 3


def test_a_cut_model_in_pytorchs_layout(tmp_path):
    case = Case("k215_digits")
    model = case.load()
    known = model.activations(case.inputs[0], ["norm", "conv_2"])
    ends = {"inputs": ["norm"], "outputs": ["conv_2"]}
    module = module_of(model, tmp_path, **ends, inputs_as_nchw=["norm"], outputs_as_nchw=["conv_2"])
    y = module(torch.tensor(known["norm"]).permute(0, 3, 1, 2))
    assert_close(as_arrays(y.permute(0, 2, 3, 1)), [known["conv_2"]])
    assert [name for name, _ in module.named_children()] == ["pool", "conv_2"]
    assert "permute" not in (tmp_path / "net" / "model.py").read_text()


def test_the_weights_can_be_saved_and_loaded_again(tmp_path):
    from safetensors.torch import save_model

    module = module_of(Case("k215_model_shared_by_models").load(), tmp_path)
    torch.nn.init.ones_(module.model.sequential.within.weight)
    save_model(module, tmp_path / "trained.safetensors")
    again = runpy.run_path(str(tmp_path / "net" / "model.py"))["load"](tmp_path / "trained.safetensors")
    assert again.model_1.sequential.within.weight.eq(1).all()


def test_every_attribute_of_a_module_is_reserved():
    assert {name for name in dir(torch.nn.Module()) if name[0] != "_"} <= MODULE_ATTRIBUTES


@pytest.mark.parametrize("channels", [1, 3])
def test_backward_survives_a_strided_pointwise_convolution(channels, sequential, tmp_path):
    """With channels-last strides, PyTorch 2.13's CPU kernel writes out of bounds here."""
    plain = {"activation": "linear", "use_bias": False, "kernel_size": [1, 1]}
    first = ("Conv2D", {"filters": 8, **plain}, np.ones((1, 1, channels, 8)))
    second = ("Conv2D", {"filters": 16, "strides": [2, 2], **plain}, np.ones((1, 1, 8, 16)))
    module = module_of(kerasimport.load(sequential([60, 60, channels], first, second)), tmp_path)
    strides = []
    module.l1.register_forward_pre_hook(lambda _, x: strides.append(x[0].stride()))
    y = module(torch.ones(4, 60, 60, channels))
    assert strides == [(8 * 3600, 3600, 60, 1)]
    y.sum().backward()
    assert module.l1.weight.grad.eq(4 * 900 * channels).all()
