"""The output cut into blocks, and one block cut into threads or warps."""

from collections.abc import Sequence

import numpy as np

from workbench import wording
from workbench.charts import style
from workbench.charts.device_figures import kernel_of
from workbench.errors import InputError
from workbench.kernels import Kernel
from workbench.kernels.tiling import Tiling
from workbench.runs import Trial

_MOST_CELLS = 64  # Along each side.
_MOST_NUMBERED = 16
_COLOURS = [[0, "#7db8e0"], [0.5, "#2b8fd0"], [1, style.BEST_COLOUR]]
_NOUNS = {"parallel": "piece", "vector": "lane"}


def tiling(kernel: Kernel | Trial, axes: Sequence[str] | None = None) -> style.Figure:
    """`axes` names the two dimensions to draw; by default, those along which a block is longest."""
    kernel = kernel_of(kernel)
    return style.figure(spec(kernel.tiling, axes), f"Tiling of {kernel.task}")


def roles(loops: Tiling) -> tuple[str, str]:
    if "warp" in loops.roles:  # On tensor cores, a warp's threads work as one.
        return "block", "warp"
    return ("block", "thread") if loops.roles & {"block", "thread"} else ("parallel", "vector")


def axis_names(loops: Tiling) -> list[str]:
    return [name for name, _ in loops.axes]


def default_axes(loops: Tiling) -> list[str]:
    tile, names = loops.tile(roles(loops)[0]), axis_names(loops)
    longest = sorted(range(len(tile)), key=lambda axis: (tile[axis], loops.shape[axis]))[-2:]
    cuts = [length / step for length, step in zip(loops.shape, tile, strict=True)]
    if all(cuts[axis] == 1 for axis in longest) and max(cuts) > 1:
        # Or the whole picture would be one block. The axis that stays shows how that one is cut.
        shared = [axis for axis in longest if loops.tile(roles(loops)[1])[axis] < tile[axis]]
        longest = [cuts.index(max(cuts)), (shared or longest)[-1]]
    return [names[axis] for axis in sorted(longest)]


def spec(loops: Tiling | None, axes: Sequence[str] | None = None) -> style.Spec:
    if loops is None or len(loops.axes) < 2:
        return style.blank("This kernel has no tiling to draw.")
    names, chosen = axis_names(loops), wording.listed(axes or default_axes(loops))
    if len(set(chosen) & set(names)) != 2 or len(chosen) != 2:
        raise InputError("axes", f"needs two of {', '.join(names)}")
    down, across = map(names.index, chosen)
    outer, inner = roles(loops)
    tile = loops.tile(outer)
    panels = [
        (outer, loops.shape, tile, f"{loops.tensor} {wording.shape(loops.shape)}"),
        (inner, tile, loops.cell(inner), f"The orange one, {wording.shape(tile)}"),
    ]
    data, notes = [], []
    layout: style.Spec = {}
    for number, (role, whole, cell, what) in enumerate(panels):
        suffix, domain = ("", [0, 0.42]) if number == 0 else ("2", [0.58, 1])
        rows, columns = (np.arange(0, whole[a], cell[a])[:_MOST_CELLS] for a in (down, across))
        owners = loops.owner(role, {down: rows[:, None], across: columns[None, :]})
        owners = np.broadcast_to(owners, (len(rows), len(columns)))
        noun = _NOUNS.get(role, role)
        data.append(
            _cells(owners, f"{noun} %{{customdata}}")
            | {"x0": cell[across] / 2, "dx": cell[across], "y0": cell[down] / 2, "dy": cell[down]}
            | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
        )
        for letter, other, axis, starts in (("x", "y", across, columns), ("y", "x", down, rows)):
            layout[f"{letter}axis{suffix}"] = _axis(
                names[axis], starts, cell[axis], whole[axis]
            ) | {"anchor": f"{other}{suffix}"}
        layout[f"xaxis{suffix}"]["domain"] = domain
        layout[f"yaxis{suffix}"]["range"].reverse()
        how = "shared by" if loops.sharing_a_sum(role) > 1 else "in"
        count = wording.count(loops.count(role), noun)
        # In two lines, since each has only half of a narrow tab.
        words = {"text": f"{style.text(what)},<br>{how} {count}", "align": "left"}
        notes.append(style.heading(what, domain[0]) | words)
    return {"data": data, "layout": layout | {"annotations": notes, "margin": style.margin(38)}}


def _cells(owners: np.ndarray, hover: str) -> style.Spec:
    """Neighbouring owners get different shades, and the first one is orange."""
    down, across = (np.unique(line, return_inverse=True)[1] for line in (owners[:, 0], owners[0]))
    shades = np.where(owners == 0, 2, (down[:, None] + across[None, :]) % 2)
    gap = int(max(owners.shape) <= 32)
    letters = owners.shape[1] * (len(str(owners.max())) + 1)
    fits = len(owners) <= _MOST_NUMBERED and letters <= 2 * _MOST_NUMBERED
    numbered = {"texttemplate": "%{text}", "text": owners.tolist(), "textfont": {"size": 10}}
    return {
        "type": "heatmap",
        "z": shades.tolist(),
        "customdata": owners.tolist(),
        "hovertemplate": f"{hover}<extra></extra>",
        "colorscale": _COLOURS,
        "zmin": 0,
        "zmax": 2,
        "showscale": False,
        "xgap": gap,
        "ygap": gap,
    } | (numbered if fits else {})


def _axis(name: str, starts: np.ndarray, cell: int, length: int) -> style.Spec:
    end = min(int(starts[-1]) + cell, length)
    ticks = [*starts[:: -(-len(starts) // 4)].tolist(), end]
    title = name if end == length else f"{name}, the first {end:,} of {length:,}"
    return style.titled(title, range=[0, end], tickvals=ticks, showgrid=False, fixedrange=True)
