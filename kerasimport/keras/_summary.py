"""What `model.summary()` prints."""

import math
from collections.abc import Iterator, Sequence

from kerasimport.errors import UsageError
from kerasimport.keras._layers import Weighted
from kerasimport.support.printing import printable


def summary_lines(name: str, model: Weighted, layers: Sequence[tuple[str, Weighted]]) -> Iterator[str]:
    table = [("Layer (type)", "Output Shape", "Param #")]
    for title, layer in layers:
        try:
            shape = str(layer.output_shape)
        except UsageError:
            shape = "?"
        table.append((printable(title), shape, f"{layer.count_params():,}"))
    first, second, third = (max(map(len, column)) for column in zip(*table, strict=True))
    heading, *lines = (f"{a:<{first}}  {b:<{second}}  {c:>{third}}" for a, b, c in table)
    rule, total = "=" * len(heading), model.count_params()
    frozen = sum(math.prod(size or 0 for size in weight.shape) for weight in model.non_trainable_weights)
    yield from (f'Model: "{printable(name)}"', heading, rule, *lines, rule, f"Total params: {total:,}")
    yield from (f"Trainable params: {total - frozen:,}", f"Non-trainable params: {frozen:,}")
