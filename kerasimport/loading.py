"""From a file to a Model."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY
from functools import partial
from pathlib import Path

from kerasimport.binding.choices import Choices, Matching
from kerasimport.binding.opening import OpenedModel, open_model
from kerasimport.errors import (
    KerasImportWarning,
    MissingCodeError,
    UsageError,
    owning_bugs,
)
from kerasimport.formats.sources import Source, label_of
from kerasimport.importer.bound import Bound, bind
from kerasimport.importer.given_inputs import GivenInputs, InputDtypes, InputShapes
from kerasimport.importer.info import Origin
from kerasimport.importer.lowered import LoweredModel
from kerasimport.importer.lowering import Supplements, lower
from kerasimport.importer.part import Part, Starts
from kerasimport.importer.refusals import ask_for_code, weights_only
from kerasimport.importer.supplied import Supply, supplied_converters
from kerasimport.limits import Limits
from kerasimport.model import Model
from kerasimport.spec.authorship import identify_writer
from kerasimport.spec.bounds import check_config
from kerasimport.spec.layers import ModelSpec
from kerasimport.spec.models import read_model
from kerasimport.spec.writer import Writer
from kerasimport.support.frozen import frozen
from kerasimport.support.naming import CodePaths


@frozen
class LoadOptions:
    """The arguments of `load` that say how a file is read."""

    weights: Source | None = None
    backend: str | None = None
    keras_version: str | None = None
    converters: Supply = ()
    defines: Mapping[str, object] | None = None
    limits: Limits | None = None
    match_weights: Matching | None = None
    vocabulary_encoding: str | None = None
    code: CodePaths = ()
    build: str | None = None
    input_shapes: InputShapes | None = None
    input_dtypes: InputDtypes | None = None
    signature: str | None = None

    def __post_init__(self) -> None:
        kinds = {"defines": Mapping, "limits": Limits, "keras_version": str, "build": str, "signature": str}
        for name, kind in kinds.items():
            if not isinstance(value := getattr(self, name), kind | None):
                raise UsageError(f"{name}= takes a {kind.__name__}, not {value!r:.60}.")

    def open(self, source: Source, hashed: bool = False) -> AbstractContextManager[OpenedModel]:
        return open_model(source, self.weights, self.limits or Limits(), self.choices, hashed)

    @property
    def choices(self) -> Choices:
        return Choices(self.match_weights, self.vocabulary_encoding)

    @property
    def given_inputs(self) -> GivenInputs:
        return GivenInputs.of(self.input_shapes, self.input_dtypes)


@frozen
class Examination(Bound):
    """What a file holds, found without reading any weight's values."""

    _: KW_ONLY
    saved: OpenedModel  # Once its store is closed, tensors have names and shapes, but cannot be read.
    code: tuple[Path, ...] = ()


def load(
    source: Source,
    *,
    weights: Source | None = None,
    code: CodePaths = (),
    build: str | None = None,
    input_shapes: InputShapes | None = None,
    input_dtypes: InputDtypes | None = None,
    backend: str | None = None,
    keras_version: str | None = None,
    converters: Supply = (),
    defines: Mapping[str, object] | None = None,
    limits: Limits | None = None,
    match_weights: Matching | None = None,
    vocabulary_encoding: str | None = None,
    signature: str | None = None,
    inputs: Starts | None = None,
    outputs: Sequence[str] | None = None,
) -> Model:
    """Open a Keras model of any generation, in any container.

    Args:
        source: A path, the file's bytes, or a binary file object.
        weights: The weights, if `source` holds only an architecture.
        code: The scripts, notebooks and folders that define its layers or build it, with any JSON that
            those read. They are read as data, and never run.
        build: A Python expression that gives the model, in the code's terms, where the code leaves that open.
        input_shapes, input_dtypes: A list, or a dict by name, where neither the file nor the code tells.
        backend, keras_version: Who wrote the file, where it does not say or is wrong.
        converters: Converters for custom layers: functions made by `converts`, modules, or Python files.
        defines: Values for the names that a Lambda or the code uses. They count above the code's own.
        limits: Bounds on what the file may ask of this machine.
        match_weights: "name" or "order", where `weights` fit the architecture both ways.
        vocabulary_encoding: That of the system that saved a `.keras`, such as "cp1251", if not UTF-8.
        signature: Which of a SavedModel's signatures to read, in place of the model itself.
        inputs, outputs: The layers at whose outputs the model starts and ends. The rest may be unimportable.
            A dict of inputs gives the shapes that then cannot be worked out.
    """
    options = LoadOptions(
        weights, backend, keras_version, converters, defines, limits, match_weights, vocabulary_encoding,
        code, build, input_shapes, input_dtypes, signature,
    )  # fmt: skip
    lowered = read_lowered(source, options, Part.of(inputs, outputs))
    for message in lowered.warnings:
        warnings.warn(message, KerasImportWarning, stacklevel=2)
    return Model(lowered)


