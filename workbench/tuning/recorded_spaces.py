"""Records every config of a space in one file, and opens such files."""

import os
import time
from functools import lru_cache
from pathlib import Path

import msgspec

from workbench import wording
from workbench.backends.recorded.task import FORMAT, MOST_CONFIGS, VERSION, RecordedTask, Row, Table
from workbench.engine.outcome import State
from workbench.errors import EngineError, InputError, StorageError
from workbench.logs import output_file
from workbench.runs import Run, files, metrics
from workbench.space import Config
from workbench.space.region import Region
from workbench.space.space import MOST_COMBINATIONS
from workbench.tasks import Task
from workbench.tuning import own_searchers

SHIPPED = Path(__file__).parents[1] / "backends/recorded/spaces"
SUFFIX = ".space.json"
_MOST_BYTES = 2**25


def recorded_spaces() -> list[str]:
    """The names of those that ship with the workbench."""
    return sorted(file.name.removesuffix(SUFFIX) for file in SHIPPED.glob(f"*{SUFFIX}"))


def recorded_space(name: str | os.PathLike[str]) -> RecordedTask:
    """A task whose configs have all been measured, by its name or from its file.

    Every tuner searches it with no device, and gets the recorded times.
    """
    name = str(name)
    path = SHIPPED / f"{name}{SUFFIX}" if name in recorded_spaces() else Path(name).expanduser()
    if not path.is_file():
        raise InputError("name", wording.unknown("space or file", name, recorded_spaces()))
    if (status := path.stat()).st_size > _MOST_BYTES:
        raise StorageError(f"{path} is larger than the limit of {wording.size(_MOST_BYTES)}.")
    return _opened(path.absolute(), status.st_mtime_ns)


def name_of(task: Task) -> str | None:
    """Where it is one of those that ship."""
    name = task.table.name if isinstance(task, RecordedTask) else ""
    return name if name in recorded_spaces() and recorded_space(name).same_as(task) else None


@lru_cache(maxsize=16)
def _opened(path: Path, _changed: int) -> RecordedTask:
    with files.document(path, FORMAT, VERSION, "space") as stored:
        return RecordedTask.of(stored)


def record_space(
    task: Task, out: str | os.PathLike[str], *, within: object = None, overwrite: bool = False
) -> Path:
    """Measures every config of the task that is `within`, and writes them as one file."""
    path = output_file.free(out, overwrite, "out")
    return write(begin(task, within).wait(), path)


def configs_of(task: Task, within: object) -> list[Config]:
    """Less those that one of our templates rules out, which are no part of its space."""
    if not isinstance(task, Task):
        raise InputError("task", f"needs one task, such as tasks[0], not {wording.quoted(task)}")
    if task.space.is_sampled or task.is_recorded:
        raise InputError(
            "task", f"needs a template or CUDA of your own, and {task.name} is neither"
        )
    region, ours = Region.of(task.space, within), task.our_template
    if region.needs_figures:
        raise InputError("within", "a recorded space is chosen by its knobs, not by figures")
    listed = region.own_space if region.space.size <= MOST_COMBINATIONS else ()
    allowed = (one for one in listed if region.rule.allows(task.space.knobs, one, {}))
    configs = [one for one in allowed if not (ours and ours.objection(one))]
    if not 0 < len(configs) <= MOST_CONFIGS:
        found = wording.count(len(configs) if listed else region.size, "config")
        raise InputError("within", f"this leaves {found}; narrow it to at most {MOST_CONFIGS:,}")
    return configs


def begin(task: Task, within: object) -> Run:
    return own_searchers.measure_all(task, configs_of(task, within))


def write(run: Run, path: Path) -> Path:
    """The run's fastest has been checked, and any faster that was wrong is kept as wrong."""
    if run.state != "finished" or run.best is None or run.best.timing is None:
        why = run.problem or f"It was {run.state}."
        raise EngineError(f"The space was not recorded. {why} Its trials are in {run.folder}.")
    task, trials = run.tasks[0], run.trials
    columns = zip(*(task.space.position(one.config.index or 0) for one in trials), strict=True)
    region = Region(task.space, tuple(tuple(sorted(set(column))) for column in columns))
    reasons = {
        text: at for at, text in enumerate(dict.fromkeys(t.reason for t in trials if t.reason))
    }
    figures = metrics.stored_by(trials)
    rows = [
        Row(
            region.index_of(task.space.position(one.config.index or 0)) or 0,
            one.state,
            float(f"{one.seconds or 0:.5g}"),
            round(one.cost, 2),
            reasons.get(one.reason or ""),
            list(map(one.figures.get, figures)),
        )
        for one in trials
    ]
    untuned = Row(0, State.OK, run.untuned_seconds or 0, 0, None, [None] * len(figures))
    table = Table(
        name=path.name.removesuffix(SUFFIX),
        device=run.device or "",
        timer=run.best.timing.timer,
        recorded=round(time.time()),
        versions=run.header.versions,
        task={
            name: one
            for name, one in task.to_dict().items()
            if name not in ("remote", "layer", "count")
        },
        places=[list(kept) for kept in region.places],
        figures=figures,
        reasons=list(reasons),
        untuned=untuned if untuned.seconds else None,
        rows=sorted(rows, key=lambda row: row.index),
    )
    stored = {"format": FORMAT, "version": VERSION, **msgspec.structs.asdict(table)}
    return output_file.write(path, [msgspec.json.encode(stored).decode(), "\n"])
