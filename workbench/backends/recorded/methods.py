"""The workers of a recorded space. A build is a look-up, and nothing is left to run."""

import json
from functools import lru_cache
from pathlib import Path

from workbench.backends.recorded.task import Recorded, RecordedTask
from workbench.engine.messages import Engine, Request, TaskSpec
from workbench.engine.outcome import Outcome, State
from workbench.engine.relay import methods, tuners
from workbench.space import Config


@lru_cache(maxsize=4)
def _task(file: str) -> RecordedTask:
    return RecordedTask.of(json.loads(Path(file).read_text()))


class Methods(Engine):
    about = staticmethod(methods.Methods.about)
    before_forks = staticmethod(methods.Methods.before_forks)

    @staticmethod
    def tune(request: Request) -> None:
        template = _task(request.tasks[0]["own"]["table"]).our_template
        tuners.tune_knobs(request, Recorded.engine, template.suggestions if template else ())

    @staticmethod
    def build_kernel(
        task: TaskSpec, config: Config | None, folder: str | None, seconds: float
    ) -> Outcome:
        recorded = _task(task["own"]["table"])
        table, row = recorded.table, recorded.table.untuned
        if config is not None:
            row = table.rows[recorded.space.config(config).index or 0]
        if row is None:
            return Outcome(State.INVALID, "the recording has no untuned kernel")
        found = table.outcome(row)
        is_survey = folder is None and found.timing is not None
        return Outcome(State.COMPILED, figures=found.figures) if is_survey else found
