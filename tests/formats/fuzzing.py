"""Feeds each of our parsers mutated files. Each must give a result, or an error other than InternalError.

test_fuzzing.py runs a few seeds. For more:

    PYTHONPATH=tests python -m formats.fuzzing TARGET SECONDS [FIRST_SEED]
"""

import bz2
import copy
import gzip
import io
import json
import lzma
import multiprocessing
import os
import random
import signal
import sys
import tarfile
import tempfile
import time
import traceback
import warnings
import zipfile
import zlib
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import onnx
from cases import Case, all_cases
from formats.mutations import (
    ODD_ARRAYS,
    ODD_VALUES,
    mutate_bytes,
    mutate_hdf5,
    mutate_json,
    mutate_message,
    mutate_source,
)
from samples import as_json, entries_of, files_of, load, zipped

from kerasimport import KerasImportError, Limits, Tokenizer, verify
from kerasimport.binding.opening import open_model
from kerasimport.check.recording import RandomInputs, record
from kerasimport.check.stored import read_stored
from kerasimport.data.inputs import ReadOptions, open_inputs
from kerasimport.data.table_layout import TableOptions
from kerasimport.dialects import table
from kerasimport.errors import DataError, InternalError
from kerasimport.formats.blobs import ReadingState, memory_blob
from kerasimport.formats.tensorflow import checkpoint as bundles
from kerasimport.formats.tensorflow import index_table, objects, schema
from kerasimport.formats.tensorflow.protobuf import parse
from kerasimport.formats.vocabularies import read_vocabulary
from kerasimport.importer.traces.resource_ops import RESOURCE_OPS
from kerasimport.ir import BATCH, TensorType
from kerasimport.spec.layers import LayerSpec
from kerasimport.support.staging import Destination

DATA, INDEX = "variables/variables.data-00000-of-00001", "variables/variables.index"
HDF5 = ["k215_container_h5", "k224_container_h5", "k3_container_h5", "k215_sharded_h5"]
KERAS = ["k213_container_keras", "k3_container_keras", "k215_sharded_keras"]
LOOKUPS = ["k24_container_vocabularies", "k215_container_vocabularies", "k215_container_vocabulary_file"]
SAVED = [
    *LOOKUPS,
    "k24_container_small_saved_model",
    "k215_container_small_saved_model",
    "k215_sharded_saved_model",
]
VOCABULARIES = ["k3tf_string_lookup", "k3tf_vocabulary_latin1_windows", "k3tf_vocabulary_line_feeds"]
PICKLES = ["k224_pickled", "k224_pickled", "k29_pickled", "k211_pickled", "k3_pickled"]
LOOKUP_KEYS = ["encoding", "num_oov_indices", "mask_token", "oov_token", "vocabulary_size", "split"]
LOOKUP_WORDS = ["latin-1", "ascii", "utf-16", "idna", "hex", "character", "whitespace", "\0", "\udc80"]
YAML_WORDS = (
    b"!!python/tuple |!!python/long |!!bool |!!int |!!binary |!!set |!!timestamp |&a |*a|<<: |? |- |[|{|: |\n"
)
YAML_WORDS += b"|2020-13-01|0x_|!!python/object/apply:tensorflow.a.data_structures.ListWrapper []"
TABLES = [
    "1.5,-2,1234.25\n0.125,5,6e-3\n",
    "sep=;\r\nx;b;c\r\n1,5;-2;1.234,25\r\n\r\n0,125;5;0,006\r\n;;\r\n",
    'Run of May 2024,,\n,,\n,x,"b, in\nmetres",c\n0,1.5,-2,3\n1,2,3,4\nTotal,3.5,1,7\n',
    '"x" "b" "c"\n"1" 1.5 -2 3\n"2" 0.125 5 6\n',
    "# x b c\n1 2 3\n4 5 6\n",
    'x\tlabel\nsome "words"\t1\n"more,\nwords"\t0\n',
    "x\n1\n2\n3\n",
    "a text\nanother, longer one\n\nthe last\n",
]
TABLE_WORDS = [
    word.encode() for word in [*',;|\t "\n\r#.-0x²٣\x1f\x85', '""', "\n\n", "nan", "1e9999", "2020", "# "]
]
NPY_WORDS = [b"9" * 20, b"\n", *b"0 -1 O V0 U0 ( ) [] { ' , \\ True".split()]
RECORDED = ["k215_digits", "k215_container_h5", "k3tf_string_lookup"]
EXPORT_OPTIONS = {
    "input_shapes": {"image": [1, 8, None, 1]},
    "inputs": ["image"],
    "outputs": ["pool"],
    "rename_inputs": {"image": "x"},
    "rename_outputs": ["y"],
    "inputs_as_nchw": ["x"],
    "outputs_as_nchw": ["y"],
}
PATIENCE = 20  # CPU seconds, after which a run counts as a hang.

