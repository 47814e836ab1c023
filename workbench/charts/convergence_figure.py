"""The forms of a comparison on one chart."""

import numpy as np

from workbench import wording
from workbench.charts import style
from workbench.comparing import Comparison, answers
from workbench.comparing.curves import Curve
from workbench.comparing.record import Record
from workbench.errors import InputError

_SETTLING = 0.1  # The first trials can be a hundred times slower, and would flatten the rest.


def convergence(comparison: Comparison) -> style.Figure:
    """Each form's best time so far by trial, in a band from its best seed to its worst."""
    if not isinstance(comparison, Comparison):
        raise InputError("comparison", f"needs a wb.compare(…), not {wording.quoted(comparison)}")
    return style.figure(spec(comparison.record), answers.caption(comparison.record))


def colours(record: Record) -> dict[str, str]:
    palette = style.RUN_COLOURS
    return {form.name: palette[i % len(palette)] for i, form in enumerate(record.tuned)}


def spec(record: Record) -> style.Spec:
    curves = {form.name: form.curve(ended=not record.running) for form in record.tuned}
    if not (drawn := [one for one in curves.values() if one.at(1)]):
        return style.blank("Waiting for a valid trial." if record.running else "No valid trial.")
    unit, scale = style.time_unit(next(run for f in record.tuned for run in f.runs))
    bands, lines = [], []
    for place, (name, colour) in enumerate(colours(record).items()):
        curve = curves[name]
        known = np.flatnonzero(~np.isnan(curve.middle))
        trials: style.Spec = {"x": (known + 1).tolist() or style.NO_POINT}
        shared = trials | {"type": "scatter", "legendgroup": name}
        if len(record.seeds) > 1 and len(known):
            edge = shared | {"mode": "lines", "line": {"width": 0, "shape": "hv"}}
            edge |= {"showlegend": False, "hoverinfo": "skip"}
            fill = {"fill": "tonexty", "fillcolor": _faint(colour)}
            bands.append(edge | {"y": (curve.low[known] * scale).tolist()})
            bands.append(edge | fill | {"y": (curve.high[known] * scale).tolist()})
        line = {
            "mode": "lines" if len(known) != 1 else "markers",
            "name": style.text(name),
            "y": (curve.middle[known] * scale).tolist() or style.NO_POINT,
            "line": {
                "color": colour,
                "dash": style.DASHES[place % len(style.DASHES)],
                "shape": "hv",
            },
            "hovertemplate": f"%{{y:,.3~r}} {unit} after %{{x:,}} trials",
        }
        lines.append(shared | line)
    ends = _ends(drawn) * scale
    most = record.budget.trials if record.budget.seconds is None else None
    layout = {
        "xaxis": style.titled(
            "trials", **({"range": [0, most * 1.01]} if most else {"rangemode": "tozero"})
        ),
        "yaxis": style.titled(
            f"best so far, {unit}", range=np.log10(ends).tolist(), **_ticks(ends)
        ),
        "showlegend": True,
        "legend": style.LEGEND | {"traceorder": "normal"},
        "margin": style.margin(),
        "uirevision": str(record.folder),
    }
    return {"data": [*bands, *lines], "layout": layout}


def _ends(curves: list[Curve]) -> np.ndarray:
    low = min(np.nanmin(one.low) for one in curves)
    high = max(np.nanmax(one.high[int(_SETTLING * len(one.high)) :]) for one in curves)
    return np.array([low / 1.15, high * 1.25])


def _ticks(ends: np.ndarray) -> style.Spec:
    """Over less than a decade, plotly's own are evenly spaced, and miss the low end."""
    values = style.round_values(*ends)
    return style.log_axis(ends) | ({"tickvals": values} if len(values) >= 3 else {"nticks": 6})


def _faint(colour: str) -> str:
    return "rgba({}, {}, {}, 0.14)".format(*bytes.fromhex(colour[1:]))
