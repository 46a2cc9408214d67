"""Writes a converters file to start from, with one function for each thing that cannot be imported.

Whatever comes from the model file passes through `ascii`, so it stays one line of text.
"""

import keyword
import re
from collections.abc import Iterator

from kerasimport.errors import MissingCodeError, UnsupportedError
from kerasimport.importer.converter import Key
from kerasimport.importer.diagnostics import Problem
from kerasimport.importer.info import LayerInfo
from kerasimport.importer.lowering import Lowering
from kerasimport.importer.policies import is_inert
from kerasimport.inspection.sublayers import stored_parts
from kerasimport.ir.network import unique_name

_HEADER = '''"""Converters for custom layers. Finish each function, then pass this file with --converters.

docs/custom-layers.md describes `converts`, `Layer` and `ops`.
"""
'''
_IMPORTS = "from kerasimport import Layer, Tensor, converts, ops\n"
_RESERVED = frozenset({"converts", "ops", "layer", "x", "inputs", *keyword.kwlist})
_LONGEST_COMMENT = 400


def scaffold(lowering: Lowering) -> str:
    """The text of a Python file. Its functions raise until they are finished."""
    layers = {layer.name: layer for layer in lowering.layers}
    groups: dict[Key, list[Problem]] = {}
    for problem in lowering.problems:
        if isinstance(problem.error, UnsupportedError):
            groups.setdefault(_key(problem), []).append(problem)
    if not groups:
        return f"{_HEADER}\n# No layer of this model needs a converter.\n"
    taken = set(_RESERVED)
    functions = ["\n".join(_function(key, problems, layers, taken)) for key, problems in groups.items()]
    return f"{_HEADER}\n{_IMPORTS}" + "".join(f"\n\n{function}\n" for function in functions)


def _key(problem: Problem) -> Key:
    if isinstance(problem.error, MissingCodeError) and problem.error.key:
        return problem.error.key
    return "layer", problem.layer


def _function(
    key: Key, problems: list[Problem], layers: dict[str, LayerInfo], taken: set[str]
) -> Iterator[str]:
    (kind, name), first = key, problems[0]
    target = _literal(name) if kind == "class" else f"{kind}={_literal(name)}"
    several = len(first.inputs) > 1 or (first.layer in layers and len(layers[first.layer].inputs) > 1)
    argument = "inputs: list[Tensor]" if several and kind != "activation" else "x: Tensor"
    yield f"@converts({target})"
    yield f"def {_identifier(name, taken)}(layer: Layer, {argument}) -> Tensor:"
    yield _comment(f"For {', '.join(problem.layer for problem in problems)}")
    if kind != "activation":
        yield from (_comment(f"Input: {type}") for type in first.inputs)
        if first.layer in layers:
            yield from _settings(layers[first.layer])
        yield from _weights(first)
    yield '    raise NotImplementedError("compute the output with ops, and return it")'


def _settings(layer: LayerInfo) -> Iterator[str]:
    if layer.source:
        yield from (_comment(line) for line in layer.source.splitlines())
        return
    for key, value in layer.config.items():
        if not is_inert(key):
            yield _comment(f"layer[{_literal(key)}] is {value!a}")


def _weights(problem: Problem) -> Iterator[str]:
    """Declarations of the layer's own weights, and of its sublayers."""
    taken, (own, sublayers) = set(_RESERVED), stored_parts(problem)
    within = ', within="cell"' * (problem.class_name == "RNN")
    for name, shape in own:
        variable = _identifier(f"weight_{name}" if name.isdigit() else name, taken)
        # A SavedModel binds by Keras's own name, so that is kept unless it is repeated.
        label = name if variable == _identifier(name, set()) and not name.isdigit() else variable
        yield f"    {variable} = layer.weight({_literal(label)}, {shape}{within})"
    if sublayers:
        yield _comment("The shapes suggest these classes. Add what the file lacks, such as an activation.")
    for each in sublayers:
        settings = [f"{key}={_literal(x) if isinstance(x, str) else x}" for key, x in each.settings.items()]
        arguments = ", ".join([_literal(each.attribute), _literal(each.class_name), *settings])
        yield _comment(", ".join(map(str, each.shapes)))
        yield f"    {_identifier(each.attribute, taken)} = layer.sublayer({arguments})"


def _identifier(name: str, taken: set[str]) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name[:60])
    plain = re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")
    identifier = unique_name(plain if plain[:1].isalpha() else f"custom_{plain}".rstrip("_"), taken)
    taken.add(identifier)
    return identifier


def _literal(text: str) -> str:
    literal = ascii(text)
    return literal if '"' in literal else f'"{literal[1:-1]}"'


def _comment(text: str) -> str:
    line = "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text[: _LONGEST_COMMENT + 1])
    return f"    # {line[:_LONGEST_COMMENT]}{'...' * (len(line) > _LONGEST_COMMENT)}"
