"""What every kind of run shares, whether a tuner, a survey or the user chooses its configs."""

import contextlib
import platform
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

import workbench
from workbench.engine import client
from workbench.engine.outcome import Outcome
from workbench.errors import StorageError, UnavailableError
from workbench.runs import Run, events, summary
from workbench.runs.writer import Writer
from workbench.space import Config
from workbench.space.region import Region
from workbench.tasks import Task

Result = TypeVar("Result")


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a thread of its own, which does not keep the process from ending."""
    future: Future[Result] = Future()

    def perform() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=perform, daemon=True).start()
    return future


def checking_activity(run: Run) -> str:
    return f"Checking the fastest kernel against {run.tasks[0].checked_against}"


def trial_by_hand(run: Run, task: Task, config: Config, outcome: Outcome) -> events.Event:
    history = run.history
    event = events.measured(
        len(history.trials), run.tasks.index(task), config, outcome, history.screened
    )
    return event | {"by_hand": True}


def versions(engine: str, tvm: str | None = None) -> dict[str, str]:
    return {
        "workbench": workbench.__version__,
        "tvm": tvm or _tvm_version(engine),
        "python": platform.python_version(),
    }


@cache
def _tvm_version(engine: str) -> str:
    return str(client.engine(engine).about()["tvm"])


def conclude(writer: Writer, stopped: bool, error: Exception | None = None) -> None:
    """Records how the run ended. One that found nothing valid has failed."""
    run = writer.run
    if error:
        gave_up = stopped and isinstance(error, UnavailableError)
        ending = events.ended("stopped" if gave_up else "failed", str(error) or repr(error))
    elif run.history.found_any or run.is_survey or (stopped and not run.trials):
        ending = events.ended("stopped" if stopped else "finished")
    else:
        ending = events.ended("stopped" if stopped else "failed", summary.why_nothing_valid(run))
    with contextlib.suppress(StorageError):  # The run in memory has its ending all the same.
        writer.record(ending)
    writer.close()


def narrowing(region: Region) -> dict[str, Any]:
    """The header's fields for it."""
    rule = region.rule
    return {"within": region.narrowed, "rule": rule.text, "has_predicate": bool(rule.predicate)}
