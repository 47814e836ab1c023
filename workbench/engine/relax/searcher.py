"""MetaSchedule's evolutionary search and cost model, in small rounds beside the builders."""

import math
from collections import OrderedDict
from typing import Any

import numpy as np
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule.utils import shash2hex

from workbench.engine import rounds
from workbench.engine.interpreters import RELAX
from workbench.engine.messages import Request
from workbench.engine.relax import rules, traces
from workbench.engine.rounds import Choice
from workbench.engine.search_worker import Search
from workbench.errors import InvalidConfigError
from workbench.space import Config
from workbench.space.trace_space import TraceSpace

_POPULATION_A_TRIAL = 3
_GENERATIONS = 2
_FRUITLESS_DRAWS = 1000  # Of a convolution's schedules, only one in a hundred may fit a GPU.
_TREES_WITHOUT_GAIN = 5
_NO_LIMIT = 2**30


def tune(request: Request) -> None:
    search = Search(request, RELAX)
    with search.timing_untuned():
        rounds.run(search, _Proposer(search))


class _Proposer(rounds.Proposer):
    name = "MetaSchedule"

    def __init__(self, search: Search) -> None:
        (task,), request = search.request.tasks, search.request
        self._task, self._space = task, TraceSpace.of(request.knobs, task["relax"])
        super().__init__(search, self._space)
        self._threads = request.builders
        np.random.seed(search.fresh_seed % 2**32)  # noqa: NPY002 - the untrained model uses it.
        self._context = traces.context_of(task)
        self._designs = self._context.generate_design_space()
        self._database = ms.database.MemoryDatabase()
        self._workload = self._database.commit_workload(self._context.mod)
        self._model = ms.cost_model.XGBModel(
            extractor=KeptFeatures(),
            num_warmup_samples=rounds.LEAST_ROUND,
            early_stopping_rounds=_TREES_WITHOUT_GAIN,
            num_tuning_cores=1,
        )
        self._fastest = float("inf")

    def choose(self) -> list[Choice]:
        return self._proposals(self._candidates())

    def learn(self, timed: list[tuple[Config, float | None]]) -> None:
        candidates, results = [], []
        for config, seconds in timed:
            try:
                schedule = traces.completed(self._task, config)
            except InvalidConfigError:
                continue
            tensors = ms.arg_info.ArgInfo.from_entry_func(schedule.mod, True)
            candidates.append(ms.MeasureCandidate(schedule, tensors))
            results.append(ms.runner.RunnerResult(seconds and [seconds], None))
            if seconds:
                self._fastest = min(self._fastest, seconds)
                known = self._workload, [seconds], self._context.target, tensors
                self._database.commit_tuning_record(
                    ms.database.TuningRecord(schedule.trace, *known)
                )
        self._model.update(self._context, candidates, results)

    @property
    def _is_trained(self) -> bool:
        return self._model.booster is not None and self._model.data_size >= rounds.LEAST_ROUND

    def _candidates(self) -> list[ms.MeasureCandidate]:
        """Until there is a model, evolving would only cost time."""
        population = self.round * (_POPULATION_A_TRIAL if self._is_trained else 1)
        strategy = ms.search_strategy.EvolutionarySearch(
            population_size=population,
            max_fail_count=math.ceil(_FRUITLESS_DRAWS / population),
            init_min_unmeasured=self.round // 4,
            genetic_num_iters=_GENERATIONS if self._is_trained else 0,
            genetic_max_fail_count=2,
        )
        context = rules.context(
            self._context.mod,
            self._context.target,
            self._task["relax"]["rules"],
            search_strategy=strategy,
            num_threads=self._threads,
            rand_state=self.random.randrange(1, _NO_LIMIT),
        )
        # Twice a round, since some will have been proposed before.
        context.pre_tuning(_NO_LIMIT, 2 * self.round, self._designs, self._database, self._model)
        return list(context.generate_measure_candidates() or ())

    def _proposals(self, candidates: list[ms.MeasureCandidate]) -> list[Choice]:
        chosen: list[tuple[Config, ms.MeasureCandidate | None]] = []
        for candidate in candidates:
            trace = traces.plain(candidate.sch.trace)
            if len(chosen) >= self.round or (drawn := self._space.config_of(*trace)) is None:
                continue
            if (config := self.if_new(drawn)) is not None:
                chosen.append((config, candidate if config == drawn else None))
        scored = [candidate for _, candidate in chosen if candidate and self._is_trained]
        scores = iter(self._model.predict(self._context, scored) if scored else ())
        return [
            Choice(config, self._predicted(next(scores)) if candidate and scored else None)
            for config, candidate in chosen
        ]

    def _predicted(self, score: float) -> float | None:
        """A score is a speed, as a share of the fastest trial's."""
        seconds = self._fastest / max(float(score), 1 / 64)
        return seconds if seconds < float("inf") else None


# MetaSchedule's features, worked out once for each schedule.
_KEPT = 2048


@derived_object
class KeptFeatures(ms.feature_extractor.PyFeatureExtractor):
    """Survivors come up in each generation, and a trial is scored before it is learnt from."""

    def __init__(self) -> None:
        self._stock = ms.feature_extractor.PerStoreFeature()
        self._kept: OrderedDict[str, Any] = OrderedDict()

    def extract_from(
        self, context: ms.TuneContext, candidates: list[ms.MeasureCandidate]
    ) -> list[Any]:
        keys = [shash2hex(candidate.sch.mod) for candidate in candidates]
        new = {key: one for key, one in zip(keys, candidates, strict=True) if key not in self._kept}
        if new:
            extracted = self._stock.extract_from(context, list(new.values()))
            self._kept.update(zip(new, extracted, strict=True))
        features = [self._kept[key] for key in keys]
        for key in keys:
            self._kept.move_to_end(key)
        while len(self._kept) > _KEPT:
            self._kept.popitem(last=False)
        return features
