"""The export options on the command line, spelt as tf2onnx spells them."""

import re
from collections.abc import Iterable
from dataclasses import replace

import click

from kerasimport.cli.common import Callback, Decorator, assignments, option_group, shape_in
from kerasimport.export.options import ExportOptions
from kerasimport.passes.dtypes import FLOAT_DTYPES

_COMMA = re.compile(r",(?![^\[]*\])")  # But not one inside `name[1,28,28,3]`.
_WITH_SHAPE = re.compile(r"(.+)\[([^\[\]]*)\]")


def _names(_context: click.Context, _option: click.Parameter, texts: Iterable[str]) -> list[str]:
    return [name.strip() for text in texts for name in _COMMA.split(text)]


def _renames(
    context: click.Context, option: click.Parameter, texts: Iterable[str]
) -> list[str] | dict[str, str]:
    names = _names(context, option, texts)
    return assignments(names) if any("=" in name for name in names) else names


def _share(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        number = float(text.strip().removesuffix("%"))
    except ValueError as error:
        raise click.BadParameter(f"Give a share, such as 0.02 or 2%, not {text!r:.60}.") from error
    return min(number / 100, 1.0) if "%" in text else number


def _names_option(flag: str, help: str, callback: Callback = _names) -> Decorator:
    return click.option(flag, multiple=True, metavar="A,B", callback=callback, help=help)


def _with_shapes_apart(options: ExportOptions) -> ExportOptions:
    """tf2onnx writes an input's shape behind its name."""
    names, shapes = [], dict(options.input_shapes or {})
    for text in options.inputs or ():
        if found := _WITH_SHAPE.fullmatch(text):
            shapes[found[1]] = shape_in(found[2])
        names.append(found[1] if found else text)
    return replace(options, inputs=names, input_shapes=shapes)


export_options = option_group(
    "options",
    ExportOptions,
    click.option("--opset", type=int, default=ExportOptions.opset, show_default=True, help="13 or later."),
    click.option("--dtype", type=click.Choice(FLOAT_DTYPES), help="In place of the model's own floats."),
    _names_option("--inputs", "Start at the outputs of these layers, or at these inputs."),
    _names_option("--outputs", "End at the outputs of these layers."),
    _names_option("--rename-inputs", "New names in order, or OLD=NEW.", _renames),
    _names_option("--rename-outputs", "New names in order, or OLD=NEW.", _renames),
    _names_option("--inputs-as-nchw", "Take these inputs with their channels first."),
    _names_option("--outputs-as-nchw", "Give these outputs with their channels first."),
    click.option("--streaming", is_flag=True, help="Take sequences in chunks, with explicit states."),
    click.option(
        "--from-token-ids", is_flag=True, help="Take ids in place of text, and write the vocabularies too."
    ),
    click.option(
        "--portable", is_flag=True, help="Write only what OpenVINO, OpenCV and tract get right too."
    ),
    click.option("--keep-io-dtype", is_flag=True, help="Keep float32 inputs and outputs on a float16 file."),
    click.option(
        "--quantize", type=click.Choice(["int8"], case_sensitive=False), help="Store weights in 8 bits."
    ),
    click.option(
        "--max-loss",
        metavar="SHARE",
        callback=_share,
        help="The labels, or the part of an output's range, that int8 may lose: 0.01 or 1%, the default.",
    ),
    settle=_with_shapes_apart,
)
