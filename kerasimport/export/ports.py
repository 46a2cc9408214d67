"""The names and layouts of an export's inputs and outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from kerasimport.errors import UsageError
from kerasimport.export.options import Renames
from kerasimport.ir import Tensor
from kerasimport.ir.network import Network
from kerasimport.ir.primitives import Input, Transpose
from kerasimport.support.frozen import frozen
from kerasimport.support.structures import as_names


@frozen
class ExportPort:
    """An input or output of an export, and the tensor of the unchanged model that it stands for."""

    name: str
    tensor: Tensor
    channels_first: bool = False


def channels_first(ndim: int) -> tuple[int, ...]:
    """The order of axes that moves the last one behind the batch."""
    return (0, ndim - 1, *range(1, ndim - 1))


def channels_last(ndim: int) -> tuple[int, ...]:
    return (0, *range(2, ndim), 1)


def find_names(names: Sequence[str] | None, known: Iterable[str], kind: str, hint: str = "") -> list[str]:
    """The names as `known` spells them. TensorFlow's `name:0` stands for `name`."""
    known = list(known)
    found = [name if name in known else name.removesuffix(":0") for name in as_names(names)]
    for name in found:
        if name not in known:
            hint = hint or f"The {kind}s are {', '.join(map(repr, known))}."
            raise UsageError(f"There is no {kind} {name!r}. {hint}")
        if found.count(name) > 1:
            raise UsageError(f"{name!r} is named twice.")
    return found


def make_ports(
    tensors: dict[str, Tensor], renames: Renames | None, as_nchw: Sequence[str] | None, kind: str
) -> list[ExportPort]:
    if isinstance(renames, Mapping):
        new = dict(zip(find_names(list(renames), tensors, kind), renames.values(), strict=True))
    else:
        names = as_names(renames) or list(tensors)
        if len(names) != len(tensors):
            raise UsageError(
                f"Give one new name for each {kind} ({', '.join(map(repr, tensors))}), not {len(names)}."
            )
        new = dict(zip(tensors, names, strict=True))
    # Either name of a renamed tensor will do.
    old = {name: key for key, name in new.items()} | {name: name for name in tensors}
    moved = [old[name] for name in find_names(as_nchw, old, kind)]
    for name in moved:
        if tensors[name].ndim < 3:
            raise UsageError(
                f"The {kind} {name!r} is {tensors[name].type}: it has no channels to move first."
            )
    return [ExportPort(new.get(name, name), tensor, name in moved) for name, tensor in tensors.items()]


def refuse_twins(names: list[str]) -> None:
    for name in names:
        if not name or names.count(name) > 1:
            raise UsageError(f"Each input and output needs a name of its own, which {name!r} is not.")


def with_ports(network: Network, inputs: list[ExportPort], outputs: list[ExportPort]) -> Network:
    """`network` with the ports' names and layouts."""
    new_inputs, inside = {}, []
    for port, (name, x) in zip(inputs, network.inputs.items(), strict=True):
        if port.channels_first or port.name != name:
            order = channels_first(x.ndim) if port.channels_first else range(x.ndim)
            x = Input(port.name, x.type.with_shape(x.shape[axis] for axis in order))()
        new_inputs[port.name] = x
        inside.append(Transpose(channels_last(x.ndim))(x) if port.channels_first else x)
    if inside != list(network.inputs.values()):
        network = network.rewrite(sources=[*inside, *network.states.values()])
    new_outputs = {
        port.name: Transpose(channels_first(y.ndim))(y) if port.channels_first else y
        for port, y in zip(outputs, network.outputs.values(), strict=True)
    }
    kept = [
        (port, name) for port, name in zip(outputs, network.outputs, strict=True) if name in network.masks
    ]
    masks = {port.name: network.masks[name] for port, name in kept if not port.channels_first}
    return replace(network, inputs=new_inputs, outputs=new_outputs, masks=masks)
