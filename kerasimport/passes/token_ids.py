"""Cuts off the front of a network that turns text into ids, which standard ONNX cannot express."""

from kerasimport.errors import UnsupportedError, UsageError
from kerasimport.ir import Graph, Node, Tensor
from kerasimport.ir.network import Network, unique_name
from kerasimport.ir.primitives import Input
from kerasimport.ir.primitives.text import Hash, HashCross, Lookup
from kerasimport.ir.types import STRING


def from_token_ids(network: Network) -> tuple[Network, dict[str, list[str]]]:
    """A network that takes int64 ids in place of what is looked up or hashed, and each one's vocabulary.

    An input of ids bears the name of the input that it replaces. Hashing has an empty vocabulary.
    """
    sources = _new_sources(network)
    inputs = {name: x if x in network.sources else Input(name, x.type)() for name, x in sources.items()}
    kept = {*sources.values(), *network.states.values()}
    rest = Graph([*sources.values(), *network.states.values()], network.whole_graph().outputs)
    new = rest.replay([*inputs.values(), *network.states.values()])
    for node in rest.nodes:  # Those that need no other input stay too.
        if not isinstance(node.op, Input) and kept.issuperset(node.inputs):
            kept.update(node.outputs)

    def moved(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: new[y] for name, y in tensors.items() if y in kept}

    new_states, activations, masks = map(moved, (network.new_states, network.activations, network.masks))
    marks = {mark: new[x] for mark, x in network.marks.items() if x in kept}
    vocabularies = {
        name: list(map(str, ids.node.op.vocabulary.tokens)) if isinstance(ids.node.op, Lookup) else []
        for name, ids in sources.items()
        if ids not in network.sources
    }
    outputs = moved(network.outputs)
    return Network(inputs, outputs, network.states, new_states, activations, masks, marks), vocabularies


def token_id_graph(network: Network) -> Graph:
    """From the sources of `network` to those of the network that `from_token_ids` gives."""
    return network.graph([*_new_sources(network).values(), *network.states.values()])


def _new_sources(network: Network) -> dict[str, Tensor]:
    """The tensors of `network` that become inputs, by name, in the order of the inputs that feed them."""
    whole = network.graph()
    cuts = [node.outputs[0] for node in whole.nodes if _gives_ids(node)]
    if not cuts:
        raise UsageError("The model neither looks up nor hashes text, so it has no token ids to start from.")
    rest = Graph([*network.sources, *cuts], whole.outputs)
    feeders = {ids: Graph(network.sources, [ids]).uses for ids in cuts if rest.uses[ids]}
    read = whole.uses
    sources: dict[str, Tensor] = {}
    for name, x in network.inputs.items():
        if rest.uses[x] and x.dtype == STRING:
            raise UnsupportedError(f"The text of input {name!r} is used as more than token ids.")
        if rest.uses[x] or not read[x]:
            sources[name] = x
        for ids in [ids for ids, uses in feeders.items() if uses[x] and ids not in sources.values()]:
            sources[unique_name(name, {*sources, *network.inputs.keys() - {name}})] = ids
    return sources


def _gives_ids(node: Node) -> bool:
    if isinstance(node.op, Lookup):
        hashes = node.op.hashed and len(node.op.vocabulary.unknown) > 1
        return hashes or node.inputs[0].dtype == STRING
    return isinstance(node.op, Hash | HashCross)
