"""Which knobs matter, and whether to believe it."""

from collections.abc import Iterable

from workbench.charts import style
from workbench.charts.view import View
from workbench.runs import Run, Trial
from workbench.runs.importance import Importance, estimate
from workbench.tasks import Task


def importance(
    run: Run,
    *,
    task: Task | str | None = None,
    selected: Iterable[Trial | int] | None = None,
    measure: str | None = None,
) -> style.Figure:
    """Each knob's share in what XGBoost can predict of `measure`, with its held-out score."""
    view = View.of(run, task, selected, measure)
    return style.figure(spec(estimate(view.frame, view.mask, view.measure)), view.title)


def spec(found: Importance, most: int | None = None, letters: int = 40) -> style.Spec:
    if found.score is None:
        return style.blank(f"Knob importance {found.verdict}.")
    knobs = list(found.shares)[:most]
    bars = {
        **style.BARS,
        "x": list(found.shares.values())[:most],
        "y": list(map(style.text, knobs)),
        "customdata": knobs,
        "marker": {"color": style.BLUE if found.score >= 0.3 else style.UNTUNED_COLOUR},
        "texttemplate": "%{x:.0%}",
        "hoverinfo": "none",
    }
    y_axis = {"type": "category", "autorange": "reversed", "automargin": True, "fixedrange": True}
    names = [f"{style.text(style.ending(knob, letters))} " for knob in knobs]
    ticks = {"tickvals": bars["y"], "ticktext": names, "tickfont": {"size": 11}}
    verdict = style.heading(found.verdict, 1, 0) | {"xanchor": "right", "yanchor": "top"}
    layout = {
        "xaxis": {"visible": False, "fixedrange": True},
        "yaxis": y_axis | ticks | {"showgrid": False},
        "annotations": [verdict | {"xshift": 30, "yshift": -8}],
        "minreducedwidth": 30,  # Short bars, rather than names that are cut off.
        "margin": style.margin(22, 34) | {"b": 32},
    }
    return {"data": [bars], "layout": layout}
