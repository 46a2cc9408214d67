"""The loss and the metrics that a model was compiled with, for each output, in one spelling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kerasimport.errors import UsageError
from kerasimport.spec.values import decode


@dataclass(frozen=True)
class Term:
    """The loss of one output."""

    output: str
    function: str
    settings: dict[str, Any]
    weight: float

    @property
    def is_sparse(self) -> bool:
        return self.function.lower().startswith("sparse")


def loss_terms(outputs: Sequence[str], training: Mapping[str, object] | None, loss: object) -> list[Term]:
    """A term for each output that has a loss. `loss` replaces the stored one."""
    stored = {key: decode(value) for key, value in (training or {}).items()}
    losses = _per_output(stored.get("loss") if loss is None else loss, outputs, "loss")
    weights = _per_output(stored.get("loss_weights"), outputs, "loss weight")
    return [
        Term(name, *function_and_settings(saved), 1.0 if weight is None else weight)
        for name, saved, weight in zip(outputs, losses, weights, strict=True)
        if saved is not None
    ]


def _per_output(saved: object, outputs: Sequence[str], what: str) -> list[Any]:
    if isinstance(saved, Mapping) and "class_name" not in saved:
        if unknown := [name for name in saved if name not in outputs]:
            raise UsageError(
                f"There is a {what} for {unknown[0]!r}, but the outputs are {', '.join(outputs)}."
            )
        return [saved.get(name) for name in outputs]
    values = list(saved) if isinstance(saved, list | tuple) else [saved]
    if len(values) not in (1, len(outputs)):
        raise UsageError(f"The model has {len(outputs)} outputs, but {len(values)} values for the {what}.")
    return values * (len(outputs) // len(values))


def metrics_of_outputs(
    saved: object, outputs: Sequence[str], splits_flat_list: bool = False
) -> list[list[object]]:
    """A flat list is for every output, unless `splits_flat_list` and it has one metric for each."""
    if isinstance(saved, Mapping) and "class_name" not in saved:
        return [_listed(saved.get(name)) for name in outputs]
    given = list(saved) if isinstance(saved, list | tuple) else _listed(saved)
    is_nested = any(isinstance(each, list | tuple) for each in given)
    if len(given) == len(outputs) and (is_nested or splits_flat_list):
        return list(map(_listed, given))
    return [_listed(given)] * len(outputs)


def _listed(saved: object) -> list[object]:
    return [each for each in (saved if isinstance(saved, list | tuple) else [saved]) if each is not None]


def function_and_settings(saved: object) -> tuple[str, dict[str, Any]]:
    match saved:
        case str(name) | {"class_name": "function", "config": str(name)}:
            return name, {}
        case {"class_name": str(name), "config": Mapping() as settings}:
            return name, dict(settings)
        case {"class_name": str(name)}:
            return name, {}
    raise UsageError(f'{saved!r:.60} is no loss. Give a name, or {{"class_name": NAME, "config": {{...}}}}.')