cached_cases, cached_files = cache(all_cases), cache(files_of)


@cache
def content_of(name):
    content = Case(name).path.read_bytes()
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


@cache
def config_of(case):
    with open_model(case.path, None, Limits()) as saved:
        return json.dumps(saved.config)


def stored(files):
    return zipped(files, zipfile.ZIP_STORED)


def read(source):
    """Everything in a file, for the mutations that would mostly end up in its config."""
    with open_model(source, None, Limits(), hashed=True) as saved:
        for tensor in saved.store.tensors() if saved.store else ():
            if np.prod(tensor.shape, dtype=float) < 2**24:  # `load` has limits for that.
                assert tensor.read().shape == tensor.shape


@contextmanager
def file_of(name, content):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        yield Path(folder, name)


@contextmanager
def no_checksums():
    """Lets a mutation through to what lies behind them."""
    with mock.patch.object(bundles, "has_checksum"), mock.patch.object(index_table, "has_checksum"):
        yield


def tarred(files, rng):
    memory = io.BytesIO()
    with tarfile.open(
        fileobj=memory, mode="w", format=rng.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
    ) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(rng.choice(["", "./", "long" * 30 + "/"]) * (len(files) == 1) + name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    words = [
        b"\xff" * 10 + b"\xfe\0",
        b"\x80" + b"\1" * 11,
        b"77777777777\0",
        b"-0000001000\0",
        b"L",
        b"x",
        b"S",
    ]
    header = bytearray(memory.getvalue()[:512])
    for _ in range(2):
        word = rng.choice([*words, b""])
        at = 156 if len(word) == 1 else 124  # The type, or the size.
        header[at : at + len(word)] = word
    header[148:156] = b"%06o\0 " % (sum(header[:148] + header[156:]) + 256)
    return bytes(header) + memory.getvalue()[512:]


def containers(rng):
    content = content_of(rng.choice([*HDF5, *KERAS, *SAVED, *PICKLES, "k224_container_yaml"]))
    for _ in range(rng.randrange(3)):
        packers = [gzip.compress, bz2.compress, zlib.compress, lambda data: lzma.compress(data, preset=0)]
        packers += [lambda data: zipped({"a/m": data}), lambda data: tarred({"m": data}, rng)]
        content = rng.choice(packers)(content)
    read(mutate_bytes(content, rng, within=rng.choice([8, 64, 600])))


def hdf5_bytes(rng):
    content = rng.choice([content_of(rng.choice(HDF5)), cached_files(rng.choice(KERAS))["model.weights.h5"]])
    if rng.random() < 0.8:
        return read(mutate_bytes(content, rng, keep_size=True))
    return feed("x.h5", mutate_bytes(cached_files("k3_container_shards")["small_00001.weights.h5"], rng), rng)


def hdf5_layouts(rng):
    if rng.random() < 0.5:
        load(mutate_hdf5(content_of(rng.choice(HDF5)), rng))
    else:
        files = cached_files(rng.choice(KERAS))
        load(stored(files | {"model.weights.h5": mutate_hdf5(files["model.weights.h5"], rng)}))


def keras_archives(rng):
    files = dict(cached_files(rng.choice(KERAS)))
    if rng.random() < 0.7:
        return read(mutate_bytes(rng.choice([zipped, stored])(files), rng, keep_size=True, within=250))
    if rng.random() < 0.5:
        files |= cached_files("k3_container_shards")
        files["model.weights.json"] = mutate_json(files["small.weights.json"], rng, {"weight_map"}, 0.1)
    name = rng.choice(["metadata.json", "config.json", "model.weights.h5"])
    files[name] = rng.choice(
        [mutate_bytes(files[name], rng, within=60), rng.choice(list(files.values())), b"[]"]
    )
    return read(stored(files))


def checkpoint_tables(rng):
    files = cached_files(rng.choice(SAVED))
    with no_checksums():
        rng.choice([read, read, load])(
            stored(files | {INDEX: mutate_bytes(files[INDEX], rng, keep_size=True)})
        )


def checkpoint_bundles(rng):
    files = cached_files(rng.choice(SAVED))

    def now_and_then(kind, data):
        is_hit = rng.random() < (0.8 if kind is schema.TrackableObjectGraph else 0.03)
        return parse(kind, mutate_message(parse(kind, data), rng) if is_hit else data)

    if rng.random() < 0.3:
        with no_checksums():
            return load(stored(files | {DATA: mutate_bytes(files[DATA], rng, keep_size=True)}))
    with mock.patch.object(rng.choice([bundles, objects]), "parse", now_and_then):
        return load(stored(files))


TRACED = [
    f"k215_traced_{name}" for name in ("arguments", "audio", "control_flow", "masks", "segmenter", "text")
]
TRACED += ["k215_traced_tagger", "k3tf_traced_tagger", "k3tf_traced_segmenter"]
RAW_OPS = [name.rpartition(".")[2] for name in table.functions() if "raw_ops" in name] + [*RESOURCE_OPS]


def saved_models(rng):
    files = cached_files(rng.choice(SAVED))
    name = rng.choice([name for name in ("saved_model.pb", "keras_metadata.pb") if name in files])
    message = parse(schema.SavedModel if name == "saved_model.pb" else schema.SavedMetadata, files[name])
    if rng.random() < 0.3:
        return read(stored(files | {name: mutate_bytes(files[name], rng)}))
    if name == "keras_metadata.pb":
        message.nodes[0].metadata = mutate_json(message.nodes[0].metadata, rng, share=0.8).decode()
        return read(stored(files | {name: message.SerializeToString()}))
    return load(stored(files | {name: mutate_message(message, rng)}))


def traces(rng):
    """Changes a few nodes of the functions that are read: an op, an operand, an attribute or a constant."""
    with zipfile.ZipFile(Case(rng.choice(TRACED)).path) as archive:
        files = {
            name.removeprefix("model/"): archive.read(name) for name in archive.namelist() if name[-1] != "/"
        }
    program = parse(schema.SavedModel, files["saved_model.pb"])
    functions = [
        f for f in program.meta_graphs[0].graph_def.library.function if "_traced_" not in f.signature.name
    ]
    for function in functions:
        nodes = function.node_def
        for node in rng.sample(list(nodes), min(len(nodes), rng.choice([0, 1, 1, 2]))):
            other, change = rng.choice(nodes), rng.randrange(5)
            if change == 0:
                node.op = rng.choice([other.op, rng.choice(RAW_OPS)])
            elif change == 1 and node.input:
                node.input[rng.randrange(len(node.input))] = rng.choice(
                    [*other.input, f"{other.name}:output:0"]
                )
            elif change == 2 and node.input:
                del node.input[rng.randrange(len(node.input))]
            elif change == 3 and node.attr and other.attr:
                node.attr[rng.choice(sorted(node.attr))].MergeFrom(
                    copy.deepcopy(other.attr[rng.choice(sorted(other.attr))])
                )
            elif node.op == "Const" and node.attr["value"].tensor.int_val:
                node.attr["value"].tensor.int_val[0] = rng.choice([-3, -1, 0, 1, 2, 7, 2**31 - 1])
    load(stored(files | {"saved_model.pb": program.SerializeToString()}))


def tfjs(rng):
    files = cached_files(rng.choice(["k24_container_tfjs_quantized", "k24_container_tfjs"]))
    document = json.loads(files["model.json"])
    if rng.random() < 0.3:
        keys = {*document, *document["modelTopology"], "paths", "weights"}
        return read(stored(files | {"model.json": mutate_json(files["model.json"], rng, keys, 1)}))
    document["weightsManifest"] = json.loads(mutate_json(json.dumps(document["weightsManifest"]), rng))
    return load(stored(files | {"model.json": as_json(document)}))


def yaml(rng):
    content = content_of(rng.choice(["k224_container_yaml", "k24_container_yaml"]))
    if rng.random() < 0.5:  # Bytes at random seldom land where a value starts.
        parts = content.split(b": ")
        parts[rng.randrange(1, len(parts))] = rng.choice(YAML_WORDS.split(b"|")) + rng.choice(parts)
        return read(b": ".join(parts))
    return read(mutate_bytes(content, rng, YAML_WORDS.split(b"|")))


def pickles(rng):
    opcodes = [bytes([code]) for code in b"(.012abcdeghijlopqrstuGIKLNQRSTUVX]})\x81\x85\x86\x8c\x93\x94\x98"]
    if rng.random() < 0.3:
        return read(
            b"\x80\2"
            + b"".join(rng.choices([*opcodes, b"N", b"]", b"(", b"1\n"], k=rng.randrange(12)))
            + b"."
        )
    within = rng.choice([None, None, 300])
    return read(mutate_bytes(content_of(rng.choice(PICKLES)), rng, opcodes, rng.random() < 0.8, within))


def vocabularies(rng):
    files = dict(entries_of(content_of(rng.choice(VOCABULARIES))))
    name = rng.choice([name for name in files if name.endswith("vocabulary.txt")])
    words = [b"\n", b"\r\n", b"\n\n", b" ", b"\xe9", b"\x81", b"9" * 30]
    content = mutate_bytes(files[name].replace(b"\n", rng.choice([b"\n", b"\r\n"])), rng, words)
    encoding = rng.choice([None, None, None, "gbk", "utf-16"])
    if rng.random() < 0.3:
        return load(stored(files | {name: content}), vocabulary_encoding=encoding)
    config = {key: rng.choice([*ODD_VALUES, *LOOKUP_WORDS]) for key in LOOKUP_KEYS if rng.random() < 0.3}
    kind = rng.choice(["StringLookup", "IntegerLookup", "TextVectorization"])
    blob = memory_blob(name, content, ReadingState(Limits(), ExitStack()))
    return read_vocabulary(blob, LayerSpec("lookup", kind, config, saved={"config": config}), encoding)


def feed(name, content, rng, options=None):
    """To inputs of several shapes in turn, until one fits."""
    dtype, names = (
        np.dtype(rng.choice(["float32", "float32", "int32", "object"])),
        rng.choice(["x", "x", "xb"]),
    )
    with file_of(name, content) as path:
        for shape in [(3,), (2,), (), (1,)]:
            with suppress(*[DataError] * (shape != (1,))):
                inputs = dict.fromkeys(names, TensorType(dtype, (BATCH, *shape)))
                for rows in open_inputs([path], inputs, options).rows.values():
                    if np.prod(rows.shape, dtype=float) < 2**24:
                        assert rows.whole().shape == rows.shape
                return


def tables(rng):
    settings = {
        "delimiter": list(",; \t\x1f"),
        "decimal": list(".,"),
        "header": [True, False],
        "columns": [("x",), ("2-",), ("1", "3", "b"), ("²",), ("0",), ("2020",)],
        "encoding": ["cp1252", "utf-16"],
        "quotes": [True, False],
        "skip_first": [0, 1, 9],
        "skip_last": [0, 1, 9],
    }
    options = TableOptions(**{key: rng.choice(each) for key, each in settings.items() if rng.random() < 0.12})
    content = mutate_bytes(
        rng.choice(TABLES).encode(rng.choice(["utf-8"] * 9 + ["utf-16"])), rng, TABLE_WORDS
    )
    name = rng.choice(["x.csv", "x.csv", "x.tsv", "x.txt", "x.csv.gz"])
    if name.endswith(".gz"):
        content = rng.choice([gzip.compress(content), mutate_bytes(gzip.compress(content), rng)])
    feed(name, content, rng, ReadOptions(options))


def arrays(rng):
    x = rng.choice([np.ones((4, 3), "f4"), np.ones((3, 4)).T, np.array([["a"], ["bc"]]), np.arange(4)])
    memory, suffix = io.BytesIO(), rng.choice([".npy", ".npy", ".npz", ".h5"])
    if suffix == ".h5":
        with h5py.File(memory, "w") as file:
            file.create_dataset(
                "x", data=x.astype("O") if x.dtype.kind == "U" else x, chunks=rng.choice([None, True])
            )
        return feed("x.h5", mutate_hdf5(memory.getvalue(), rng), rng)
    np.save(memory, x)
    content = mutate_bytes(memory.getvalue(), rng, NPY_WORDS, keep_size=rng.random() < 0.7, within=70)
    if suffix == ".npz":
        content = rng.choice(
            [zipped({"x.npy": content}), mutate_bytes(zipped({"x.npy": memory.getvalue()}), rng)]
        )
    return feed(f"x{suffix}", content, rng)


def tokenizers(rng):
    facts = json.loads((Case("k215_daily_tokens").folder / "tokenizers.json").read_text())
    saved = json.loads(rng.choice(list(facts.values()))["json"])
    key = rng.choice(["word_index", "index_docs"])
    inner = rng.choice([mutate_json, mutate_bytes])(saved["config"][key].encode(), rng).decode("latin-1")
    whole = as_json(saved)
    saved["config"][key] = inner
    with file_of(
        "t.json", rng.choice([as_json(saved), mutate_json(whole, rng), mutate_bytes(whole, rng)])
    ) as path:
        tokenizer, texts = Tokenizer(path), ["The cat sat on the mat.", ""]
    tokenizer.texts_to_padded(texts)
    tokenizer.texts_to_matrix(texts[: rng.randrange(3)], rng.choice(["binary", "freq", "tfidf"]))


@cache
def recorded(name, suffix):
    model = Case(name).load()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"record{suffix}")
        record(model.lowered, RandomInputs(Limits(), 2, 0), Destination(path), None, activations=True)
        return model, path.read_bytes()


