"""Several runs on one chart."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench import wording
from workbench.charts import progress_data, style
from workbench.errors import InputError
from workbench.runs import Run, Trial, filters, summary, verdict
from workbench.tuning.races import Race

_MOST_STEPS = 400
_SYMBOLS = ("circle", "diamond", "square", "triangle-up")

Selected = Mapping[Run, Iterable[Trial | int] | None]


def compare(
    runs: Iterable[Run] | Race, x: str = "elapsed", *, selected: Selected | None = None
) -> style.Figure:
    """Each run's best time so far, by "elapsed" time or by "trial".

    A race's seeds are drawn as their median, in a band that holds the middle half of them.
    `selected` maps a run to some of its trials, which are drawn as dots.
    """
    listed = _listed(runs)
    return style.figure(compare_spec(listed, x, selected), shared_caption(listed))


def predictions(
    runs: Run | Iterable[Run] | Race, *, selected: Selected | None = None
) -> style.Figure:
    """What each tuner's model expected of a trial beforehand, against what was measured.

    `selected` maps a run to the only trials of it that count. Its others are faded.
    """
    listed = _listed(runs)
    return style.figure(predictions_spec(listed, selected), shared_caption(listed))


def _listed(runs: object) -> list[Run]:
    if isinstance(runs, Race):
        return runs.runs
    listed: list[Any] = list(runs) if isinstance(runs, Iterable) else [runs]
    if not listed or not all(isinstance(run, Run) for run in listed):
        raise InputError("runs", f"needs a race, or one or more runs, not {wording.quoted(runs)}")
    if any(run.is_survey for run in listed):
        raise InputError("runs", "a survey has no times to compare")
    return listed


def _numbers(selected: Selected | None) -> dict[Run, np.ndarray]:
    if not isinstance(selected, Mapping | None) or not all(
        isinstance(run, Run) for run in selected or ()
    ):
        raise InputError("selected", "needs the trials by their run, as in {run: trials}")
    given = (selected or {}).items()
    return {run: filters.numbers_of(some, "selected") for run, some in given if some is not None}


def _traits(runs: Sequence[Run]) -> list[tuple[str, ...]]:
    """For each of op, tasks and device, what each run has."""
    traits = (
        (
            run.header.subject,
            run.tasks[0].name if len(run.tasks) == 1 else "all tasks",
            "device unknown" if run.source else summary.measured_on(run),
        )
        for run in runs
    )
    return list(zip(*traits, strict=True))


def shared_caption(runs: Sequence[Run]) -> str:
    shared = [values[0] for values in _traits(runs) if len(set(values)) == 1]
    # A user's function or CUDA is its own task, whose name would come twice.
    return " · ".join(one for one in dict.fromkeys(shared) if not shared[0].startswith(f"{one}("))


def labels(runs: Sequence[Run]) -> list[str]:
    """Each run's method, and whatever else tells it from the others."""
    differing = [values for values in _traits(runs) if len(set(values)) > 1]
    names = [
        " · ".join(
            ["Recording"] * run.is_recording + [summary.method(run)] + [v[i] for v in differing]
        )
        for i, run in enumerate(runs)
    ]
    counts = Counter(names)
    return [f"{name} ({i + 1})" if counts[name] > 1 else name for i, name in enumerate(names)]


def _seconds_searched(run: Run) -> float:
    """Its last trial may have come long before its time ran out. The final check does not count."""
    budget, trials = run.header.budget, run.history.trials
    if budget.trials and len(trials) >= budget.trials:
        return trials[-1].elapsed
    return min(run.elapsed, budget.seconds or run.elapsed)


def _selected_dots(
    chart: progress_data.Progress, numbers: np.ndarray, unit: str, scale: float
) -> style.Spec:
    wanted = set(numbers.tolist())
    dots = [dot for dot in chart.dots() if dot[2] in wanted]
    return {
        "type": style.scatter_type(len(dots)),
        "mode": "markers",
        "name": f"its selected trials ({len(dots):,} with a time)",
        "x": [x for x, _, _ in dots],
        "y": [y / chart.scale * scale for _, y, _ in dots],
        "customdata": [number for _, _, number in dots],
        "hovertemplate": f"trial %{{customdata}}: %{{y:,.4~r}} {unit}<extra></extra>",
    }


