"""Finds the layers that must stay in float."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kerasimport.shrinking.loss import OutputLoss

# The shares of the weights that may stay in float: to lower the risk, and to keep within the loss at all.
_FOR_RISK, _FOR_LOSS = 0.2, 0.5


class LayerPlan(NamedTuple):
    """By the weights' names."""

    stored: frozenset[str]  # In 8 bits.
    computed: frozenset[str] = frozenset()  # Those of them whose layers compute in integers too.
    in_7_bits: bool = False  # Whether those take half the levels, which is quicker.


class LayerSearch(NamedTuple):
    sizes: Mapping[str, int]
    allowed: float
    losses: Callable[[LayerPlan], Sequence[OutputLoss]]  # On all rows.
    damage: Callable[[LayerPlan], float]  # On a few.

    def plan(self, computable: frozenset[str]) -> LayerPlan:
        """Weights come first, for the size. The plan that is given may still be beyond the allowed loss."""
        for in_7_bits in (True, False) if computable else ():
            if self._is_safe(whole := LayerPlan(frozenset(self.sizes), computable, in_7_bits)):
                return whole
        stored = self._stored()
        if not (candidates := computable & stored) or not self._is_safe(LayerPlan(stored)):
            return LayerPlan(stored)
        damages = {
            name: self.damage(LayerPlan(frozenset([name]), frozenset([name]))) for name in sorted(candidates)
        }
        worst = sorted(damages, key=damages.__getitem__, reverse=True)
        plans = [LayerPlan(stored, frozenset(worst[count:])) for count in range(len(worst) + 1)]
        return _first(plans, self._is_safe) or LayerPlan(stored)

    def loss(self, plan: LayerPlan) -> float:
        return max(each.loss for each in self.losses(plan))

    def _is_safe(self, plan: LayerPlan) -> bool:
        return max(each.risk for each in self.losses(plan)) <= self.allowed

    def _stored(self) -> frozenset[str]:
        sizes = self.sizes
        if self._is_safe(LayerPlan(frozenset(sizes))):
            return frozenset(sizes)
        # Independent errors add up by their squares.
        damages = {
            name: self.damage(LayerPlan(frozenset([name]))) ** 2 / size for name, size in sizes.items()
        }
        worst, total = sorted(damages, key=damages.__getitem__, reverse=True), sum(sizes.values())

        def plans(share: float) -> list[LayerPlan]:
            spared: list[str] = []
            for name in worst:
                spared += [name] * (sum(sizes[each] for each in [*spared, name]) <= share * total)
            return [
                LayerPlan(frozenset(sizes).difference(spared[:count])) for count in range(len(spared) + 1)
            ]

        def is_within(plan: LayerPlan) -> bool:
            return self.loss(plan) <= self.allowed

        careful, last_resorts = plans(_FOR_RISK), plans(_FOR_LOSS)
        found = _first(careful, self._is_safe) or _first(careful[-1:], is_within)
        found = found or _first(last_resorts, is_within)
        return (found or min(careful[0], careful[-1], last_resorts[-1], key=self.loss)).stored


def _first(plans: Sequence[LayerPlan], passes: Callable[[LayerPlan], bool]) -> LayerPlan | None:
    """By halving, since each plan keeps more in float than the one before it."""
    if not passes(plans[-1]):
        return None
    return plans[bisect_left(plans, True, hi=len(plans) - 1, key=passes)]