def records(rng):
    suffix = rng.choice([".h5", ".npz"])
    model, content = recorded(rng.choice(RECORDED), suffix)
    if suffix == ".h5":
        content = mutate_hdf5(content, rng)
    elif rng.random() < 0.2:
        content = mutate_bytes(content, rng, within=250)
    else:
        members, memory = entries_of(content), io.BytesIO()
        np.save(memory, np.asarray(rng.choice(ODD_ARRAYS)))
        name = rng.choice([*members, *members, "label_0.npy", "loss.npy", "input_7.npy"])
        other = members.pop(rng.choice(list(members))) if rng.random() < 0.3 else members.get(name, b"")
        members[name] = rng.choice([other, memory.getvalue(), mutate_bytes(other, rng, NPY_WORDS, True, 70)])
        content = stored(members)
    with file_of(f"record{suffix}", content) as path:
        read_stored(path, model.lowered.network, Limits())
        if rng.random() < 0.2:  # The export makes it slow.
            verify(model, path)


@cache
def exported():
    model = Case("k215_digits").load()
    with tempfile.TemporaryDirectory() as folder:
        model.to_onnx(Path(folder, "m.onnx"), **EXPORT_OPTIONS)
        return model, onnx.load(Path(folder, "m.onnx"))


def stored_options(rng):
    model, file = exported()
    options = as_json(EXPORT_OPTIONS | {"dtype": "float32", "opset": 17, "streaming": 0, "from_token_ids": 0})
    text = rng.choice([mutate_json, mutate_json, mutate_bytes])(options, rng).decode("latin-1")
    onnx.helper.set_model_props(file, {"kerasimport_options": text})
    with file_of("m.onnx", file.SerializeToString()) as path:
        verify(model, onnx=path)


