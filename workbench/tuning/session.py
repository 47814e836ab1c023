"""One run, from its first build to its checked best, on a background thread."""

import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from workbench import backends
from workbench.engine import client, shelf, wire
from workbench.engine.messages import Activity, Drop, Event, Request, TaskSpec, Tried
from workbench.engine.outcome import Outcome
from workbench.engine.seats import Patience
from workbench.errors import InputError
from workbench.ops import user_code
from workbench.runs import Run, Trial, events, writer
from workbench.runs.header import Header
from workbench.runs.writer import Writer
from workbench.space import Config
from workbench.space.region import Region
from workbench.targets import host
from workbench.targets.device import Device
from workbench.tasks import Task
from workbench.tuning import bookkeeping, experience
from workbench.tuning.options import Options, OwnTuner, built_in
from workbench.tuning.own_searchers import Driver
from workbench.tuning.referee import Referee

_OWN_PATIENCE = 2  # Seconds, for a searcher of the user's that may never return.


def start(tasks: Sequence[Task], **given: Any) -> Run:
    options = Options.of(given, tasks[0])
    if built_in(options.tuner) and options.tuner not in tasks[0].backend.tuners:
        tasks = [backends.BY_TUNER[options.tuner].adopt(tasks[0])]
    described = [task.for_engine() for task in tasks]
    regions = [Region.of(task.space, options.within) for task in tasks]
    devices = tasks[0].devices(options.gpus, options.cold_cache)
    if regions[0].rule and len(tasks) > 1:
        raise InputError("within", "narrows one task; pick one first, as in tasks[0].tune(…)")
    if regions[0].needs_figures and not tasks[0].target.is_gpu:
        raise InputError("within", "figures such as threads are a GPU kernel's")
    if (predicate := regions[0].rule.predicate) and built_in(options.tuner):
        user_code.pack(predicate, "within", "it")  # It raises here, before a run is made.
    writing = new_run(tasks, options, devices, **bookkeeping.narrowing(regions[0]))
    is_warm = options.starts_warm and not tasks[0].is_recorded  # It would know the answer.
    return Session(writing, described, regions, devices, is_warm).begin()


def new_run(
    tasks: Sequence[Task], options: Options, devices: Sequence[Device], **more: Any
) -> Writer:
    """`more` has the header's optional fields."""
    header = Header(
        tasks=tuple(tasks),
        tuner=options.tuner,
        device=devices[0].name,
        budget=options.budget,
        started=time.time(),
        seed=options.seed,
        versions=bookkeeping.versions(tasks[0].engine),
        cold_cache=bool(options.cold_cache),
        **more,
    )
    return writer.create(header, options.out)


