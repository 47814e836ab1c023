"""A bench as bars, and a sweep as lines."""

import itertools
from collections.abc import Iterable

from workbench import wording
from workbench.benching.results import COLOURS, MEASURES, PYTORCH, TUNED, Bench, Row, Sweep
from workbench.charts import style
from workbench.errors import InputError

_KINDS = {"untuned": "untuned", TUNED: "tuned", PYTORCH: "PyTorch"}
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "x")


def bench(result: Bench) -> style.Figure:
    """A bar for each time, fastest first."""
    if not isinstance(result, Bench):
        raise InputError("result", f"needs what wb.bench returns, not {wording.quoted(result)}")
    return style.figure(bench_spec(result), result.caption)


def sweep(result: Sweep, y: str = "seconds") -> style.Figure:
    """A line for each implementation. `y` is "seconds", "flops" or "bytes_per_second"."""
    if not isinstance(result, Sweep):
        raise InputError("result", f"needs what wb.sweep returns, not {wording.quoted(result)}")
    if y not in result.measures:
        raise InputError("y", wording.unknown("measure", y, result.measures))
    return style.figure(sweep_spec(result, y), result.caption)


def _unit(rows: Iterable[Row | None]) -> tuple[str, float]:
    longest = max(row.seconds for row in rows if row and row.seconds)
    return style.time_unit(None, longest)


def bench_spec(result: Bench) -> style.Spec:
    timed = sorted((row for row in result if row.timing), key=lambda row: row.seconds or 0)
    if not timed:
        return style.blank("Nothing has been timed.")
    unit, scale = _unit(timed)

    def label(row: Row) -> str:
        return style.text(("★ " if row.picked else "") + row.label)

    def text(row: Row) -> str:
        return row.cells[1] + (f" · {row.speed} {result.speed_unit}" if row.speed else "")

    def bars(kind: str, rows: list[Row]) -> style.Spec:
        return {
            **style.BARS,
            "name": _KINDS[kind],
            "x": [(row.seconds or 0) * scale for row in rows],
            "y": list(map(label, rows)),
            "marker": {"color": COLOURS[kind]},
            "text": list(map(text, rows)),
            "hoverinfo": "none",
        }

    by_kind = {kind: [row for row in timed if row.kind == kind] for kind in _KINDS}
    y_axis = {"type": "category", "categoryarray": [label(row) for row in reversed(timed)]}
    layout = {
        "xaxis": style.titled(f"time ({unit}); ★ is what relay.build picks", fixedrange=True),
        "yaxis": y_axis | style.BESIDE_BARS | {"fixedrange": True},
        "barmode": "overlay",
        "bargap": max(0.3, 1 - len(timed) / 6),
        "legend": style.LEGEND,
        "margin": style.margin(right=170),
    }
    return {"data": [bars(kind, rows) for kind, rows in by_kind.items() if rows], "layout": layout}


def sweep_spec(result: Sweep, y: str = "seconds") -> style.Spec:
    series = {k: v for k, v in result.series.items() if any(row and row.seconds for row in v)}
    if not series:
        return style.blank("Nothing has been timed.")
    unit, scale = _unit(row for rows in series.values() for row in rows)
    unit, scale = (unit, scale) if y == "seconds" else (MEASURES[y], 1e-9)
    names = dict.fromkeys(row.name for bench in result.benches for row in bench if row.applies)
    marks = zip(itertools.cycle(style.RUN_COLOURS), itertools.cycle(_SYMBOLS))
    looks = dict(zip(names, marks, strict=False))
    lines: list[style.Spec] = []
    for label, rows in series.items():
        first = next(row for row in rows if row)
        colour, symbol = looks[first.name]
        dash = {TUNED: "dash", PYTORCH: "dot"}.get(first.kind, "solid")
        lines.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "name": style.text(label),
                "x": result.values,
                "y": [getattr(row, y) * scale if row and row.seconds else None for row in rows],
                "line": {
                    "color": COLOURS[PYTORCH] if first.kind == PYTORCH else colour,
                    "dash": dash,
                },
                "marker": {"symbol": symbol + "-open" * (first.kind == TUNED), "size": 8},
                "hovertemplate": f"{style.text(result.field)} %{{x}}: %{{y:,.4~r}} {unit}",
            }
        )
    heights = [value for line in lines for value in line["y"] if value]
    x_kind = "log" if result.values[0] > 0 else "linear"
    layout = {
        "xaxis": style.titled(result.field, type=x_kind, tickvals=result.values),
        "yaxis": style.titled(
            f"time ({unit})" if y == "seconds" else unit, **style.log_axis(heights)
        ),
        "legend": style.LEGEND,
        "showlegend": True,
        "margin": style.margin(),
    }
    return {"data": lines, "layout": layout}