def configs(rng):
    case = rng.choice(cached_cases())
    has_weights = case.path.suffix in (".h5", ".keras", ".gz", ".zip") and rng.random() < 0.5
    load(mutate_json(config_of(case), rng), weights=case.path if has_weights else None)


def sources(rng):
    case = rng.choice([case for case in cached_cases() if "code" in case.facts.get("load", {})])
    options = case.facts["load"]
    given = [case.folder / name for name in options["code"]]
    script = rng.choice(
        [path for each in given for path in (each.rglob("*.py") if each.is_dir() else [each])]
    )
    content = mutate_source(script.read_text(), rng).encode()
    with file_of(script.name, mutate_bytes(content, rng) if rng.random() < 0.1 else content) as path:
        load(case.path, **options | {"code": [path, *(each for each in given if each.suffix == ".json")]})


OURS = [containers, hdf5_layouts, keras_archives, checkpoint_tables, checkpoint_bundles, saved_models, tfjs]
OURS += [yaml, pickles, vocabularies, tables, arrays, tokenizers, records, stored_options, configs, traces]
OURS += [sources]
# `hdf5_bytes` is for libhdf5's parser, which a file can crash: it is fit only for a process of its own.
TARGETS = {target.__name__: target for target in (*OURS, hdf5_bytes)}