class Session:
    def __init__(
        self,
        writer: Writer,
        described: list[TaskSpec],
        regions: Sequence[Region],
        devices: Sequence[Device],
        warm_start: bool,
    ) -> None:
        self.run = writer.run
        self._writer = writer
        self._described = described
        self._regions = regions
        self._devices = devices
        self._warm_start = warm_start
        self._scope = client.Scope(self.run.tasks[0].engine)
        self._driver: client.Worker | Driver | None = None
        self._patience = Patience()
        self._accepting = threading.Lock()
        self._stopped = False
        self._shelf: str | None = None
        self._screened = self.run.history.screened

    def begin(self) -> Run:
        self.run.job.predicate = self._regions[0].rule.predicate
        self.run.job.offer = self._take_by_hand
        self.run.job.start(self._see_through, self._stop)
        return self.run

    def _stop(self) -> None:
        self._stopped = self._stopped or self.run.running
        self._patience.hurried = True
        self._end_search()

    def _end_search(self) -> None:
        with self._accepting:  # No trial is added once this returns.
            self._scope.cancel()
            self.run.job.end_search()

    def _await_search(self, search: "Future[None]", meanwhile: Callable[[], None]) -> None:
        """Until it ends, is stopped or is out of time.

        Keeps the trials that it has sent by then, however far this process has fallen behind.
        """
        seconds = self.run.header.budget.seconds or math.inf
        while self.run.running and not search.done() and self.run.elapsed < seconds:
            meanwhile()
            time.sleep(0.02)
        assert self._driver is not None
        self._driver.kill()
        wait([search], _OWN_PATIENCE if isinstance(self._driver, Driver) else None)
        self._end_search()

    def _see_through(self) -> None:
        error = None
        try:
            with contextlib.suppress(client.CancelledError):
                self._prepare()
                self._search_and_settle()
        except Exception as caught:
            error = caught
        self._end_search()
        bookkeeping.conclude(self._writer, self._stopped, error)

    def _prepare(self) -> None:
        if self._devices[0].kind == "cuda":
            client.engine(self.run.tasks[0].engine, self._scope).prepare_cuda()
        self.run.job.say("Building the first configs")
        self.run.start_clock()
        if why := next(filter(None, (task.unchecked for task in self.run.tasks)), None):
            self._writer.record(events.uncheckable(why))

    def _start_driver(self) -> "Future[None]":
        if isinstance(tuner := self.run.tuner, OwnTuner):
            self._driver = Driver(tuner, self.run.tasks, self._regions)
        else:
            self._driver = self._scope.open()
        context = contextvars.copy_context()  # Its notices go to the run, as ours do.
        return bookkeeping.in_background(partial(context.run, self._drive, self._driver))

    def _search_and_settle(self) -> None:
        with contextlib.ExitStack() as stack:
            self._shelf = stack.enter_context(shelf.temporary(self.run.tasks[0].engine))
            search = self._start_driver()
            referee = Referee(
                self._writer,
                self._devices,
                on_distrust=self._drop,
                patience=self._patience,
                shelf_folder=self._shelf,
            )
            stack.callback(referee.close)
            self._await_search(search, referee.poll)
            failure = search.exception() if search.done() else None
            self._begin_phase("Timing the leaders again")
            referee.play_off(lambda: not (self._stopped or failure))
            self._begin_phase(bookkeeping.checking_activity(self.run))
            referee.settle()
        if failure:
            raise failure

    def _begin_phase(self, activity: str) -> None:
        self.run.job.say(activity)
        self._patience.say_again()

    def _request(self) -> Request:
        header, history = self.run.header, self.run.history
        budget, space = header.budget, header.tasks[0].space
        default = next((i for i, task in enumerate(header.tasks) if task.default), 0)
        similar = experience.gather(header.tasks, self._devices[0].name) if self._warm_start else []
        predicate = self._regions[0].rule.predicate if built_in(header.tuner) else None
        return Request(
            tasks=self._described,
            devices=list(self._devices),
            builders=_builders(self._devices),
            tuner=header.tuner,
            seed=header.seed or 0,
            seconds=budget.seconds and budget.seconds - history.elapsed,
            trials=budget.trials and budget.trials - len(history.trials),
            early_stopping=budget.early_stopping,
            experience=similar,
            knobs=space.knobs if len(header.tasks) == 1 else (),
            held=self._regions[0].held,
            rule=header.rule,
            predicate=user_code.pack(predicate, "within", "it") if predicate else None,
            places=tuple(region.places for region in self._regions) if header.within else (),
            untuned=None if history.untuned else default,
            earlier=list(self._earlier()),
            shelf=self._shelf,
        )

    def _tune(self, send: Callable[[wire.Call], Any]) -> None:
        client.methods(send).tune(self._request())

    def _earlier(self) -> Iterator[Tried]:
        """The trials that a resumed run has. One that was chosen by hand may lie outside it."""
        places = {task: place for place, task in enumerate(self.run.tasks)}
        for trial in self.run.trials:
            outcome = Outcome(trial.state, None, trial.timing if trial.ok else None, trial.cost)
            region = self._regions[places[trial.task]]
            index = region.index_of(region.whole.position(trial.config.index or 0))
            if index is not None:
                yield Tried(places[trial.task], index, outcome)

    def _drive(self, driver: client.Worker | Driver) -> None:
        with contextlib.suppress(client.CancelledError):
            if isinstance(driver, Driver):
                driver.tune(self._request(), self._on_event)
                return
            try:
                self._tune(partial(driver.call, on_event=self._on_event))
            finally:
                self._scope.close(driver)

    def _on_event(self, event: Event) -> None:
        with self._accepting:
            match None if self._scope.cancelled else event:
                case Activity(text):
                    self.run.job.say(text)
                case Tried(task, None, outcome):
                    self._writer.record(events.untuned(task, outcome))
                case Tried(task, int(index), outcome, predicted, screened, skipped):
                    config = self.run.tasks[task].space[self._regions[task].index_in_whole(index)]
                    number, screened = len(self.run.history.trials), self._screened + screened
                    self._writer.record(
                        events.measured(number, task, config, outcome, screened, predicted, skipped)
                    )
                    self.run.job.say(None)

    def _take_by_hand(self, task: Task, config: Config, outcome: Outcome) -> Trial | None:
        with self._accepting:
            if self._scope.cancelled:
                return None
            self._writer.record(bookkeeping.trial_by_hand(self.run, task, config, outcome))
            return self.run.history.trials[-1]

    def _drop(self, task: Task) -> None:
        if self._driver:
            self._driver.tell(Drop(self.run.tasks.index(task)))


def _builders(devices: Sequence[Device]) -> int:
    """Every core, less one for each GPU's runner where there are enough to spare."""
    if devices[0].kind == "recording":
        return 1
    on_local_gpus = devices[0].kind == "cuda" and not devices[0].remote
    spare = len(devices) if on_local_gpus and host.cores() >= 8 else 0
    return max(host.cores() - spare, 1)
