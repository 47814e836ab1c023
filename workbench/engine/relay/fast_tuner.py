"""The fast tuner: `workbench.search` as a searcher of an AutoTVM task, and as AutoTVM's Tuner."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from tvm import autotvm

from workbench.engine.guided import Guided, indices_of
from workbench.engine.messages import TaskSpec
from workbench.engine.outcome import Outcome
from workbench.engine.relay import gpu_launches, our_templates, templates
from workbench.engine.relay.measure_option import PoolBuilder, to_result
from workbench.engine.search_loop import BuildLimit, Entry, Loop, Proposal
from workbench.errors import InputError
from workbench.search import faults
from workbench.search.evidence import Experience
from workbench.search.search import ExhaustedError, Search
from workbench.space.knob import frozen
from workbench.targets import limits

Callback = Callable[[Any, list[Any], list[Any]], None]

_LEAST_BUILD_SECONDS = 1.5


def _faulty(task: Any) -> faults.Rule:
    if task.name in faults.GROUPED:
        return faults.grouped(task.args)
    return faults.BY_TEMPLATE.get(task.name, faults.none)


class FastSearcher(Guided):
    def __init__(self, task: Any, described: TaskSpec, seed: int | None, place: int = 0) -> None:
        templates.count_exactly(task.config_space)
        self.task = task
        self._described = described
        self._knobs = templates.space_of(task)
        self._ours = our_templates.template_of(task)
        self._first = self._untuned()
        self._upcoming: int | None = None
        self.search = Search(
            self._knobs,
            on_gpu="gpu" in task.target.keys,
            seed=seed,
            first=self._first,
            faulty=_faulty(task),
            suggested=indices_of(self._ours.suggestions if self._ours else [], self._knobs),
            allowed=self._is_allowed,
        )
        limit = BuildLimit(_LEAST_BUILD_SECONDS, factor=1.5)
        self.entry = Entry(place, self._described, self, limit)

    def _untuned(self) -> list[int]:
        """TVM's fallback config, if it lies in the space. On a CPU it is a good start."""
        fallback = templates.entity_of(self._described, None)
        try:
            with self.task.target, templates.tuning_mode():
                self.task.instantiate(fallback)
            return [self._knobs.config(templates.config_of(fallback)).index or 0]
        except Exception:  # A template need not work untuned.
            return []

    def _is_allowed(self, index: int) -> bool:
        return self._ours is None or self._ours.objection(self._knobs.config(index)) is None

    @property
    def has_timed(self) -> bool:
        return self.entry.standing.best_seconds < math.inf

    def know_untuned(self, seconds: float) -> None:
        """Before the first trial, which need then not be spent on that config."""
        if self._first:
            self.search.tell(self.search.ask(), seconds)

    def has_next(self) -> bool:
        with contextlib.suppress(ExhaustedError):
            while self._upcoming is None:
                index = self.search.ask()
                self._upcoming = index if self.task.config_space.is_index_valid(index) else None
        return self._upcoming is not None

    def next_entity(self) -> Any:
        """Once `has_next` has said that there is one."""
        index, self._upcoming = self._upcoming, None
        return self.task.config_space.get(index)

    def ask(self) -> Proposal | None:
        if not self.has_next():
            return None
        index = int(self.next_entity().index)
        predicted = self.search.predicted_seconds(index)
        return Proposal(index, templates.config_at(self.task, index), predicted)

    def skips(self, proposal: Proposal, outcome: Outcome) -> bool:
        self._learn_footprint(proposal.index, outcome)
        return True

    def tell(self, proposal: Proposal, outcome: Outcome) -> None:
        if not outcome.screened:  # Otherwise `skips` has.
            self._learn_footprint(proposal.index, outcome)
        self.learn(proposal.index, outcome)

    def _learn_footprint(self, index: int, outcome: Outcome) -> None:
        if needs := outcome.footprint:
            shares = limits.shares(needs, gpu_launches.limits_of(self.task.target) or limits.CUDA)
            self.search.tell_excess(index, math.log2(max(*shares, 0.25)))


class FastTuner(autotvm.tuner.Tuner):
    """An AutoTVM tuner that a model guides from its first few trials.

    With `workbench.measure_option()` it builds, measures and fits at once, and calls back after
    every trial. With any other measure option it works in batches, as stock tuners do.
    """

    best_flops: float

    def __init__(self, task: Any, *, seed: int | None = None) -> None:
        self._searcher = FastSearcher(task, templates.describe(task), seed)
        super().__init__(task)
        self.loop: Loop | None = None  # While it tunes with the workbench's measure option.

    def has_next(self) -> bool:
        return self._searcher.has_next()

    def next_batch(self, batch_size: int) -> list[Any]:
        batch: list[Any] = []
        while len(batch) < batch_size and self.has_next():
            batch.append(self._searcher.next_entity())
        return batch

    def update(self, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        for trial, result in zip(inputs, results, strict=True):
            seconds = None if result.error_no else float(np.mean(result.costs))
            self._searcher.search.tell(trial.config.index, seconds, result.all_cost)

    def load_history(self, data_set: Iterable[Any], min_seed_records: int = 1) -> None:
        """Starts warm from records of this template, on this shape or others."""
        by_shape: dict[Any, list[tuple[int, float]]] = {}
        for trial, result in data_set:
            if trial.task.name == self.task.name and not result.error_no:
                measured = trial.config.index, float(np.mean(result.costs))
                by_shape.setdefault(frozen(trial.task.args), []).append(measured)
        for args, records in by_shape.items():
            if len(records) >= min_seed_records:
                space = templates.space_of(
                    autotvm.task.create(self.task.name, args, self.task.target)
                )
                known = [(index, seconds) for index, seconds in records if index < space.size]
                experience = Experience(space, [r[0] for r in known], [r[1] for r in known])
                self._searcher.search.recall(experience)

    def tune(
        self,
        n_trial: int,
        measure_option: dict[str, Any],
        early_stopping: int | None = None,
        callbacks: Sequence[Callback] = (),
        si_prefix: str = "G",
        *,
        seconds: float | None = None,
    ) -> None:
        builder, entry = measure_option["builder"], self._searcher.entry
        if not isinstance(builder, PoolBuilder):
            if seconds is not None:
                raise InputError("seconds", "a budget in seconds needs workbench.measure_option()")
            super().tune(n_trial, measure_option, early_stopping, callbacks, si_prefix)
            return
        builder.set_task(self.task)
        entry.limit.most = builder.timeout
        self.n_trial, self.early_stopping = n_trial, early_stopping or n_trial
        self.loop = Loop(builder.measurer, [entry], partial(self._report, callbacks))
        try:
            self.loop.run(n_trial, early_stopping, seconds or None)
        finally:
            self.loop = None
            for callback in callbacks:  # It cannot tell from `ttl` that the time has run out.
                getattr(callback, "tuning_ended", lambda: None)()

    def _report(
        self,
        callbacks: Sequence[Callback],
        loop: Loop,
        _: Entry,
        proposal: Proposal,
        outcome: Outcome,
    ) -> None:
        """Keeps the attributes of a Tuner that AutoTVM's callbacks read, and calls those."""
        trial = autotvm.MeasureInput(self.task.target, self.task, self.space.get(proposal.index))
        result = to_result(outcome)
        result.predicted = proposal.predicted
        if outcome.timing and (flops := self.task.flop / outcome.timing.seconds) > self.best_flops:
            self.best_flops, self.best_iter = flops, loop.trials - 1
            self.best_config, self.best_measure_pair = trial.config, (trial, result)
        self.ttl = loop.trials_left
        for callback in callbacks:
            callback(self, [trial], [result])
