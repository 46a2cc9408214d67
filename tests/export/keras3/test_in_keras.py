"""Written files in real Keras 3, on the backend that KERAS_BACKEND names. `.ci/run` installs several."""

import numpy as np
import pytest
from cases import Case, all_cases
from graphs import assert_close, run, trace
from op_examples import EXAMPLES
from written_keras import TOO_OPEN, in_keras, is_refused, model_of_graph, packed, predict, trainable_numbers

from kerasimport.errors import UnsupportedError
from kerasimport.ir import primitives as p
from kerasimport.ir.primitives.text import TextOp

keras = pytest.importorskip("keras")
BACKEND = keras.backend.backend()
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("case", all_cases(), ids=str)
def test_a_fixture_gives_what_its_writer_gave(case, tmp_path):
    model = case.load()
    if is_refused(case):
        with pytest.raises(UnsupportedError):
            model.to_keras(tmp_path / "new.keras")
        return
    nodes = model.lowered.network.graph().nodes
    types = [each.dtype for node in nodes for each in node.types]
    needs_tensorflow = any(isinstance(node.op, TextOp) for node in nodes) or object in types
    if BACKEND != "tensorflow" and (needs_tensorflow or case.outputs[0].dtype == "float64"):
        pytest.skip("Keras has lookups and float64 on TensorFlow only")
    if case.name == "k3tf_hashing" and keras.__version__.startswith("3.11"):
        pytest.skip("its lookups have settings that came later")
    shapes = {name: x.shape for name, x in zip(model.inputs, case.inputs, strict=True)}
    fixed = {"input_shapes": shapes} if case.name in TOO_OPEN else {}
    outputs = predict(in_keras(model, tmp_path, **fixed), case.inputs)
    case.check([np.char.decode(y.astype(bytes)) if y.dtype == object else y for y in outputs])


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@pytest.mark.parametrize("form", ["known", "unknown", "trainable"])
def test_an_op_gives_what_the_executor_gives(example, form, tmp_path):
    arrays = example.arrays()
    graph = trace(example.function, arrays, example.unknown * (form == "unknown"))
    try:
        model = in_keras(model_of_graph(graph, form == "trainable"), tmp_path)
    except UnsupportedError:
        without_op = p.Loop | p.Nonzero | p.RangeTo | p.Suppress | p.TopK | TextOp
        assert any(isinstance(node.op, without_op) for node in graph.nodes)
    else:
        assert_close(predict(model, arrays), run(graph, arrays))


def gradients_in_keras(model, inputs, output):
    """Of unit 1 of an output, summed over the rows."""
    variables, x = model.trainable_variables, packed(model, inputs)

    def unit(outputs):
        y = keras.tree.flatten(outputs)[output]
        return keras.ops.sum(keras.ops.reshape(y, (len(inputs[0]), -1))[:, 1])

    if BACKEND == "jax":
        import jax

        others = [each.value for each in model.non_trainable_variables]
        found = jax.grad(lambda own: unit(model.stateless_call(own, others, x)[0]))(
            [v.value for v in variables]
        )
    elif BACKEND == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape() as tape:
            total = unit(model(x))
        found = tape.gradient(total, variables)
    else:
        unit(model(x)).backward()
        found = [each.value.grad for each in variables]
    pairs = [(v.path.split("/"), g) for v, g in zip(variables, found, strict=True) if g is not None]
    return {(name, path[-1]): keras.ops.convert_to_numpy(g) for path, g in pairs for name in path[:-1]}


@pytest.mark.parametrize(
    ("name", "output", "layers"),
    [
        ("k215_digits", 0, {"conv_1", "norm", "conv_2", "digit"}),
        ("k215_loss_masked_steps", 1, {"embedding", "lstm", "dense"}),
        ("k215_causal_conv1d_k3_s2_d1", 0, {"conv"}),
    ],
)
def test_gradients_are_those_of_the_model(name, output, layers, tmp_path):
    case = Case(name)
    model = case.load()
    ours = model.gradients(case.inputs, output=list(model.outputs)[output], index=1).weights
    ours = {tuple(path.split("/")): gradient for path, gradient in ours.items() if gradient.any()}
    assert layers <= {layer for layer, _ in ours}
    theirs = gradients_in_keras(in_keras(model, tmp_path), case.inputs, output)
    assert_close([theirs[key] for key in ours], list(ours.values()), 1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "k1th_recurrent_layers",
        "k1th_retired_on_theano",
        "k215_custom_layers_h5",
        "k215_loss_shared_across_models",
    ],
)
def test_it_trains_and_keras_can_save_it_again(name, tmp_path):
    case = Case(name)
    original = case.load()
    model = in_keras(original, tmp_path)
    assert sum(np.prod(w.shape) for w in model.trainable_weights) == trainable_numbers(original)
    x, y = packed(model, case.inputs), [np.zeros_like(each) for each in case.outputs]
    model.compile(keras.optimizers.Adam(0.01), ["mse"] * len(y))
    before = model.evaluate(x, y, verbose=0, return_dict=True)["loss"]
    model.fit(x, y, epochs=10, verbose=0)
    assert model.evaluate(x, y, verbose=0, return_dict=True)["loss"] < before
    if "shared" in name:  # Keras's own saver marks too few of a shared layer's places.
        model.save_weights(tmp_path / "trained.weights.h5")
        (again := in_keras(original, tmp_path)).load_weights(tmp_path / "trained.weights.h5")
    else:
        model.save(tmp_path / "trained.keras")
        again = keras.saving.load_model(tmp_path / "trained.keras")
    assert_close(predict(again, case.inputs), predict(model, case.inputs))


def test_a_base_stays_in_inference_while_its_head_trains(tmp_path):
    case = Case("k215_base_in_inference")
    model = in_keras(case.load(), tmp_path)
    base, head, (x,) = model.layers[1], model.get_layer("head"), case.inputs
    features, mean = base.predict_on_batch(x), head.moving_mean.numpy().copy()
    model(x, training=True)
    assert_close([head.moving_mean.numpy()], [0.99 * mean + 0.01 * features.mean(0)])
    assert_close([base.predict_on_batch(x)], [features])


def test_the_stored_loss_is_compiled_in_with_its_masks_and_penalties(tmp_path):
    case = Case("k215_loss_masked_steps")
    original, labels = case.load(), [np.abs(y) / 2 for y in case.outputs]
    model = in_keras(original, tmp_path)
    loss = model.evaluate(packed(model, case.inputs), labels, verbose=0, return_dict=True)["loss"]
    assert loss == pytest.approx(original.loss(case.inputs, labels), 1e-4)
