"""The options for reading users' data, which `run`, `record`, `convert` and `verify` share."""

import codecs
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from kerasimport.cli.common import PATH, Decorator, option_group, say, with_options
from kerasimport.data.choices import BACKGROUNDS, DELIMITERS, MATRIX_MODES, RESIZE_METHODS, SCALINGS, SIDES
from kerasimport.ir import BATCH
from kerasimport.model import Model
from kerasimport.support.frozen import frozen

if TYPE_CHECKING:
    from kerasimport.check.file_data import Samples
    from kerasimport.data.inputs import Feed, ReadOptions

_NAMES_SHOWN = 3


def _encoding(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    try:
        "".encode(name)
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
    except (LookupError, ValueError) as error:
        raise click.BadParameter(f"There is no text encoding {name!r}.") from error


def _side_option(flag: str, help: str) -> Decorator:
    return click.option(flag, type=click.Choice(SIDES), default="pre", show_default=True, help=help)


_options = with_options(
    click.option("--header/--no-header", default=None, help="Whether a table's first row names its columns."),
    click.option(
        "--delimiter",
        type=click.Choice(list(DELIMITERS)),
        metavar="MARK",
        help="What divides a table's cells: , ; | tab, space, or none for one column.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="A table's decimal mark."),
    click.option("--columns", metavar="LIST", help="The columns to read, by name or from 1: age,3,5-8,10-"),
    click.option("--drop", metavar="LIST", help="The columns to leave out."),
    click.option("--quotes/--no-quotes", default=None, help="Whether quotes enclose a table's cells."),
    click.option(
        "--skip-first", type=click.IntRange(min=0), metavar="N", help="The title lines to leave out."
    ),
    click.option("--skip-last", type=click.IntRange(min=0), metavar="N", help="The last rows to leave out."),
    click.option(
        "--encoding",
        metavar="NAME",
        callback=_encoding,
        help="The encoding of tables and texts. [default: UTF-8, UTF-16 or UTF-32]",
    ),
    click.option(
        "--resize",
        type=click.Choice(RESIZE_METHODS),
        help="Stretch images to the model's size, or crop their centre as Teachable Machine does.",
    ),
    click.option(
        "--scale",
        type=click.Choice(list(SCALINGS)),
        help="Map pixels to 0..1 (unit) or -1..1 (tf), or as Keras's other modes do.",
    ),
    click.option(
        "--exif/--no-exif", default=True, help="Whether images are turned as their EXIF orientation says."
    ),
    click.option("--background", type=click.Choice(BACKGROUNDS), help="What lies behind transparent pixels."),
    click.option(
        "--bits", type=click.Choice(["8", "all"]), help="Read 16-bit images as 0 to 255, or as they are."
    ),
    click.option("--tokenizer", type=PATH, metavar="FILE", help="Keras's Tokenizer, pickled or as JSON."),
    click.option(
        "--text-mode",
        type=click.Choice(["sequences", *MATRIX_MODES]),
        default="sequences",
        show_default=True,
        help="What the tokenizer makes of a text.",
    ),
    click.option(
        "--maxlen",
        type=click.IntRange(min=1),
        metavar="N",
        help="The length of sequences. [default: the input's; the longest if padding is masked]",
    ),
    _side_option("--padding", "Where short sequences get zeros."),
    _side_option("--truncating", "Where long sequences are cut."),
)


@frozen
class DataReader:
    """The options for reading, as the command line gave them."""

    header: bool | None
    delimiter: str | None
    decimal: str | None
    columns: str | None
    drop: str | None
    quotes: bool | None
    skip_first: int | None
    skip_last: int | None
    encoding: str | None
    resize: str | None
    scale: str | None
    exif: bool
    background: str | None
    bits: str | None
    tokenizer: Path | None
    text_mode: str
    maxlen: int | None
    padding: str
    truncating: str

    def open(
        self,
        arguments: Sequence[str],
        model: Model,
        keep: str | None = None,
        truth: str | None = None,
        keep_going: bool = False,
    ) -> "Feed":
        """The rows of the arguments `[NAME=]FILE[:KEY]`. The tokenizer is among the feed's files."""
        from kerasimport.data.inputs import open_inputs  # Most conversions read no data.

        inputs = model.inputs
        if model.lowered.network.states:  # It takes any number of its batches, one after the other.
            inputs = {name: each.with_shape((BATCH, *each.shape[1:])) for name, each in inputs.items()}
        options = self._options(model)
        table = replace(options.table, keep=_names(keep), truth=truth and truth.strip())
        images = replace(options.images, keep_going=keep_going)
        feed = open_inputs(arguments, inputs, replace(options, table=table, images=images))
        for note in filter(None, dict.fromkeys(rows.note for rows in feed.rows.values())):
            say(note)
        return replace(feed, files=[*feed.files, self.tokenizer]) if self.tokenizer else feed

    def open_samples(self, arguments: Sequence[str], model: Model) -> tuple["Samples", "Feed"]:
        """The same, in batches to check an export on."""
        from kerasimport.check.file_data import Samples
        from kerasimport.data.jobs import sample_batches

        feed, more = self.open(arguments, model), len(arguments) - _NAMES_SHOWN
        label = ", ".join(arguments[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)
        return Samples(label, sample_batches(model, feed)), feed

    def refuse_options(self, reason: str) -> None:
        """For a command that reads no data this time."""
        refuse_if(True, reason, *(field.name for field in fields(self)))

    def _options(self, model: Model) -> "ReadOptions":
        from kerasimport.data.images import ImageOptions
        from kerasimport.data.inputs import ReadOptions
        from kerasimport.data.padding import ignores_padding
        from kerasimport.data.table_layout import TableOptions
        from kerasimport.data.texts import Tokenizing
        from kerasimport.data.tokenizer import Tokenizer

        columns, drop = _names(self.columns), _names(self.drop)
        delimiter = DELIMITERS.get(self.delimiter or "")
        skipped = self.skip_first, self.skip_last
        table = TableOptions(
            delimiter, self.decimal, self.header, columns, self.encoding, self.quotes, *skipped, drop
        )
        tokenizing = None
        if self.tokenizer:
            steps = (self.text_mode, self.maxlen, self.padding, self.truncating)
            tokenizing = Tokenizing(
                Tokenizer(self.tokenizer), *steps, lambda name: ignores_padding(model, name, self.padding)
            )
        images = ImageOptions(self.resize, self.scale, self.exif, self.background, self.bits)
        return ReadOptions(table, images, tokenizing)


def _names(listed: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in listed.split(",")) if listed else ()


def _refuse_idle(reader: DataReader) -> DataReader:
    refuse_if(not reader.tokenizer, "without --tokenizer", "text_mode", "maxlen", "padding", "truncating")
    refuse_if(reader.text_mode != "sequences", "on a matrix", "maxlen", "padding", "truncating")
    return reader


reading_options = option_group("reader", DataReader, _options, settle=_refuse_idle)


def refuse_if(condition: bool, reason: str, *names: str) -> None:
    """Refuse those of the named options that were given and would be ignored."""
    context = click.get_current_context()
    for option in context.command.params if condition else ():
        if option.name in names and context.get_parameter_source(option.name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} has no effect {reason}.")
