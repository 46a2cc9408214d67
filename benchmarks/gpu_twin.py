"""The benchmark models in plain PyTorch, as the peer where there is no Keras.

It reads their layers and weights from the HDF5 files, and knows only the settings that models.py uses.
"""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

Config = dict[str, Any]
Layer = Callable[..., Any]
ACTIVATIONS: dict[str, Layer] = {
    "linear": lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "softmax": lambda x: x.softmax(-1),
}


def channels_first(function: Layer) -> Layer:
    """Only the view changes, so cuDNN gets the channels-last memory that it prefers."""
    return lambda x: function(x.movedim(-1, 1)).movedim(1, -1)


def conv(config: Config, kernel: Tensor, bias: Tensor | None = None, groups: int = 1) -> Layer:
    weight = kernel.movedim((-1, -2), (0, 1))
    weight = weight.contiguous(memory_format=torch.channels_last) if kernel.ndim == 4 else weight.contiguous()
    convolve, rates = (F.conv2d if kernel.ndim == 4 else F.conv1d), config["dilation_rate"]
    padding = "same" if config["padding"] == "same" and max(config["strides"]) == 1 else 0

    def run(x: Tensor) -> Tensor:
        if config["padding"] == "causal":
            x = F.pad(x, ((len(kernel) - 1) * rates[0], 0))
        elif config["padding"] == "same" and not padding:  # With a stride of 2, on even sizes.
            x = F.pad(x, (0, 1, 0, 1))
        return convolve(x, weight, bias, config["strides"], padding, rates, groups)

    return channels_first(run)


def embedding(config: Config, table: Tensor) -> Layer:
    def packed(ids: Tensor) -> PackedSequence:
        kept_first = ids.gather(1, (ids == 0).byte().argsort(dim=1, stable=True))
        lengths = (ids != 0).sum(1).cpu()
        return pack_padded_sequence(F.embedding(kept_first, table), lengths, True, enforce_sorted=False)

    return packed if config["mask_zero"] else lambda ids: F.embedding(ids, table)


def bidirectional(config: Config, *weights: Tensor) -> Layer:
    sizes = len(weights[0]), len(weights[1])
    lstm = torch.nn.LSTM(*sizes, batch_first=True, bidirectional=True, device=weights[0].device)
    for ours, (kernel, recurrent, bias) in zip(lstm.all_weights, (weights[:3], weights[3:]), strict=True):
        for parameter, value in zip(ours, (kernel.T, recurrent.T, bias, 0 * bias), strict=True):
            parameter.copy_(value)
    if config["layer"]["config"]["return_sequences"]:
        return lambda x: padded_in_front(lstm(x)[0], config["steps"]) if config["drops_mask"] else lstm(x)[0]
    return lambda x: torch.cat(lstm(x)[1][0].unbind(), -1)


def padded_in_front(x: PackedSequence, steps: int) -> Tensor:
    y, lengths = pad_packed_sequence(x, True, total_length=steps)
    sources = (torch.arange(steps) + lengths[:, None]) % steps
    return y.take_along_dim(sources.to(y.device)[..., None], 1)


def self_attention(config: Config, *weights: Tensor) -> Layer:
    kernel = torch.cat([w.flatten(1) for w in weights[0:6:2]], 1).T.contiguous()
    bias, last = torch.cat([w.flatten() for w in weights[1:6:2]]), weights[6].flatten(0, 1).T.contiguous()

    def run(x: Tensor, *_: Tensor) -> Tensor:
        heads = F.linear(x, kernel, bias).unflatten(-1, (3, config["num_heads"], -1)).permute(2, 0, 3, 1, 4)
        return F.linear(F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2), last, weights[7])

    return run


# From a layer's config and weights to its function, less any activation.
LAYERS: dict[str, Callable[..., Layer]] = {
    "Activation": lambda c: lambda x: x,
    "Add": lambda c: lambda first, *others: sum(others, first),
    "BatchNormalization": lambda c, gamma, beta, mean, variance: channels_first(
        lambda x: F.batch_norm(x, mean, variance, gamma, beta, eps=c["epsilon"])
    ),
    "Bidirectional": bidirectional,
    "Conv1D": conv,
    "Conv2D": conv,
    "Dense": lambda c, kernel, bias: lambda x: F.linear(x, kernel.T, bias),
    "DepthwiseConv2D": lambda c, kernel: conv(c, kernel.transpose(2, 3), groups=kernel.shape[2]),
    "Embedding": embedding,
    "Flatten": lambda c: lambda x: x.flatten(1),
    "GlobalAveragePooling1D": lambda c: lambda x: x.mean(1),
    "GlobalAveragePooling2D": lambda c: lambda x: x.mean((1, 2)),
    "LayerNormalization": lambda c, gamma, beta: (
        lambda x: F.layer_norm(x, gamma.shape, gamma, beta, c["epsilon"])
    ),
    "MaxPooling2D": lambda c: channels_first(lambda x: F.max_pool2d(x, c["pool_size"], c["strides"])),
    "MultiHeadAttention": self_attention,
    "Multiply": lambda c: torch.mul,
    "ReLU": lambda c: lambda x: x.clamp(0, c["max_value"] or math.inf),
    "ZeroPadding2D": lambda c: lambda x: F.pad(x, (0, 0, *c["padding"][1], *c["padding"][0])),
}


def names_in(value: Any) -> Iterator[str]:
    """The strings in a layer's inbound nodes, which hold its sources in the spelling of Keras 2 or 3."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from names_in(item)


class Twin:
    def __init__(self, path: Path, device: str) -> None:
        self._device = device
        self._steps: list[tuple[Layer, Layer, list[int]]] = []
        with h5py.File(path) as file:
            layers = json.loads(file.attrs["model_config"])["config"]["layers"]
            places = {layer["config"]["name"]: place for place, layer in enumerate(layers)}
            version, first = [int(n) for n in file.attrs["keras_version"].split(".")[:2]], layers[0]["config"]
            steps = (first.get("batch_shape") or first["batch_input_shape"])[1]
            for previous, layer in enumerate(layers[1:]):
                # From Keras 3.16 on, an RNN does not pass its mask to the next layer.
                config = layer["config"] | {"steps": steps, "drops_mask": version >= [3, 16]}
                group = file["model_weights"][config["name"]]
                weights = [torch.tensor(group[n][()], device=device) for n in group.attrs["weight_names"]]
                sources = [places[name] for name in names_in(layer.get("inbound_nodes")) if name in places]
                activation = ACTIVATIONS[config.get("activation", "linear")]
                self._steps.append(
                    (LAYERS[layer["class_name"]](config, *weights), activation, sources or [previous])
                )

    def __call__(self, x: Any) -> Any:
        values = [torch.from_numpy(x).to(self._device)]
        for layer, activation, sources in self._steps:
            values.append(activation(layer(*[values[source] for source in sources])))
        return values[-1].cpu().numpy()
