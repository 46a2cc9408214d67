"""Mutates the fixtures' configs, protobufs and checkpoints. Each must give a model or a KerasImportError.

test_fuzzing.py runs a few seeds. For more: `PYTHONPATH=tests python -m formats.fuzzing SECONDS [FIRST_SEED]`.
"""

import itertools
import json
import random
import sys
import time
import traceback
import zipfile
from collections import Counter
from contextlib import suppress
from functools import cache
from unittest import mock

from cases import Case, all_cases
from samples import as_json, files_of, load, zipped

from kerasimport import KerasImportError, Limits
from kerasimport.binding.opening import open_model

ODD_VALUES = [None, True, 0, -1, 1, 3, 2**31, 10**30, -0.5, 1e308, float("nan"), "", "x", "Sequential"]
ODD_VALUES += [[], {}, [[]], [None], [0, 0], [-1, 10**9], ["x", 0, 0], {"class_name": "Dense"}, {"config": 1}]
GRAPH_KEYS = {0, 1, 2, "class_name", "config", "name", "layers", "inbound_nodes", "dtype", "keras_version"}
GRAPH_KEYS |= {"input_layers", "output_layers", "batch_input_shape", "batch_shape", "build_config", "module"}
DATA, INDEX = "variables/variables.data-00000-of-00001", "variables/variables.index"
cached_files = cache(files_of)


@cache
def config_of(case):
    with open_model(case.path, None, Limits()) as saved:
        return json.dumps(saved.config)


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        if not str(key).endswith(("_initializer", "_regularizer", "_constraint")):
            yield value, key
            yield from places_in(value[key])


def mutate_json(text, rng):
    root = json.loads(text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        places = list(places_in(root))
        if rng.random() < 0.3:  # The few places that describe the graph, rather than one layer.
            places = [(holder, key) for holder, key in places if key in GRAPH_KEYS] or places
        (holder, key), (donor, donor_key) = rng.choice(places), rng.choice(places)
        choice = rng.random()
        if choice < 0.2 and len(places) > 1:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(donor[donor_key] if choice < 0.4 else rng.choice(ODD_VALUES)))
    return as_json(root)


def mutate_bytes(content, rng, keep_size=False):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data))
        new = rng.choice(
            [bytes([data[at] ^ 1 << rng.randrange(8)]), rng.randbytes(2), b"\0", b"\xff" * 9 + b"\1"]
        )
        data[at : at + (len(new) if keep_size or rng.random() < 0.7 else rng.randrange(9))] = new
    return bytes(data)


class AnyChecksum:
    """Lets a mutation past the checksums, as a forger would get it."""

    def __eq__(self, other):
        return True


def config(rng):
    case = rng.choice(cached_cases())
    has_weights = case.path.suffix in (".h5", ".keras", ".gz", ".zip") and rng.random() < 0.5
    load(mutate_json(config_of(case), rng), weights=case.path if has_weights else None)


def yaml(rng):
    load(mutate_bytes(Case("k224_container_yaml").path.read_bytes(), rng))


def manifest(rng):
    files = cached_files("k24_container_tfjs_quantized")
    document = json.loads(files["model.json"])
    with suppress(IndexError):
        document["weightsManifest"] = json.loads(mutate_json(json.dumps(document["weightsManifest"]), rng))
    load(zipped(files | {"model.json": as_json(document)}, zipfile.ZIP_STORED))


def saved_model_with(rng, names):
    case = f"{rng.choice(['k24', 'k215'])}_container_{rng.choice(['small_saved_model', 'vocabularies'])}"
    files = cached_files(case)
    name = rng.choice([name for name in names if name in files])
    mutated = mutate_bytes(files[name], rng, keep_size=name in (DATA, INDEX))
    with mock.patch("kerasimport.formats.tensorflow.checkpoint._masked_checksum", lambda data: AnyChecksum()):
        load(zipped(files | {name: mutated}, zipfile.ZIP_STORED))


def protobuf(rng):
    saved_model_with(rng, ["saved_model.pb", "keras_metadata.pb"])


def checkpoint(rng):
    saved_model_with(rng, [DATA, INDEX])


def archive(rng):
    load(mutate_bytes(zipped(cached_files("k24_container_tfjs_quantized")), rng))


cached_cases = cache(all_cases)
TARGETS = {target.__name__: target for target in (config, yaml, manifest, protobuf, checkpoint, archive)}


def outcome(target, seed):
    try:
        TARGETS[target](random.Random(seed))
    except KerasImportError:
        return "refused"
    return "loaded"


def main(seconds, first_seed=0):
    counts, end = Counter(), time.monotonic() + seconds
    targets = itertools.cycle([*TARGETS, "config", "config"])
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first_seed)):
        target, start = next(targets), time.process_time()
        try:
            counts[target, outcome(target, seed)] += 1
        except Exception:
            counts[target, "CRASHED"] += 1
            print(target, seed, traceback.format_exc(limit=-2), flush=True)
        if time.process_time() - start > 2:
            print(target, seed, "took over 2 s", flush=True)
    print(*sorted(counts.items()), sep="\n")
    return any(result == "CRASHED" for _, result in counts)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
