"""Copies of the container fixtures to alter, and small files that are made by hand."""

import gzip
import io
import json
import shutil
import warnings
import zipfile

import h5py
import numpy as np
import pytest
from cases import Case

import kerasimport


def load(source, **options):
    """The warnings stay on the model, for the test to look at."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kerasimport.KerasImportWarning)
        return kerasimport.load(source, **options)


def gives_keras_numbers(name, source, **options):
    case, model = Case(name), load(source, **options)
    assert [text for text in model.warnings if not any(words in text for words in case.warnings)] == []
    case.check(model.predict(case.inputs))


def refusal(source, *words, kind=kerasimport.KerasImportError, **options):
    with pytest.raises(kind) as caught:
        load(source, **options)
    for word in words:
        assert word in str(caught.value)
    return caught.value


def unpacked(name, file="model.gz"):
    return gzip.decompress((Case(name).folder / file).read_bytes())


def entries_of(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def files_of(name):
    """A fixture that is a folder, zipped or not, as a dict of its files."""
    case = Case(name)
    if case.path.suffix == ".json":
        skipped = ("case.json", "expected.npz")
        return {path.name: path.read_bytes() for path in case.folder.iterdir() if path.name not in skipped}
    return entries_of(unpacked(name) if case.path.suffix == ".gz" else case.path.read_bytes())


def zipped(files, method=zipfile.ZIP_DEFLATED):
    memory = io.BytesIO()
    with zipfile.ZipFile(memory, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return memory.getvalue()


def written(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def layer(class_name, name, **config):
    return {"class_name": class_name, "config": {"name": name, **config}}


def dense(name, units=2, **config):
    return layer("Dense", name, units=units, activation="linear", use_bias=False, **config)


def sequential(*layers, shape=(2,), name="model"):
    inputs = [layer("InputLayer", f"{name}_input", batch_input_shape=[None, *shape])] if shape else []
    return layer("Sequential", name, layers=[*inputs, *layers]) | {"keras_version": "2.15.0"}


def functional(calls, name="model"):
    """`calls` holds a layer and the names that it is called on, with the input as "x"."""
    layers = [layer("InputLayer", "x", batch_input_shape=[None, 2]) | {"inbound_nodes": []}]
    layers += [entry | {"inbound_nodes": [[[*source, 0, {}]] for source in on]} for entry, on in calls]
    last = [calls[-1][0]["config"]["name"], len(calls[-1][1]) - 1, 0]
    return layer("Functional", name, layers=layers, input_layers=[["x", 0, 0]], output_layers=[last])


def as_json(config):
    return json.dumps(config).encode()


def write_h5(path, config, weights, **attributes):
    """`weights` maps each layer's name to a dict of its arrays, or of functions that make its datasets."""
    with h5py.File(path, "w") as file:
        file.attrs.update({"keras_version": "2.15.0", "backend": "tensorflow"} | attributes)
        root = file
        if config:
            file.attrs["model_config"] = json.dumps(config)
            root = file.create_group("model_weights")
        root.attrs["layer_names"] = list(weights)
        for name, arrays in weights.items():
            group = root.require_group(name)
            group.attrs["weight_names"] = list(arrays)
            for key, array in arrays.items():
                if callable(array):
                    array(group, key)
                else:
                    group[key] = np.asarray(array, "float32")
    return path