def outcome(target, seed):
    try:
        with warnings.catch_warnings(action="ignore"):
            target(random.Random(seed))
    except InternalError:
        raise
    except KerasImportError:
        return "refused"
    return "read"


def work(target, end, seed, counts):
    """In a child, so that a crash or a hang ends only one run. Each place that fails is shown once."""
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30))
    places = Counter()
    while time.monotonic() < end:
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)  # Its signal ends the process, even inside C code.
        try:
            counts[outcome(target, seed.value) == "refused"] += 1
        except Exception as error:
            cause = error.__cause__ if isinstance(error, InternalError) else error
            frames = traceback.extract_tb(cause.__traceback__)
            ours = [
                frame for frame in frames if "kerasimport" in frame.filename or "converters" in frame.filename
            ]
            place = f"{type(cause).__name__} in {(ours or frames)[-1].filename}:{(ours or frames)[-1].lineno}"
            counts[2], places[place] = counts[2] + 1, places[place] + 1
            if places[place] == 1:
                print(f"Seed {seed.value}: {place}: {cause!s:.200}", flush=True)
        seed.value += 1


def main(name, seconds, first_seed=0):
    context, start = multiprocessing.get_context("fork"), time.monotonic()
    seed, counts = context.RawValue("q", int(first_seed)), context.RawArray("q", 3)
    while time.monotonic() < start + int(seconds):
        child = context.Process(target=work, args=(TARGETS[name], start + int(seconds), seed, counts))
        child.start()
        child.join()
        if child.exitcode:
            print(f"Seed {seed.value}:", "hang" if child.exitcode == -signal.SIGPROF else "crash", flush=True)
            seed.value, counts[2] = seed.value + 1, counts[2] + 1
    cpu = os.times().children_user + os.times().children_system
    print(
        f"{name}: {counts[0]} read, {counts[1]} refused, {counts[2]} failed; {seconds} s, {cpu:.0f} s of CPU"
    )
    return bool(counts[2])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
