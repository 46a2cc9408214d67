"""The layout of `.weights.h5` and of the weights in a `.keras`: a group for each object."""

from kerasimport.formats.hdf5.reading import Hdf5File, decode_path
from kerasimport.formats.text import text_of
from kerasimport.formats.weights import Group


def read_variables(file: Hdf5File, root: Group | None = None) -> Group | None:
    """The tree of a weights file, added to `root` if that holds the shards before it."""
    for path in file.paths:
        # Keras 2 on Windows joins the names with backslashes.
        *parts, last = decode_path(path).replace("\\", "/").split("/")
        is_variable = parts[-1:] == ["vars"] and file.is_dataset(path)
        if not is_variable and last != "vars":
            continue
        group = root = root or Group()
        for part in parts[:-1] if is_variable else parts:
            if part not in group.children:
                group.children[part] = Group(f"{group.path}/{part}".lstrip("/"))
            group = group.children[part]
        if is_variable:
            group.variables[last] = file.tensor(path, "/".join([*parts, last]))
        elif file.has_attribute(path, "name"):
            group.layer_name = text_of(file.attribute(path, "name"))
    return root
