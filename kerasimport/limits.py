"""Bounds on what a model file may ask of the machine."""

from dataclasses import dataclass

from kerasimport.errors import LimitError, UsageError

_LEVELS_PER_LAYER = 8  # Of lists, dicts or groups, at most, from a layer to a layer inside it.


@dataclass(frozen=True)
class Limits:
    """Each default lies well above what real models need."""

    weight_bytes: int = 16 * 2**30
    decompression: int = 100  # Times the size of the files, past the first 64 MiB.
    config_bytes: int = 64 * 2**20
    nesting: int = 32
    layers: int = 50_000
    tensor_elements: int = 2**30
    trace_nodes: int = 1_000_000
    code_steps: int = 2_000_000  # Of replaying the source that is given as `code`.
    loop_trips: int = 100_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int | float) or not value >= 0:
                raise UsageError(f"The limit {name} must be a number of at least 0, not {value!r}.")

    def check_depth(self, levels: int, what: str) -> None:
        """Refuse lists, dicts or groups that go deeper than layers within `nesting` could need."""
        self.check("nesting", levels // _LEVELS_PER_LAYER - 1, f"The nesting of {what}")

    def check(self, name: str, amount: int, what: str) -> None:
        """Refuse `what` if its `amount` is past the limit called `name`."""
        allowed = getattr(self, name)
        if amount > allowed:
            raise LimitError(
                f"{what} is {amount:,}, past the limit of {allowed:,}. If you trust the file, raise it "
                f"with --limit {name}=N, or limits=Limits({name}=N)."
            )
