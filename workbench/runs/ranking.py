"""Which differences in time are more than noise. Plain numbers in, plain numbers out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.runs.history import CLEAR_WIN

_FALSE_ALARMS = 0.05  # How often equal forms may be called different, over all of their pairs.


@dataclass(frozen=True)
class Ranking:
    seconds: dict[str, float]  # Geometric means, the fastest first.
    ranges: dict[str, tuple[float, float]]  # Of the values that each mean is made of.
    level: list[str]  # The first, and those that are not clearly slower.
    over_seeds: bool  # Whether those values are whole searches, or else timings of one.

    @property
    def winner(self) -> str | None:
        return self.level[0] if len(self.level) == 1 < len(self.seconds) else None


def rank(times: Mapping[str, Sequence[Sequence[float]]]) -> Ranking:
    """`times` has, for each form and each of its seeds, the repeated timings of that best.

    Timings of one kernel say nothing of the search's luck, so several seeds count once each.
    """
    logs = {name: [np.log(one) for one in seeds] for name, seeds in times.items()}
    over_seeds = all(len(seeds) > 1 for seeds in logs.values())
    values = {
        name: np.array([one.mean() for one in seeds]) if over_seeds else np.concatenate(seeds)
        for name, seeds in logs.items()
    }
    order = sorted(values, key=lambda name: values[name].mean())
    # The leader was picked for being first, so every pair has had its chance to look different.
    risk = _FALSE_ALARMS / max(math.comb(len(order), 2), 1)
    first, pool = values[order[0]], list(values.values()) if over_seeds else []
    return Ranking(
        {name: math.exp(values[name].mean()) for name in order},
        {name: (math.exp(values[name].min()), math.exp(values[name].max())) for name in order},
        [name for name in order if not _slower(values[name], first, pool, risk)],
        over_seeds,
    )


def _slower(ours: np.ndarray, theirs: np.ndarray, pool: Sequence[np.ndarray], risk: float) -> bool:
    """Welch's test, on the logarithms of times.

    With two seeds that can miss a fourfold gap. So there a gap also counts where it would be clear
    if both forms had the widest spread of any in `pool`.
    """
    gap = float(ours.mean() - theirs.mean())
    if gap < math.log(CLEAR_WIN) or min(len(ours), len(theirs)) < 2:
        return False
    a, b = (float(one.var(ddof=1)) / len(one) for one in (ours, theirs))
    if pool and min(len(ours), len(theirs)) == 2:
        widest = max(float(one.var(ddof=1)) for one in pool)
        error, degrees = widest * (1 / len(ours) + 1 / len(theirs)), sum(map(len, pool)) - len(pool)
        if error and _tails(gap / math.sqrt(error), degrees) < risk:
            return True
    if a + b < 1e-18:
        return True
    freedom = (a + b) ** 2 / (a**2 / (len(ours) - 1) + b**2 / (len(theirs) - 1))
    return _tails(gap / math.sqrt(a + b), freedom) < risk


def _tails(t: float, freedom: float) -> float:
    """The chance that Student's t is further from 0."""
    from scipy import special  # A quarter of a second, which most programs never need.

    return 2 * float(special.stdtr(freedom, -t))
