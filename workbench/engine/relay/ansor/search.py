"""Ansor's sampling, evolution and cost model, a small round at a time."""

from collections.abc import Sequence
from typing import Any

from tvm import auto_scheduler

from workbench.engine import rounds
from workbench.engine.relay.ansor import states
from workbench.engine.relay.ansor.cost_model import Model
from workbench.engine.rounds import Choice
from workbench.engine.search_worker import Search
from workbench.space import Config
from workbench.space.sketch_space import SketchSpace

_POPULATION_A_TRIAL = 6
_GENERATIONS = 2
_RANDOM_SHARE = 0.05  # Ansor's own `eps_greedy`.


class Proposer(rounds.Proposer):
    """Only its own thread calls TVM, whose parallel loops cannot run two at a time."""

    name = "Ansor"

    def __init__(self, search: Search) -> None:
        (task,), request = search.request.tasks, search.request
        self._space = SketchSpace.of(request.knobs, task["ansor"])
        super().__init__(search, self._space)
        self._task = states.restore(task)
        self._model = Model(self._task, search.fresh_seed, request.builders)
        self._timed: list[tuple[float, Any]] = []

    def choose(self) -> list[Choice]:
        return self._evolved() if self._model.is_trained else self._sampled()

    def learn(self, results: list[tuple[Config, float | None]]) -> None:
        tried = [states.state_of(config.payload) for config, _ in results]
        times = [seconds for _, seconds in results]
        self._timed += [(took, state) for took, state in zip(times, tried, strict=True) if took]
        self._timed.sort(key=lambda timed: timed[0])
        self._model.learn(tried, times)

    def _policy(self, population: int, fewest: int) -> auto_scheduler.SketchPolicy:
        params = {
            "evolutionary_search_population": population,
            "evolutionary_search_num_iters": _GENERATIONS,
            "sample_init_min_population": fewest,
        }
        seed = self.random.randrange(1, 2**30)
        return auto_scheduler.SketchPolicy(self._task, self._model, params, seed, 0)

    def _sampled(self) -> list[Choice]:
        policy = self._policy(4 * self.round, self.round // 2)
        drawn = self._new(policy.sample_initial_population(), self.round)
        return [Choice(config, None) for config in drawn]

    def _evolved(self) -> list[Choice]:
        population = _POPULATION_A_TRIAL * self.round
        fresh = list(self._policy(population // 2, 4).sample_initial_population())
        parents = [state for _, state in self._timed[: population // 8]]
        best = self._policy(population, 1).evolutionary_search(parents + fresh, population)
        chance = sum(self.random.random() < _RANDOM_SHARE for _ in range(self.round))
        chosen = self._new(best, self.round - chance)
        chosen += self._new(fresh, self.round - len(chosen))
        if not chosen:
            return []
        scores = self._model.predict(self._task, [states.state_of(c.payload) for c in chosen])
        fastest = self._timed[0][0]  # A score is a speed, as a share of the fastest trial's.
        pairs = zip(chosen, scores, strict=True)
        return [Choice(config, fastest / max(float(score), 1 / 64)) for config, score in pairs]

    def _new(self, offered: Sequence[Any], most: int) -> list[Config]:
        found: list[Config] = []
        for state in offered:
            if len(found) >= most:
                break
            drawn = self._space.nearest_to(states.steps_of(self._task, state))
            if drawn is not None and (config := self.if_new(drawn)) is not None:
                found.append(config)
        return found