def _teams(runs: Sequence[Run]) -> dict[Run, list[Run]]:
    """The seeds of each tuner in a race, under the first. Any other run is alone."""
    teams: dict[object, list[Run]] = {}
    for run in runs:
        teams.setdefault(run.entrant or run, []).append(run)
    return {team[0]: team for team in teams.values()}


def _band(
    team: Sequence[Run], x: str, scale: float, label: str, line: style.Spec
) -> list[style.Spec]:
    """The median of the seeds' bests, in a band that holds the middle half of them."""
    curves = [
        np.array([(t.elapsed if x == "elapsed" else t.number, t.seconds or np.inf) for t in trials])
        for run in team
        if (trials := list(run.history.trials))
    ]
    steps = np.unique([at for curve in curves for at in curve[:, 0]])
    steps = np.union1d(steps[:: len(steps) // _MOST_STEPS + 1], steps[-1:])
    bests = [
        np.minimum.accumulate([np.inf, *curve[:, 1]])[np.searchsorted(curve[:, 0], steps, "right")]
        for curve in curves
    ]
    with np.errstate(invalid="ignore"):  # A seed's best is infinite until it has a time.
        spread = np.quantile(bests or [steps], [0.25, 0.5, 0.75], axis=0) * scale
    known = np.isfinite(spread[2])
    along, (low, middle, high) = steps[known].tolist(), spread[:, known].tolist()
    result = f": {wording.duration(middle[-1] / scale)}" if middle else ""
    name = style.text(f"{label}, median of {len(team)} seeds{result}")
    both = {"type": "scatter", "mode": "lines", "legendgroup": label}
    edge = {"x": along + along[::-1], "y": low + high[::-1], "line": {"width": 0}}
    shade = {"fill": "toself", "fillcolor": line["color"], "opacity": 0.18, "hoverinfo": "skip"}
    return [
        both | edge | shade | {"showlegend": False},
        both
        | {"name": name, "x": along or style.NO_POINT, "y": middle or style.NO_POINT, "line": line},
    ]


def compare_spec(
    runs: Sequence[Run], x: str = "elapsed", selected: Selected | None = None
) -> style.Spec:
    unit, scale = style.time_unit(runs[0])
    data, drawn, lit = [], [], _numbers(selected)
    whole = {one.run: one.seconds for one in verdict.standings(runs)}
    looks = zip(itertools.cycle(style.RUN_COLOURS), itertools.cycle(style.DASHES))
    teams = _teams(runs)
    for (run, team), label, (colour, dash) in zip(
        teams.items(), labels([*teams]), looks, strict=False
    ):
        if len(team) > 1:
            data += (band := _band(team, x, scale, label, {"color": colour, "dash": dash}))
            drawn += band[0]["y"]
            continue
        chart = progress_data.collect(run, x)
        best, leader = chart.best, run.history.leader
        times = [(run.history.trials[number].seconds or 0) * scale for number in best.trials]
        result = leader and leader.result
        if run.model and best.y:
            times = [y / chart.scale * scale for y in best.y]
            result = f"estimated {wording.duration(best.y[-1] / chart.scale)}"
        elif run in whole:
            result = f"{result}, whole op {wording.duration(whole[run])}"
        if cut := verdict.cut_short(run):
            result = f"{result}, {cut}" if result else cut
        drawn += times
        # The last point only ends the line. A mark on it would pass for a new best.
        sizes = [5] * (len(times) - 1) + [0]
        if times and x == "elapsed":
            best.x[-1] = max(best.x[-1], _seconds_searched(run))
        data.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "name": style.text(f"{label}: {result}" if result else label),
                "x": best.x or style.NO_POINT,
                "y": times or style.NO_POINT,
                "line": {"color": colour, "dash": dash, "shape": "hv"},
                "marker": {"size": sizes, "opacity": 1, "line": {"width": 0}},
                "hovertemplate": f"%{{y:,.4~r}} {unit} at %{{x:,.3~r}}<extra></extra>",
            }
        )
        if run in lit:
            dots = _selected_dots(chart, lit[run], unit, scale)
            data.append(dots | {"marker": {"color": colour, "size": 7, "symbol": "circle-open"}})
            drawn += dots["y"]
    if len(optima := {run.tasks[0].optimum for run in runs}) == 1 and (optimum := optima.pop()):
        end = max((one for trace in data for one in trace["x"] if one), default=1)
        level = {"x": [0, end], "y": [optimum * scale] * 2, "line": style.OPTIMUM}
        data.append({"type": "scatter", "mode": "lines", "name": "optimum", **level})
        drawn.append(optimum * scale)
    what = "estimated model time" if all(run.model for run in runs) else "best kernel so far"
    layout = {
        "xaxis": style.titled(progress_data.AXES[x], rangemode="tozero"),
        "yaxis": style.titled(f"{what}, {unit}", **style.log_axis(drawn)),
    }
    return {"data": data, "layout": layout | _legend(f"{x} {[id(run) for run in runs]}")}


