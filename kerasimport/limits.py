"""Bounds on what a model file may ask of the machine."""

from dataclasses import dataclass

from kerasimport.errors import LimitError


@dataclass(frozen=True)
class Limits:
    """Each default lies well above what real models need."""

    weight_bytes: int = 16 * 2**30
    config_bytes: int = 64 * 2**20
    nesting: int = 32
    layers: int = 100_000
    tensor_elements: int = 2**31

    def check(self, name: str, amount: int, what: str) -> None:
        """Refuse `what` if its `amount` is past the limit called `name`."""
        allowed = getattr(self, name)
        if amount > allowed:
            raise LimitError(
                f"{what} is {amount:,}, past the limit of {allowed:,}. If you trust the file, raise it "
                f"with --limit {name}=N, or limits=Limits({name}=N)."
            )
