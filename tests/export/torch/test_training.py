"""Training the written code in real PyTorch: gradients, dropout, batch statistics, and what is frozen."""

import json
from dataclasses import replace

import numpy as np
import pytest
from cases import Case
from graphs import assert_close
from written_torch import as_arrays, as_list, module_of, tensors_for

import kerasimport
from kerasimport import Model

torch = pytest.importorskip("torch")
torch.set_num_threads(1)
pytestmark = pytest.mark.filterwarnings("ignore:In training, Keras may")

# PyTorch's names for Keras's weights, and the order in which it holds their axes.
KERNELS = {2: (1, 0), 3: (2, 1, 0), 4: (3, 2, 0, 1)}
NAMES = {"kernel": "weight", "gamma": "weight", "beta": "bias", "embeddings": "weight"}
CELL = {"kernel": "weight_ih_l0", "recurrent_kernel": "weight_hh_l0", "bias": "bias_ih_l0"}


def backward(model, module, case, output):
    """Differentiates unit 1 of an output in both. Gives the executor's gradients."""
    y = as_list(module(*tensors_for(model, case.inputs)))[output]
    if y.requires_grad:
        y.reshape(len(y), -1)[:, 1].sum().backward()
    return model.gradients(case.inputs, output=list(model.outputs)[output], index=1).weights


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
    module = module_of(model, tmp_path)
    gradients = {path: g for path, g in backward(model, module, case, output).items() if g.any()}
    assert layers <= {path.split("/")[0] for path in gradients}
    for path, expected in gradients.items():
        layer, weight = path.split("/")
        own = module.get_parameter(f"{layer}.{(CELL if layer == 'lstm' else NAMES).get(weight, weight)}")
        expected = expected.transpose(KERNELS[expected.ndim]) if "kernel" in weight else expected
        assert_close([own.grad.numpy()], [expected], 1e-4)


@pytest.mark.parametrize(
    "name",
    [
        *("k1th_recurrent_layers", "k1th_convolutions", "k215_cudnn_layers", "k224_conv_lstm_2d"),
        *("k215_custom_layers_h5", "k215_loss_shared_across_models", "k3tf_lora_apart", "k224_nesting"),
        *("k215_normalizations", "k215_locally_connected", "k215extras_tcn"),
    ],
)
def test_a_step_of_sgd_moves_the_outputs_alike(name, tmp_path):
    """So each weight is a parameter once, in whatever layout, and nothing else is."""
    case = Case(name)
    model = case.load()
    module, gradients = module_of(model, tmp_path), {}
    for output in range(len(model.outputs)):
        for path, gradient in backward(model, module, case, output).items():
            gradients[path] = gradients.get(path, 0) + gradient
    rate = 0.05 / max(np.abs(each).max() for each in gradients.values())
    torch.optim.SGD(module.parameters(), rate).step()
    values = {
        path: w - rate * gradients[path] if path in gradients else w
        for path, w in model.lowered.weights.items()
    }
    expected = Model(replace(model.lowered, values=values)).predict(case.inputs)
    expected = expected if isinstance(expected, list) else [expected]
    assert_close(as_arrays(module(*tensors_for(model, case.inputs))), expected, 1e-4)
    assert any(np.abs(a - b).max() > 1e-3 for a, b in zip(expected, case.outputs, strict=True))


@pytest.fixture
def noisy(sequential, tmp_path):
    """One layer's output on ones, in training. It must leave them alone otherwise."""

    def run(kind, shape, **config):
        torch.manual_seed(0)
        module, x = (
            module_of(kerasimport.load(sequential(shape, (kind, config))), tmp_path),
            torch.ones(400, *shape),
        )
        assert module(x).equal(x)
        return module.train()(x)

    return run


