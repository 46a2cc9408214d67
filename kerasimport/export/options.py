"""What a caller may choose about an export, and how an exported file records it."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from numbers import Integral, Real
from typing import TypeAlias

from numpy.typing import DTypeLike

from kerasimport.errors import BadFileError, UsageError
from kerasimport.export.onnx import DEFAULT_OPSET
from kerasimport.passes.dtypes import float_dtype
from kerasimport.support.frozen import frozen

Renames: TypeAlias = Sequence[str] | Mapping[str, str]

ONNX_ONLY = ("opset", "dtype", "streaming", "portable", "keep_io_dtype", "quantize", "max_loss")
DEFAULT_MAX_LOSS = 0.01

_NAMING = ("inputs", "outputs", "rename_inputs", "rename_outputs", "inputs_as_nchw", "outputs_as_nchw")


@frozen
class ExportOptions:
    """The keywords of `Model.to_onnx`, which describes them."""

    opset: int = DEFAULT_OPSET
    dtype: DTypeLike | None = None
    input_shapes: Mapping[str, Sequence[int | None]] | None = None
    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    rename_inputs: Renames | None = None
    rename_outputs: Renames | None = None
    inputs_as_nchw: Sequence[str] | None = None
    outputs_as_nchw: Sequence[str] | None = None
    streaming: bool = False
    from_token_ids: bool = False
    portable: bool = False
    keep_io_dtype: bool = False
    quantize: str | None = None
    max_loss: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.opset, Integral):
            raise UsageError(f"The opset must be a whole number, not {self.opset!r:.60}.")
        if self.dtype is not None:
            float_dtype(self.dtype)
        self._check_quantization()
        for option in _NAMING:
            names = getattr(self, option) or ()
            if not _holds(names, str) or (isinstance(names, Mapping) and not _holds(names.values(), str)):
                raise UsageError(f"{option} takes names, not {names!r:.60}.")
        shapes = self.input_shapes or {}
        is_by_name = isinstance(shapes, Mapping) and _holds(shapes, str)
        if not (is_by_name and all(_holds(shape, Real, type(None)) for shape in shapes.values())):
            raise UsageError(f"input_shapes takes a list of sizes for each input's name, not {shapes!r:.60}.")

    def _check_quantization(self) -> None:
        if self.quantize not in (None, "int8"):
            raise UsageError(f"--quantize takes int8, not {self.quantize!r:.60}. For float16, use --dtype.")
        if self.quantize and self.dtype_name not in (None, "float32"):
            raise UsageError(f"--quantize starts from float32, so it cannot go with {self.dtype_name}.")
        if (loss := self.max_loss) is None:
            return
        if not self.quantize:
            raise UsageError("--max-loss has no effect without --quantize.")
        if not isinstance(loss, Real) or not loss >= 0:
            raise UsageError(f"--max-loss takes a share of at least 0, such as 0.01, not {loss!r:.60}.")
        if 1 < loss < 100:
            raise UsageError(
                f"--max-loss takes a share, so {loss:g} would allow any loss. For {loss:g}%, give "
                f"{loss / 100:g}; for no limit, 1."
            )

    @property
    def allowed_loss(self) -> float:
        loss = DEFAULT_MAX_LOSS if self.max_loss is None else float(self.max_loss)
        return math.inf if loss >= 1 else loss

    @property
    def dtype_name(self) -> str | None:
        return None if self.dtype is None else float_dtype(self.dtype).name

    def changes(self) -> dict[str, object]:
        """The options that make the file differ from the model."""
        given = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "opset"}
        changed = {name: value for name, value in (given | {"dtype": self.dtype_name}).items() if value}
        return changed if self.max_loss is None else changed | {"max_loss": min(float(self.max_loss), 1.0)}

    def refuse(self, title: str, *options: str) -> None:
        """Raise if one of these is given, since the format `title` has no use for it."""
        for option in options:
            if (getattr(self, option) or None) != (getattr(ExportOptions, option) or None):
                raise UsageError(f"--{option.replace('_', '-')} does not apply to {title}.")

    def as_json(self) -> str:
        """What files record. Released files hold these keys, so none may change its name or meaning."""
        return json.dumps(self.changes(), sort_keys=True, default=_plain)

    @classmethod
    def from_json(cls, text: str, label: str) -> "ExportOptions":
        """Those that the file `label` records."""
        try:
            saved = json.loads(text)
            if not isinstance(saved, dict) or not saved.keys() <= {field.name for field in fields(cls)}:
                raise ValueError(f"{text!r:.100} is not what this release of kerasimport writes")
            return cls(**saved)
        except (ValueError, RecursionError, UsageError) as error:
            reason = str(error).removesuffix(".")
            raise BadFileError(f"{label} holds export options that cannot be read: {reason}.") from error


def _holds(values: object, *kinds: type) -> bool:
    return isinstance(values, Collection) and all(isinstance(value, kinds) for value in values)


def _plain(value: Collection[object] | Integral) -> object:
    """A mapping, a sequence or a numpy integer, as JSON can hold it."""
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Collection) else int(value)
