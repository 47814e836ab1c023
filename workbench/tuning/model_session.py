"""A model's run: its layers timed untuned, one search over them all, then the model itself."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from workbench import wording
from workbench.engine import client, wire
from workbench.engine.interpreters import RELAY
from workbench.engine.messages import Activity, Event, Start
from workbench.errors import EngineError, InputError, StorageError
from workbench.models import ModelTasks, kept, untuned_times
from workbench.models.layer import ceilings
from workbench.models.model_tasks import Imported
from workbench.runs import Run, events
from workbench.runs.history import ModelHistory
from workbench.runs.writer import Writer
from workbench.space.region import Region
from workbench.targets.device import Device, check_dtype
from workbench.tasks.devices import devices_of
from workbench.tuning import bookkeeping, session
from workbench.tuning.model_referee import ModelReferee
from workbench.tuning.options import Options, built_in


def start(tasks: ModelTasks, **given: object) -> Run:
    options = Options.of(given, tasks.every[0])
    if options.within:
        raise InputError("within", "narrows one task; pick one first, as in tasks[0].tune(…)")
    if built_in(options.tuner) is None:
        raise InputError(
            "tuner", "your own searcher takes an op or one task, as in tasks[0].tune(…)"
        )
    devices = devices_of(tasks.target, options.gpus, options.cold_cache)
    for dtype in tasks.imported.made:
        check_dtype(devices[0], dtype)
    writing = session.new_run(tasks.every, options, devices, model=tasks.outline)
    assert writing.run.folder is not None
    try:
        kept.copy(tasks.outline, tasks.imported, writing.run.folder)
    except StorageError as error:
        bookkeeping.conclude(writing, False, error)
        raise
    return _ModelSession(writing, tasks, devices, options.starts_warm).begin()


def go_on(writer: Writer, model: Imported, devices: Sequence[Device]) -> Run:
    run = writer.run
    assert run.header.model is not None
    assert isinstance(run.history, ModelHistory)
    tasks = ModelTasks(run.tasks, run.header.model, model)
    tasks.untuned = dict(run.history.baselines)
    return _ModelSession(writer, tasks, devices, warm_start=False).begin()


class _ModelSession(session.Session):
    def __init__(
        self, writer: Writer, tasks: ModelTasks, devices: Sequence[Device], warm_start: bool
    ) -> None:
        self._tasks, writer.run.job.model = tasks, tasks.imported
        self._judging = client.Scope(RELAY)  # It outlasts the search's.
        self._ready = threading.Event()
        described = [task.for_engine() for task in tasks.every]
        regions = [Region.of(task.space, None) for task in tasks.every]
        super().__init__(writer, described, regions, devices, warm_start)

    def _stop(self) -> None:
        """The first ends the search. One after that ends the checks."""
        if not self.run.running:
            self._judging.cancel()
        self._stopped = True
        self._end_search()

    def _prepare(self) -> None:
        self.run.job.say("Getting ready")
        if self._devices[0].kind == "cuda":
            client.engine(RELAY, self._scope).prepare_cuda()

    def _tune(self, send: Callable[[wire.Call], Any]) -> None:
        tasks, layers = self.run.tasks, self._tasks.layers
        client.relay_methods(send).tune_model(
            self._request(),
            layers=[task.layer or 0 for task in tasks],
            counts=[layer.count for layer in layers],
            untuned=[None if one.is_fused else tasks.index(one.untuned_task) for one in layers],
        )

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Activity) and event.ready:
            self._ready.set()
        else:
            super()._on_event(event)

    def _search_and_settle(self) -> None:
        search = self._start_driver()
        referee = ModelReferee(self._writer, self._tasks, self._devices, self._judging)
        with contextlib.closing(referee):
            self._time_untuned()
            self._search(search, referee)
            if failure := search.exception():
                raise failure
            if not self.run.history.found_any:
                return
            referee.settle()
        if (model := self.run.model) and model.after is None:
            assert isinstance(self.run.history, ModelHistory)
            why = self.run.history.builds["untuned"].reason
            raise EngineError(f"{model.name} could not be built and run, tuned or untuned. {why}")

    def _time_untuned(self) -> None:
        tasks, layers = self._tasks, self._tasks.layers
        is_warm = not self._devices[0].cold_cache  # As the times that the tasks keep are.
        known = dict(tasks.untuned) if is_warm and tasks.device == self._devices[0].name else {}
        known = {number: outcome for number, outcome in known.items() if outcome.steady}
        left = [layer for layer in layers if layer.number not in known]
        fresh = untuned_times.each_untuned(left, self._devices, lambda: self._scope.cancelled)
        timed = itertools.chain(((layers[number], one) for number, one in known.items()), fresh)
        with contextlib.closing(fresh):
            for done in range(len(layers)):
                self.run.job.say(f"Timing each layer untuned, {done} of {len(layers)}")
                layer, outcome = next(timed)
                self._writer.record(events.untuned(tasks.every.index(layer.untuned_task), outcome))
                if is_warm:
                    tasks.untuned[layer.number] = outcome

    def _search(self, search: Future[None], referee: ModelReferee) -> None:
        """The clock starts only now, so that the whole budget goes to trials."""
        self.run.job.say(f"Listing the configs of {wording.count(len(self.run.tasks), 'task')}")
        while not (self._ready.wait(0.02) or search.done()):
            pass
        assert self._driver is not None
        self.run.job.say("Building the first configs")
        self.run.start_clock()
        layers = self._tasks.layers
        times = [layer.untuned_seconds for layer in layers]
        self._driver.tell(Start(times, ceilings(layers)))

        def check_winners() -> None:
            if task := referee.poll():
                self._drop(task)

        self._await_search(search, check_winners)