def _legend(revision: str) -> style.Spec:
    return {
        "showlegend": True,
        "legend": style.LEGEND,
        "margin": style.margin(),
        "uirevision": revision,
    }


def rank_correlation(a: np.ndarray, b: np.ndarray) -> float | None:
    """Spearman's: 1 where the two are in the same order, and 0 where they are unrelated."""

    def ranks(values: np.ndarray) -> np.ndarray:
        ordered = np.sort(values)
        return np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")

    if len(a) < 3 or not np.ptp(a) or not np.ptp(b):
        return None
    return float(np.corrcoef(ranks(a), ranks(b))[0, 1])


def predictions_spec(runs: Sequence[Run], selected: Selected | None = None) -> style.Spec:
    unit, scale = style.time_unit(runs[0])
    data, ends, lit, runs = [], [], _numbers(selected), [*_teams(runs)]
    looks = zip(itertools.cycle(style.RUN_COLOURS), itertools.cycle(_SYMBOLS))
    for run, label, (colour, symbol) in zip(runs, labels(runs), looks, strict=False):
        rows = [(t.predicted, t.seconds, t.number) for t in run.trials if t.predicted and t.seconds]
        if not rows:
            continue
        predicted, measured, numbers = np.array(rows).T
        kept = np.isin(numbers, lit[run]) if run in lit else np.ones(len(rows), dtype=bool)
        agreement = rank_correlation(predicted[kept], measured[kept])
        opacity = np.where(kept, 0.9, 0.1) if run in lit else 0.65
        label += f", {kept.sum():,} selected" * (run in lit)
        ends += [min(predicted.min(), measured.min()), max(predicted.max(), measured.max())]
        hover = f"trial %{{customdata}}: predicted %{{x:,.3~r}}, measured %{{y:,.3~r}} {unit}"
        data.append(
            {
                "type": style.scatter_type(len(rows)),
                "mode": "markers",
                "name": style.text(
                    label if agreement is None else f"{label}: rank correlation {agreement:.2f}"
                ),
                "x": predicted * scale,
                "y": measured * scale,
                "customdata": numbers.astype(int),
                "marker": {"color": colour, "symbol": symbol, "size": 6, "opacity": opacity},
                "hovertemplate": f"{hover}<extra></extra>",
            }
        )
    if not data:
        return style.blank(
            "No predictions here. The fast tuner has a model from its sixth trial, "
            "and xgb from its 64th."
        )
    diagonal = [min(ends) * scale, max(ends) * scale]
    line = {"color": style.UNTUNED_COLOUR, "dash": "dash", "width": 1}
    exact = {"type": "scatter", "mode": "lines", "x": diagonal, "y": diagonal, "line": line}
    data.append(exact | {"showlegend": False, "hoverinfo": "skip"})
    layout = {
        "xaxis": style.titled(f"predicted by the model, {unit}", **style.log_axis(ends)),
        "yaxis": style.titled(f"measured, {unit}", **style.log_axis(ends)),
    }
    return {"data": data, "layout": layout | _legend(str([id(run) for run in runs]))}
