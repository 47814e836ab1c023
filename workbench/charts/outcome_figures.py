"""What became of the configs: why some failed, and what the compiler made of the rest."""

import itertools
from collections import Counter
from collections.abc import Iterable

import numpy as np

from workbench.charts import style
from workbench.charts.view import View
from workbench.runs import Run, Trial
from workbench.runs.failures import breakdown
from workbench.runs.metrics import METRICS
from workbench.tasks import Task

HISTOGRAMS = ("registers", "shared_bytes", "occupancy", "spill_bytes")
VALID = "valid"
_MOST_CAUSES = 8


def failures(run: Run, *, selected: Iterable[Trial | int] | None = None) -> style.Figure:
    """How many trials are valid, and how many failed for each cause."""
    bars, x_axis, y_axis = _outcomes(
        run.trials if selected is None else run.select(trials=selected)
    )
    layout = {"xaxis": x_axis, "yaxis": y_axis, "margin": style.margin(0, 40)}
    return style.figure({"data": [bars], "layout": layout}, style.caption(run))


def survey(
    run: Run, *, task: Task | str | None = None, selected: Iterable[Trial | int] | None = None
) -> style.Figure:
    """Outcomes, and the spread of registers, shared memory, occupancy and spills."""
    view = View.of(run, task, selected)
    return style.figure(survey_spec(view), view.title)


def _outcomes(trials: list[Trial]) -> tuple[style.Spec, style.Spec, style.Spec]:
    counts = Counter({VALID: sum(not trial.failed for trial in trials)})
    reasons = {VALID: [VALID]}
    for failure in breakdown(trials):
        counts[failure.cause] += len(failure.trials)
        reasons.setdefault(failure.cause, []).append(failure.reason)
    causes = list(counts)[:_MOST_CAUSES]
    bars = {
        **style.BARS,
        "x": [counts[cause] for cause in causes],
        "y": [style.text(cause, 16) for cause in causes],
        "customdata": [["cause", cause] for cause in causes],
        "text": [f"{counts[cause] / max(len(trials), 1):.0%}" for cause in causes],
        "marker": {"color": [style.BLUE, *[style.FAILED_COLOUR] * (len(causes) - 1)]},
        "hovertext": ["<br>".join(style.text(one, 50) for one in reasons[c][:4]) for c in causes],
        "hovertemplate": "%{x:,}: %{hovertext}<extra></extra>",
    }
    x_axis = style.titled("configs", fixedrange=True, range=[0, 1.3 * max(*counts.values(), 1)])
    rows = {"type": "category", "range": [max(len(causes), 4) - 0.5, -0.5]}
    return bars, x_axis, style.BESIDE_BARS | rows | {"fixedrange": True}


def survey_spec(view: View) -> style.Spec:
    trials = view.run.history.trials
    bars, x_axis, y_axis = _outcomes([trials[number] for number in view.frame.numbers[view.mask]])
    data, notes = [bars], [style.heading("valid, or why not")]
    layout = {"xaxis": x_axis | {"domain": [0, 0.24]}, "yaxis": y_axis}
    corners = itertools.product(([0.62, 1], [0, 0.38]), ([0.31, 0.62], [0.69, 1]))
    for number, name, (up, across) in zip(itertools.count(2), HISTOGRAMS, corners):
        bins = view.axis(name).bins()
        words = [style.text(bins.words(place)) for place in range(len(bins))]
        for mask, colour in ((view.mask, style.BLUE), (~view.mask, style.FADED)):
            counts = np.bincount(bins.places[mask & (bins.places >= 0)], minlength=len(bins))
            data.append(
                {
                    "type": "bar",
                    "x": list(range(len(bins))),
                    "y": counts.tolist(),
                    "xaxis": f"x{number}",
                    "yaxis": f"y{number}",
                    "customdata": [[name, span.low, span.high] for span in bins.conditions],
                    "marker": {"color": colour},
                    "hovertext": words,
                    "hovertemplate": "%{hovertext}: %{y:,}<extra></extra>",
                }
            )
        fixed = {"fixedrange": True, "zeroline": False, "tickfont": {"size": 11}}
        # Sizes are long words.
        labels = 2 if METRICS[name].unit == "bytes" else 3
        ticks = bins.ticks(labels) | {"range": [-0.6, max(len(bins), labels) - 0.4], "tickangle": 0}
        layout[f"xaxis{number}"] = {"domain": across, "anchor": f"y{number}", **ticks, **fixed}
        tallest = int(np.bincount(bins.places[bins.places >= 0], minlength=1).max())
        counted: style.Spec = {"rangemode": "nonnegative", "visible": tallest > 0}
        counted |= {"dtick": 1} if tallest < 5 else {"nticks": 4}
        layout[f"yaxis{number}"] = {"domain": up, "anchor": f"x{number}", **counted, **fixed}
        notes.append(
            style.heading(bins.column.label + ": no figures" * (not tallest), across[0], up[1])
        )
    whole = {"barmode": "stack", "showlegend": False, "margin": style.margin(right=24)}
    return {"data": data, "layout": layout | whole | {"annotations": notes, "hovermode": "closest"}}
