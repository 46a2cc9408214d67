"""Random changes to bytes, JSON, HDF5 files and protobufs."""

import io
import json
import re
from contextlib import suppress

import h5py
import numpy as np
from samples import as_json

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1,
    3,
    2**31,
    10**30,
    10**400,
    -0.5,
    1e308,
    float("nan"),
    "",
    "x",
    "Sequential",
]
ODD_VALUES += [[], {}, [[]], [None], [0, 0], [-1, 10**9], ["x", 0, 0], {"class_name": "Dense"}, {"config": 1}]
GRAPH_KEYS = {0, 1, 2, "class_name", "config", "name", "layers", "inbound_nodes", "dtype", "keras_version"}
GRAPH_KEYS |= {"input_layers", "output_layers", "batch_input_shape", "batch_shape", "build_config", "module"}
ODD_ARRAYS = [
    0,
    1.5,
    "",
    "x",
    "/",
    "..",
    np.bytes_(b"\xff"),
    np.array([b"\xff", b"a"]),
    ["a", "a/b"],
    [["a"]],
    [],
]
ODD_ARRAYS += [h5py.Empty("f4"), np.zeros((0, 3)), np.ones((2, 2), ">f8"), np.ones(3, "c8"), np.ones(3, "V2")]
ODD_ARRAYS += [np.ones(3, "i1"), np.ones(3, "?"), np.zeros(2, "f4,i4"), np.ones(3, np.longdouble), "[]", "{}"]
ODD_NAMES = ["vars", "0", "7", "layers", "dense_9", "a\\b", "\\", "name", "model_weights", "²", "1" * 5000]


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        if not str(key).endswith(("_initializer", "_regularizer", "_constraint")):
            yield value, key
            yield from places_in(value[key])


def mutate_json(text, rng, keys=GRAPH_KEYS, share=0.3):
    """This `share` of the changes goes to `keys`, the few places that matter most."""
    root = json.loads(text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        places = list(places_in(root))
        if rng.random() < share:
            places = [(holder, key) for holder, key in places if key in keys] or places
        if not places:
            break
        (holder, key), (donor, donor_key) = rng.choice(places), rng.choice(places)
        choice = rng.random()
        if choice < 0.2:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(donor[donor_key] if choice < 0.4 else rng.choice(ODD_VALUES)))
    return as_json(root)


def mutate_bytes(content, rng, words=(), keep_size=False, within=None):
    """`words` are those of the format. `within` confines the changes to so many bytes at either end."""
    data = bytearray(content or b"\0")
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(-within, within) % len(data) if within else rng.randrange(len(data))
        odd = [bytes([data[at] ^ 1 << rng.randrange(8)]), rng.randbytes(2), b"\0", b"\xff" * 9 + b"\1"]
        new = rng.choice(words if words and rng.random() < 0.7 else odd)
        data[at : at + (len(new) if keep_size or rng.random() < 0.6 else rng.randrange(9))] = new
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.03 else data)


def mutate_source(text, rng):
    """Swaps names and numbers of Python for others of the same text, or for odd values."""
    odd = ["None", "0", "-1", "10**30", "1.5", "''", "[]", "{}", "()", "self", "tf", "nowhere", "(lambda: 1)"]
    for _ in range(rng.choice([1, 1, 2, 4])):
        words = list(re.finditer(r"\b(?!(def|class|for|in|if|import|from|return|as)\b)\w+|[-+*/@]", text))
        word = rng.choice(words)
        new = rng.choice(odd) if rng.random() < 0.5 else rng.choice(words)[0]
        text = text[: word.start()] + new + text[word.end() :]
    return text


def mutate_hdf5(content, rng):
    """A valid HDF5 file with another layout."""
    memory = io.BytesIO(content)
    with h5py.File(memory, "a") as file:
        for _ in range(rng.choice([1, 1, 2, 4])):
            paths = []
            file.visit(paths.append)
            path, other, value = rng.choice([*paths, "/"]), rng.choice([*paths, "/"]), rng.choice(ODD_ARRAYS)
            attributes, choice = file[rng.choice([path, path, "/"])].attrs, rng.randrange(8)
            key = rng.choice([*attributes, *attributes, "name", "layer_names", "weight_names0"])
            with suppress(
                KeyError, OSError, RuntimeError, TypeError, ValueError
            ):  # Not every change can be made.
                if choice == 0:
                    del attributes[key]
                elif choice < 3:
                    attributes[key] = value
                elif choice == 3:
                    file.move(path, f"{path.rpartition('/')[0]}/{rng.choice(ODD_NAMES)}")
                else:
                    del file[path]
                    file[path] = (
                        file[other] if choice == 4 else file.create_group(None) if choice == 5 else value
                    )
    return memory.getvalue()


def fields_in(message):
    for field, value in message.ListFields():
        yield message, field.name
        if field.message_type:
            members = [value] if hasattr(value, "ListFields") else value
            for member in members.values() if hasattr(members, "values") else members:
                yield from fields_in(member) if hasattr(member, "ListFields") else ()


def mutate_message(message, rng):
    """Each kind of field is as likely as any other, however many of them there are."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        fields = list(fields_in(message))
        wanted = rng.choice(sorted({name for _, name in fields}) or [None])
        alike = [holder for holder, name in fields if name == wanted]
        for holder in alike if rng.random() < 0.2 else rng.sample(alike, min(len(alike), 1)):
            value, donor = getattr(holder, wanted), getattr(rng.choice(alike), wanted)
            if rng.random() < 0.2:
                holder.ClearField(wanted)
            elif isinstance(value, int):
                setattr(holder, wanted, rng.choice([donor, 0, 1, 3, 7, 9, 2**31 - 1, value ^ 1]))
            elif isinstance(value, str | bytes):
                setattr(holder, wanted, rng.choice([donor, value[1:], value[:-1]]))
            elif hasattr(value, "append") and value:
                value.append(rng.choice(value)) if rng.random() < 0.5 else value.pop(
                    rng.randrange(len(value))
                )
    return message.SerializeToString()