@pytest.mark.parametrize(
    ("kind", "shape", "config", "shared"),
    [
        ("Dropout", [5, 6], {}, []),
        ("Dropout", [5, 30], {"noise_shape": [None, 1, None]}, [1]),
        ("SpatialDropout1D", [5, 30], {}, [1]),
        ("SpatialDropout2D", [4, 5, 30], {}, [1, 2]),
        ("SpatialDropout2D", [30, 4, 5], {"data_format": "channels_first"}, [2, 3]),
    ],
)
def test_dropout_has_the_rate_and_the_shape(noisy, kind, shape, config, shared):
    y = noisy(kind, shape, rate=0.25, **config)
    assert y.unique().tolist() == pytest.approx([0, 1 / 0.75])
    assert y.eq(0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    assert [axis for axis in range(y.ndim) if y.amax(axis).equal(y.amin(axis))] == shared


def test_gaussian_noise_has_the_deviation(noisy):
    assert noisy("GaussianNoise", [50], stddev=0.3).std().item() == pytest.approx(0.3, 0.03)
    assert noisy("GaussianDropout", [50], rate=0.2).std().item() == pytest.approx(0.5, 0.03)


@pytest.mark.parametrize("setting", ["dropout", "recurrent_dropout"])
def test_a_cell_drops_the_same_units_at_every_step(setting, sequential, tmp_path):
    """With identity matrices, the state after t steps is t, or follows from one factor of 0 or 2."""
    config = {"units": 50, "activation": "relu", "use_bias": False, "return_sequences": True, setting: 0.5}
    model = kerasimport.load(sequential([3, 50], ("SimpleRNN", config, np.eye(50), np.eye(50))))
    module, x = module_of(model, tmp_path), torch.ones(4, 3, 50)

    def courses():
        return set(map(tuple, module(x).transpose(1, 2).flatten(0, 1).tolist()))

    assert courses() == {(1, 2, 3)}
    module.train()
    assert courses() == ({(0, 0, 0), (2, 4, 6)} if setting == "dropout" else {(1, 1, 1), (1, 3, 7)})


def batch_normalization(sequential, **config):
    weights = np.full(3, 2), np.full(3, 0.5), np.full(3, 1), np.full(3, 4)
    config = {"axis": -1, "momentum": 0.8, "epsilon": 0.01, "center": True, "scale": True, **config}
    return sequential([5, 3], ("BatchNormalization", config, *weights))


X = np.random.default_rng(0).normal(size=(40, 5, 3)).astype("float32")


def test_batch_statistics_have_the_momentum(sequential, tmp_path):
    module = module_of(kerasimport.load(batch_normalization(sequential)), tmp_path).train()
    mean, variance = X.mean((0, 1)), X.var((0, 1))
    assert_close(as_arrays(module(torch.tensor(X))), [(X - mean) / np.sqrt(variance + 0.01) * 2 + 0.5])
    stored = as_arrays((module.l0.running_mean, module.l0.running_var))
    assert_close(stored, [0.8 + 0.2 * mean, 3.2 + 0.2 * X.var((0, 1), ddof=1)])


@pytest.mark.parametrize(("version", "uses_batch"), [("2.15.0", False), ("2.2.4", True)])
def test_a_frozen_batch_normalization_keeps_its_statistics(version, uses_batch, sequential, tmp_path):
    model = kerasimport.load(batch_normalization(sequential, trainable=False), keras_version=version)
    module = module_of(model, tmp_path).train()
    mean, variance = (X.mean((0, 1)), X.var((0, 1))) if uses_batch else (1, 4)
    assert_close(as_arrays(module(torch.tensor(X))), [(X - mean) / np.sqrt(variance + 0.01) * 2 + 0.5])
    assert module.l0.running_mean.tolist() == [1, 1, 1]
    assert not any(weight.requires_grad for weight in module.parameters())


@pytest.mark.parametrize(("version", "drops"), [("2.15.0", False), ("3.5.0", True)])
def test_a_call_with_training_false_never_drops(version, drops, architecture, tmp_path):
    """Before 3.16, Keras 3 saves that for every call, and `fit` overrides it."""
    path = architecture([50], ("Dropout", "drop", ["x"], {"rate": 0.5, "trainable": True}))
    saved = json.loads(path.read_text())
    saved["config"]["layers"][1]["inbound_nodes"][0][0][3] = {"training": False}
    module = module_of(kerasimport.load(json.dumps(saved).encode(), keras_version=version), tmp_path)
    assert module.train()(torch.ones(4, 50)).eq(0).any() == drops


@pytest.mark.parametrize("name", ["k224_nesting", "k215_loss_shared_across_models", "k3_recurrent_layers"])
def test_as_many_numbers_train_as_in_keras(name, tmp_path):
    model = Case(name).load()
    expected = sum(np.prod(w.shape) for layer in model.layers for w in layer.weights if w.trainable)
    assert sum(w.numel() for w in module_of(model, tmp_path).parameters() if w.requires_grad) == expected
