"""The search of one space: ask for a config, tell it how that went, in any order."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from workbench.search import faults, model, priors
from workbench.search.encoding import Encoding
from workbench.search.evidence import Experience, Samples, Times
from workbench.search.priors import Novelty
from workbench.space import Config, Space

OPENING = 6  # Times needed before a model is worth fitting.
_LISTED_WHOLE = 3000  # A space this small is scored in full.
_PLAN = 40
_BROOD = 500
_LENT = 64
_MOST_FRUITLESS = 100
_BAN = 100.0
_EXPLORE = 0.08
_NEXT_TO_BEST = 0.05  # For a config one knob away, which makes for a coordinate descent.
_LEAST_MERIT = 2.0**-10

Scorer = Callable[[np.ndarray], np.ndarray]


class ExhaustedError(IndexError):
    pass


def _merit(seconds: np.ndarray) -> np.ndarray:
    """Speed as a share of the best, squared: a model need not tell slow from very slow."""
    return np.asarray((seconds.min() / seconds) ** 2)


class Search:
    def __init__(
        self,
        space: Space,
        *,
        on_gpu: bool = False,
        seed: int | None = None,
        first: Sequence[int] = (),
        faulty: faults.Rule = faults.none,
        suggested: Sequence[int] = (),
        allowed: Callable[[int], bool] = lambda index: True,
        held: Sequence[int] | None = None,
    ) -> None:
        """`first` are asked for first. `suggested`, best first, open the search and are then mixed
        in with the model's choices. It asks only for what is `held` and `allowed`."""
        self.space = space
        self._held = None if held is None else np.array(held)
        self._size = space.size if held is None else len(held)
        self._on_gpu = on_gpu
        self._faulty = faulty
        self._rng = np.random.default_rng(seed)
        self._encoding = Encoding(space)
        self._novelty = Novelty(space)
        self._asked: set[int] = set()
        self._times, self._costs, self._excesses = Times(), Samples(), Samples()
        self._first, self._suggested = deque(first), deque(suggested)
        self._allowed: Callable[[int], bool] = cache(allowed)
        self._fruitless = 0  # Draws in a row that found nothing allowed.
        self._plan: deque[int] = deque()
        self._guesses: deque[int] = deque()
        self._told = self._told_at_plan = 0
        self._speed: tuple[model.Predictor, float] | None = None  # And the best time at its fit.
        self._recalled: list[tuple[np.ndarray, np.ndarray]] = []

    def narrow(self, allows: Callable[[Config], bool]) -> None:
        before = self._allowed
        self._allowed = cache(lambda index: allows(self.space[index]) and before(index))

    @property
    def exhausted(self) -> bool:
        return len(self._asked) >= self._size or self._fruitless > _MOST_FRUITLESS

    def ask(self) -> int:
        """The index of a config that was not asked for before."""
        index = self._take(self._first)
        trust = self._fading / 2 if self._informed else 1
        if index is None and self._suggested and self._rng.random() < trust:
            index = self._take(self._suggested)
        is_guided = index is None and self._informed and not self.exhausted
        if is_guided and self._rng.random() > _EXPLORE * (1 - self._fading):
            index = self._planned()
        while index is None and (index := self._take(self._guesses)) is None:
            if self.exhausted:
                raise ExhaustedError("every config has been tried")
            self._guess()
        self.cross_off(index)
        return index

    def cross_off(self, index: int) -> None:
        """`ask` will not give this config."""
        self._asked.add(index)
        self._novelty.note(self.space.position(index))

    def tell(self, index: int, seconds: float | None, cost: float | None = None) -> None:
        """`seconds` is None for a failure. `cost` is how long the trial took to build and run."""
        position = self.space.position(index)
        self._times.add(position, seconds or math.inf)
        if cost:
            self._costs.add(position, math.log2(cost))
        self._told += 1

    def predicted_seconds(self, index: int) -> float | None:
        """What the latest model expects. It cannot see beyond 32 times the best."""
        if self._speed is None:
            return None
        predict, best = self._speed
        merit = predict(self._encoding.features(np.array([self.space.position(index)])))[0]
        return best / math.sqrt(max(float(merit), _LEAST_MERIT))

    def tell_excess(self, index: int, doublings: float) -> None:
        """How far a config is over the device's limits, or under them where negative."""
        self._excesses.add(self.space.position(index), doublings)

    @property
    def _informed(self) -> bool:
        return len(self._times) >= OPENING and self._times.best < math.inf

    @property
    def _fading(self) -> float:
        """How much is still owed to rules of thumb and to earlier runs."""
        return 20 / (20 + self._told)

    @property
    def _plan_is_stale(self) -> bool:
        return self._told - self._told_at_plan >= min(1 + self._told // 24, 16)

    def _planned(self) -> int | None:
        if self._plan_is_stale or (index := self._take(self._plan)) is None:
            self._replan()
            return self._take(self._plan)
        return index

    def _is_open(self, index: int) -> bool:
        if not self._allowed(index):
            self._asked.add(index)
        return index not in self._asked

    def _take(self, queue: deque[int]) -> int | None:
        while queue:
            if self._is_open(index := queue.popleft()):
                return index
        return None

    def recall(self, earlier: Experience, tries: int = 4) -> None:
        """Tries an earlier run's best configs first, and learns from the rest at the outset."""
        encoding = Encoding(earlier.space)
        if encoding.layout != self._encoding.layout or not earlier.indices:
            return
        seconds = np.array(earlier.seconds)
        positions = np.array([earlier.space.position(i) for i in earlier.indices], dtype=np.int64)
        self._recalled.append((encoding.features(positions), _merit(seconds)))
        for position in positions[np.argsort(seconds)[:tries]]:
            ours = self._encoding.nearest(encoding, position)
            if not self._faulty(self._encoding, ours[None])[0]:
                self._first.append(self.space.index(ours.tolist()))

    def experience(self) -> Experience:
        """For another search to recall: the fastest configs, and a sample of the rest."""
        positions, seconds = self._times.arrays()
        timed = np.flatnonzero(np.isfinite(seconds))
        kept = np.union1d(timed[:8], timed[:: len(timed) // _LENT + 1])
        indices = [self.space.index(position) for position in positions[kept].tolist()]
        return Experience(self.space, indices, seconds[kept].tolist())

    def distance(self, other: "Search") -> float:
        """How many doublings apart the loops of two spaces of one template are."""
        pairs = zip(self.space.knobs, other.space.knobs, strict=False)
        return sum(abs(math.log2((a.extent or 1) / (b.extent or 1))) for a, b in pairs)

    def _untried(self) -> np.ndarray:
        """Every untried config of a small space, or a sample of a large one's."""
        if self._held is not None:
            untried = self._held[~np.isin(self._held, list(self._asked))]
            untried = self._rng.permutation(untried)[: 4 * _LISTED_WHOLE]
            return np.stack(np.unravel_index(untried, self._encoding.sizes, order="F"), axis=1)
        if self._size - len(self._asked) > _LISTED_WHOLE:
            return self._encoding.random(self._rng, 4 * _BROOD)
        left = [self.space.position(i) for i in range(self._size) if i not in self._asked]
        return np.array(left, dtype=np.int64)

    def _doubt(self, positions: np.ndarray) -> np.ndarray:
        doubt = priors.doubt(self._encoding, positions, self._on_gpu)
        return np.asarray(doubt + self._ban(positions))

    def _ban(self, positions: np.ndarray) -> np.ndarray:
        """Faulty configs are asked for only when no others are left."""
        return _BAN * self._faulty(self._encoding, positions)

    def _guess(self) -> None:
        """Draws configs at random, with a taste for plausible ones."""
        positions = self._untried()
        score = self._rng.gumbel(size=len(positions)) - 3 * self._doubt(positions)
        ranked = map(self.space.index, positions[np.argsort(-score)].tolist())
        self._guesses.extend(itertools.islice(filter(self._is_open, ranked), 16))
        self._fruitless = 0 if self._guesses else self._fruitless + 1

    def _replan(self) -> None:
        self._told_at_plan = self._told
        score = self._fit()
        candidates = self._untried()
        if self._held is None and self._size - len(self._asked) > _LISTED_WHOLE:
            plausible = candidates[np.argsort(self._doubt(candidates))[: _BROOD // 2]]
            candidates, scores = self._evolve(plausible, score)
        else:
            scores = score(candidates)
        scores = scores + 0.01 * self._rng.gumbel(size=len(scores))
        self._plan = deque(self._varied(candidates[np.argsort(-scores)]))

    def _fit(self) -> Scorer:
        """Expected merit, plus novelty, less what is slow to build or over a limit."""
        features = self._encoding.features
        positions, seconds = self._times.arrays()
        rows, speeds = features(positions), _merit(seconds)
        weights = 0.3 + speeds  # It is the fast end that has to be ranked well.
        fading = self._fading
        for earlier_rows, earlier_speeds in self._recalled if fading > 0.05 else ():
            rows, speeds = np.vstack([rows, earlier_rows]), np.append(speeds, earlier_speeds)
            weights = np.append(weights, 0.3 * fading * (0.3 + earlier_speeds))
        speed = model.fit(rows, speeds, self._rng, weights, rounds=20 if self._told < 100 else 40)
        self._speed = speed, self._times.best
        penalties, fastest = [], positions[0]
        if len(self._costs) >= OPENING:
            at, costs = self._costs.arrays()
            if costs[-1] > (usual := np.quantile(costs, 0.25) + 0.25):
                penalties.append((model.fit(features(at), costs, self._rng, rounds=10), usual, 0.1))
        if len(self._excesses) >= OPENING:
            at, excesses = self._excesses.arrays()
            if excesses[-1] > 0:
                penalties.append((model.fit(features(at), excesses, self._rng), -0.1, 1.0))

        def score(positions: np.ndarray) -> np.ndarray:
            rows = features(positions)
            total: np.ndarray = speed(rows) - 0.05 * fading * self._doubt(positions)
            total += 0.15 * self._novelty.of(positions) - self._ban(positions)
            total += _NEXT_TO_BEST * ((positions != fastest).sum(axis=1) == 1)
            for predict, free, price in penalties:
                total -= price * np.maximum(predict(rows) - free, 0)
            return total

        return score

    def _evolve(self, strangers: np.ndarray, score: Scorer) -> tuple[np.ndarray, np.ndarray]:
        """Breeds from the fastest measured configs, then from the best predicted ones."""
        parents = self._times.arrays()[0][:24]
        candidates = np.vstack([strangers, self._breed(parents)])
        scores = score(candidates)
        for _ in range(2):
            brood = self._breed(candidates[np.argsort(-scores)[:64]])
            candidates, scores = np.vstack([candidates, brood]), np.append(scores, score(brood))
        return candidates, scores

    def _breed(self, ranked: np.ndarray) -> np.ndarray:
        odds = 1 / (3 + np.arange(len(ranked)))
        pairs = ranked[self._rng.choice(len(ranked), (2, _BROOD), p=odds / odds.sum())]
        mothers, fathers = pairs[0], pairs[1]
        crossed = (self._rng.random((_BROOD, 1)) < 0.25) & (self._rng.random(mothers.shape) < 0.5)
        brood = self._encoding.mutate(self._rng, np.where(crossed, fathers, mothers))
        brood[: _BROOD // 3] = self._encoding.mutate(self._rng, brood[: _BROOD // 3])
        return brood

    def _varied(self, ranked: np.ndarray) -> list[int]:
        """The best untried configs, with no tiling more than once: its options come later."""
        splits = [i for i, knob in enumerate(self.space.knobs) if knob.kind == "split"]
        tilings: set[tuple[int, ...]] = set()
        plan: list[int] = []
        for position in ranked.tolist():
            tiling = tuple(position[i] for i in splits) or tuple(position)
            if tiling not in tilings and self._is_open(index := self.space.index(position)):
                tilings.add(tiling)
                plan.append(index)
                if len(plan) == _PLAN:
                    break
        return plan
