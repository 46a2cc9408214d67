"""What a caller may choose about how a model runs."""

from numbers import Integral
from typing import TypedDict

from kerasimport.errors import UsageError
from kerasimport.support.frozen import frozen

ENGINES = ("numpy", "cuda", "onnxruntime", "onnxruntime-cuda")
PRECISIONS = (None, "float32", "tf32", "float16")


class EngineKeywords(TypedDict, total=False):
    """`EngineOptions`, as the methods of `Model` take them."""

    engine: str
    threads: int | None
    device: int | None
    precision: str | None


@frozen
class EngineOptions:
    """`threads` bounds the CPU engines; `device` and `precision` are for the CUDA engines."""

    engine: str = "numpy"
    threads: int | None = None
    device: int | None = None
    precision: str | None = None

    def __post_init__(self) -> None:
        threads, device, precision = self.threads, self.device, self.precision
        if self.engine not in ENGINES:
            raise UsageError(f"There is no engine {self.engine!r}. Choose one of {', '.join(ENGINES)}.")
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise UsageError(f"threads must be at least 1, and a whole number, not {threads!r}.")
        if not self.on_gpu and (device, precision) != (None, None):
            raise UsageError(f"device and precision apply to the CUDA engines, not to {self.engine!r}.")
        if precision not in PRECISIONS:
            raise UsageError(f"There is no precision {precision!r}. Choose float32, tf32 or float16.")
        if device is not None and (type(device) is not int or device < 0):
            raise UsageError(f"device must be a GPU's number, from 0, not {device!r}.")

    @property
    def on_gpu(self) -> bool:
        return self.engine.endswith("cuda")


NUMPY = EngineOptions()
