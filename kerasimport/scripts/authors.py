"""Which release wrote a file of weights alone, from the file's layout and the habits of its code."""

import re
from collections.abc import Callable, Mapping, Sequence

from kerasimport.formats.contents import Contents
from kerasimport.formats.tensors import StoredTensor
from kerasimport.formats.weights import Group, GroupTree, LayerLists
from kerasimport.interpreter.source.files import CodeFiles

# What only one major version of TensorFlow can run.
_TENSORFLOW_1 = re.compile(
    r"\btf\.(Session|placeholder|contrib|ConfigProto|set_random_seed|logging|enable_eager_execution)\b"
    r"|\btf\.train\.\w+Optimizer\b|tensorflow_version 1|tensorflow(-gpu)? *== *1\.1[345]"
    r"|import [^\n]*CuDNN"
)
_TENSORFLOW_2 = re.compile(
    r"\btf\.(random\.set_seed|optimizers|summary\.create_file_writer)\b|tensorflow_version 2"
    r"|tensorflow(-gpu)? *== *2\.[01]\."
)
_KERAS_3 = re.compile(r"keras\.(ops|random)\b|from keras import .*\bops\b|KERAS_BACKEND")


def likely_versions(saved: Contents, files: CodeFiles) -> list[list[str]]:
    """Families of releases, the likeliest first. A family is empty where the file tells as much."""
    if saved.config is not None:
        return [[]]
    code = "\n".join(text for script in files.scripts for _, text in script.cells)
    code += "".join(files.text(path) for path in files.data if path.name == "requirements.txt")
    match saved.weights:
        case LayerLists() if saved.keras_version is None:
            return [["1.2.2"]]
        case LayerLists(layers):
            return [_tensorflows(code, layers)]
        case GroupTree(root):
            return _writers_of_tree(root, code)
    return [["2.15.0"]]


def _writers_of_tree(root: Group, code: str) -> list[list[str]]:
    if _holds(root, lambda group: "_layer_checkpoint_dependencies" in group.children):
        return [["2.13.1"]]
    if _holds(root, lambda group: group.layer_name is not None):
        return [["3.12.0", "3.8.0"], ["3.16.0"]]
    if _holds(root, lambda group: "_key_dense" in group.children and "_query_dense" in group.children):
        return [["2.15.0"]]
    # Only Keras 3 keeps the learning rate among the optimizer's variables, behind the count of steps.
    scalars = [not tensor.shape for tensor in (root.child("optimizer") or Group()).numbered()[:2]]
    is_later = scalars == [True, True] or _KERAS_3.search(code)
    return [["3.3.3", "3.5.0"]] if is_later else [["3.3.3", "3.5.0"], ["2.15.0"]]


def _holds(group: Group, test: Callable[[Group], bool]) -> bool:
    return test(group) or any(_holds(child, test) for child in group.children.values())


def _tensorflows(code: str, layers: Mapping[str, Sequence[StoredTensor]]) -> list[str]:
    """For a file that says 2.2.4-tf. In TensorFlow 2, a GRU has two rows of biases by default."""
    biases = [t for each in layers.values() for t in each if re.search(r"\bgru[\w/]*/bias", t.name)]
    ranks = {len(bias.shape) for bias in biases if "reset_after" not in code and "compat.v1" not in code}
    is_first = 1 in ranks or (bool(_TENSORFLOW_1.search(code)) and "compat.v1" not in code)
    is_second = 2 in ranks or bool(_TENSORFLOW_2.search(code))
    if re.search(r"metrics *= *\['accuracy'\]", quoted := code.replace('"', "'")):
        # Asked for "accuracy", the first reports it as "acc".
        is_first |= bool(re.search(r"history\['(val_)?acc'\]", quoted))
        is_second |= bool(re.search(r"history\['(val_)?accuracy'\]", quoted))
    if is_first == is_second:
        return []
    return ["2.2.4-tf1.15", "2.2.4-tf1.14"] if is_first else ["2.2.4-tf2.1", "2.2.4-tf2.0"]