def read_lowered(source: Source, options: LoadOptions, part: Part) -> LoweredModel:
    """What `load` does, short of issuing the warnings."""
    with owning_bugs("loading the model"), options.open(source, hashed=True) as saved:
        label = label_of(source)
        found = _examine(saved, label, options, part)
        if found.obstacle:
            raise found.obstacle
        lowering, values = found.lowering, None
        assert lowering is not None
        if found.tensors is not None:
            values = {
                w.path: tensor.read().astype(w.dtype, copy=False) for w, tensor in found.tensors.items()
            }
        origin = Origin(
            label,
            saved.container,
            tuple(map(Path.absolute, saved.files + found.code)),
            saved.sha256(),
            found.recipe,
        )
    return LoweredModel(lowering.spec, lowering.network, values, lowering.layers, origin, lowering.warnings)


def examine(source: Source, options: LoadOptions | None = None) -> Examination:
    """Go as far as `load` can without the weights' values. Only an unreadable file or config raises."""
    options = options or LoadOptions()
    with owning_bugs("examining the model"), options.open(source) as saved:
        return _examine(saved, label_of(source), options, Part())


def _examine(saved: OpenedModel, label: str, options: LoadOptions, part: Part) -> Examination:
    given = Supplements(
        supplied_converters(options.converters), options.defines or {}, options.limits or Limits()
    )
    if saved.config is not None:
        check_config(saved.config, given.limits)
    if options.signature is not None and (options.code or not _has_traces(saved, options)):
        raise UsageError(
            "A signature is one of a SavedModel's traces, which take no other weights and no code."
        )
    if options.code:
        found = _from_code(saved, label, options, given, part)
        # A SavedModel's traces may still have what its code does not tell.
        if not (found.obstacle and saved.container == "SavedModel"):
            return found
    elif options.build is not None:
        raise UsageError("build names a model in the code, so give that too, with --code or code=.")
    alone = Examination(**vars(_from_file(saved, label, options, given, part)), saved=saved)
    return found if options.code and alone.obstacle else alone


def _has_traces(saved: OpenedModel, options: LoadOptions) -> bool:
    return saved.container == "SavedModel" and options.weights is None


def _from_file(saved: OpenedModel, label: str, options: LoadOptions, given: Supplements, part: Part) -> Bound:
    if saved.config is None:
        return Bound(None, weights_only(saved, label))
    try:
        if _has_traces(saved, options):
            from kerasimport.importer.traces.recovery import lower_saved_model  # It needs protobuf.

            read_spec, inputs = partial(_read_spec, saved, options), options.given_inputs
            lowering = lower_saved_model(saved, read_spec, options.signature, inputs, given, part, label)
        else:
            lowering = lower(_read_spec(saved, options), saved.store, given, part, label)
    except MissingCodeError as error:
        lines = [str(error), *ask_for_code(label, error.key[1:] if error.key else ())]
        return Bound(None, MissingCodeError("\n".join(lines), error.key))
    return bind(lowering, saved.store, saved, label, given.limits)


def _from_code(
    saved: OpenedModel, label: str, options: LoadOptions, given: Supplements, part: Part
) -> Examination:
    from kerasimport import scripts  # Most models need no code.

    def assign(model: OpenedModel, likely: Sequence[str]) -> scripts.Task:
        writer = _writer(model, options, likely)
        return scripts.Task(label, model, writer, options.given_inputs, options.choices, given, part)

    files = scripts.read_code(options.code, given.limits)
    found = scripts.find_model(saved, files, options.build, assign)
    return Examination(**vars(found), saved=saved, code=files.paths)


def _writer(saved: OpenedModel, options: LoadOptions, likely: Sequence[str] = ()) -> Writer:
    names = [tensor.name for tensor in saved.store.tensors()] if saved.store else []
    told = options.keras_version, options.backend
    return identify_writer(saved.config, saved.keras_version, saved.backend, names, *told, likely)


def _read_spec(saved: OpenedModel, options: LoadOptions) -> ModelSpec:
    writer = _writer(saved, options)
    root = read_model(saved.config, writer, saved.store.layer_names() if saved.store else ())
    return ModelSpec(options.given_inputs.applied_to(root), writer, saved.training)
