"""Every config of a recorded space as a cell, under the path that a tuner took."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from workbench import wording
from workbench.charts import style
from workbench.errors import InputError
from workbench.runs import Run
from workbench.tasks import Task

_MOST_DESCRIBED = 20_000
_SLOWEST = 8  # Times the optimum. Slower configs have one colour.
_SHADES = [(0, "#ffd97a"), (0.12, "#f0a050"), (0.4, "#6fa6cc"), (1, "#24486e")]


class _Side(NamedTuple):
    cells: np.ndarray  # Each config's place along it.
    axis: style.Spec


def landscape(run: Run) -> style.Figure:
    """For a run of a recorded space. Knobs that matter more make larger blocks."""
    if not run.tasks[0].optimum:
        raise InputError(
            "run", "a landscape needs a recorded space, in which every config has a time"
        )
    return style.figure(spec(run), style.caption(run))


def _side(task: Task, positions: np.ndarray, nested: list[int]) -> _Side:
    """`nested` has its knobs, the outermost first."""
    knobs = [task.space.knobs[at] for at in nested]
    if not knobs:
        return _Side(np.zeros(len(positions), int), {"visible": False})
    rows, cells = np.unique(positions[:, nested], axis=0, return_inverse=True)
    outer = np.unique(rows[:, 0])
    ticks = {
        "tickvals": [float(np.flatnonzero(rows[:, 0] == at).mean()) for at in outer],
        "ticktext": [style.text(knobs[0].brief(knobs[0].choices[at])) for at in outer],
        "tickfont": {"size": 10},
        "autotickangles": [0, 90],
    }
    inner = ", ".join(knob.name for knob in knobs[1:])
    title = knobs[0].name + f"; within it {inner}" * bool(inner)
    ends = [-0.5, len(rows) - 0.5]
    return _Side(cells.ravel(), style.titled(title, **ticks, range=ends, showgrid=False))


@lru_cache(maxsize=2)
def _ground(task: Task) -> tuple[style.Spec, _Side, _Side]:
    space, times = task.space, np.array(task.recorded_times, float)
    positions = np.array([space.position(index) for index in range(space.size)])
    slowness = np.log2(np.minimum(times / (task.optimum or 1), _SLOWEST))
    filled = np.nan_to_num(slowness, nan=np.log2(_SLOWEST))

    def weight(at: int) -> float:
        return float(
            np.var([filled[positions[:, at] == one].mean() for one in {*positions[:, at]}])
        )

    across: list[int] = []
    up: list[int] = []
    free = (at for at in range(len(space.knobs)) if np.ptp(positions[:, at]))
    for at in sorted(free, key=weight, reverse=True):
        width, height = (_side(task, positions, one).cells.max() + 1 for one in (across, up))
        (across if width < 2 * height else up).append(at)
    x, y = _side(task, positions, across), _side(task, positions, up)

    def grid(values: object) -> list[list[object]]:
        cells = np.full((y.cells.max() + 1, x.cells.max() + 1), None, object)
        cells[y.cells, x.cells] = values
        return list(cells.tolist())

    def described(index: int) -> str:
        knobs = ((space.knobs[at], positions[index, at]) for at in (*across, *up))
        values = ", ".join(f"{knob.name} {knob.brief(knob.choices[at])}" for knob, at in knobs)
        took = "failed" if np.isnan(times[index]) else wording.duration(times[index])
        return style.text(f"{took}: {values}", 44)

    words = list(map(described, range(space.size))) if space.size <= _MOST_DESCRIBED else ""
    key = {"tickvals": [0, 1, 2, 3], "ticktext": ["optimum", "2×", "4×", f"{_SLOWEST}×"]}
    cells = {
        "type": "heatmap",
        "z": grid([None if np.isnan(one) else round(one, 3) for one in slowness.tolist()]),
        "customdata": grid((~np.arange(space.size)).tolist()),  # Negative, unlike a trial's.
        "text": grid(words),
        "hovertemplate": "%{text}<extra></extra>",
        "hoverongaps": False,
        "colorscale": _SHADES,
        "colorbar": style.KEY | key,
        "zmin": 0,
        "zmax": np.log2(_SLOWEST),
    }
    return cells, x, y


def spec(run: Run, ringed: int | None = None) -> style.Spec:
    """`ringed` is a config's index."""
    task, trials = run.tasks[0], run.history.trials
    cells, x, y = _ground(task)

    def marks(name: str, indices: list[int], **looks: object) -> style.Spec:
        places = {"x": x.cells[indices].tolist(), "y": y.cells[indices].tolist()}
        common = {"type": "scatter", "mode": "markers", "hoverinfo": "skip", "cliponaxis": False}
        return common | {"name": name, **places, **looks}

    tried = [trial.config.index or 0 for trial in trials]
    bests = np.minimum.accumulate([np.inf, *(trial.seconds or np.inf for trial in trials)])
    path = [tried[at] for at in np.flatnonzero(bests[1:] < bests[:-1])]
    edge = {"line": {"color": "#222", "width": 1}}
    arrows = {"symbol": "arrow", "angleref": "previous", "size": 12, "color": "#c2185b"}
    star = {"symbol": "star", "size": 15, "color": "#fff", **edge}
    data = [
        cells,
        marks("tried", tried, marker={"size": 5, "color": "#fff", **edge}),
        marks("optimum", [list(task.recorded_times).index(task.optimum)], marker=star),
        marks("each new best", path, mode="lines+markers", marker=arrows, line={"width": 1.5}),
        marks("selected", [] if ringed is None else [ringed], **style.RING),
    ]
    layout = {"xaxis": x.axis, "yaxis": y.axis, "showlegend": True, "legend": style.LEGEND}
    return {"data": data, "layout": layout | {"margin": style.margin(), "uirevision": "landscape"}}
