"""What the name of a stored tensor says about the layer that it belongs to."""

import re

from kerasimport.formats.tensors import StoredTensor

_KERAS1_NAME = re.compile(r"(.+)_([WUb](_[a-z]+)?|gamma|beta|running_(mean|std)|alphas|betas)")


def leaf_name(tensor: StoredTensor) -> str:
    return tensor.name.rpartition("/")[2].partition(":")[0]


def scopes_of(tensor: StoredTensor) -> list[str]:
    """The names in a tensor's name that could be its layer's, the longest and outermost first."""
    *scopes, leaf = tensor.name.partition(":")[0].split("/")[-16:]
    if keras1 := _KERAS1_NAME.fullmatch(leaf):
        scopes.append(keras1[1])
    # A layer's own name may hold slashes.
    count = len(scopes)
    return ["/".join(scopes[i : i + n]) for n in range(count, 0, -1) for i in range(count - n + 1)]


def unnumbered(scope: str) -> str:
    return re.sub(r"_\d+$", "", scope)


def snake_case(class_name: str) -> str:
    """Keras's, in which PReLU is p_re_lu and Conv2DTranspose is conv2d_transpose."""
    name = "Functional" if class_name == "Model" else class_name.rpartition(">")[2]
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()
