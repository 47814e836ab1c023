"""What one kernel makes of its card: occupancy, and its place on the roofline."""

from workbench import wording
from workbench.charts import style
from workbench.errors import InputError
from workbench.kernels import Kernel, Launch
from workbench.runs import Trial, explanations
from workbench.tasks import Task


def kernel_of(given: object) -> Kernel:
    if isinstance(given, Trial):
        return given.kernel
    if not isinstance(given, Kernel):
        raise InputError("kernel", f"needs a kernel or a trial, not {wording.quoted(given)}")
    return given


def occupancy(kernel: Kernel | Trial) -> style.Figure:
    """How many blocks each resource would let one SM hold. The shortest bar decides."""
    kernel = kernel_of(kernel)
    return style.figure(occupancy_spec(kernel.main_launch), f"Occupancy of {kernel.task}")


def roofline(what: Trial | Task) -> style.Figure:
    """The card's two limits, the op's intensity, and for a trial the speed that was measured."""
    if not isinstance(what, Trial | Task):
        raise InputError("what", f"needs a trial or a task, not {wording.quoted(what)}")
    task, trial = (what.task, what) if isinstance(what, Trial) else (what, None)
    return style.figure(roofline_spec(task, trial), f"Roofline of {task.op or task.name}")


def occupancy_spec(launch: Launch | None) -> style.Spec:
    if launch is None or (fill := launch.occupancy) is None:
        return style.blank("Occupancy needs a CUDA kernel that compiles.")
    names = list(fill.allowed)
    bars = {
        **style.BARS,
        "x": [fill.allowed[name] for name in names],
        "y": ["block slots" if name == "blocks" else name for name in names],
        "text": [fill.allowed[name] for name in names],
        "marker": {
            "color": [style.BEST_COLOUR if n in fill.limited_by else style.BLUE for n in names]
        },
        "hovertext": [style.text(fill.explain(name), 44) for name in names],
        "hovertemplate": "%{hovertext}<extra></extra>",
    }
    layout = {
        "xaxis": style.titled("blocks that each allows", fixedrange=True),
        "yaxis": style.BESIDE_BARS | {"autorange": "reversed", "fixedrange": True},
        "margin": style.margin(right=28),
        "annotations": [style.heading(f"Occupancy {fill.share:.0%}")],
    }
    return {"data": [bars], "layout": layout}


def roofline_spec(task: Task, trial: Trial | None) -> style.Spec:
    card = explanations.card_of(task, trial)
    if card is None or (roof := explanations.roof_of(task, card, trial)) is None:
        if card and task.op:
            return style.blank(f"No roofline: no peak is known for such {task.op.dtype} kernels.")
        return style.blank("A roofline needs an op, and a card that is named as the target.")
    low, high = min(roof.ridge, roof.intensity) / 12, max(roof.ridge, roof.intensity) * 12
    limits = f"{wording.flop(roof.peak)}/s, {roof.bytes_per_second / 1e9:,.0f} GB/s"

    def trace(name: str, x: list[float], flops: list[float], **looks: object) -> style.Spec:
        hover = "%{y:,.3~r} TFLOP/s at %{x:,.3~r} FLOP a byte<extra></extra>"
        y = [rate / 1e12 for rate in flops]
        return {"type": "scatter", "name": name, "x": x, "y": y, "hovertemplate": hover, **looks}

    hollow = {"symbol": "circle-open", "size": 10, "color": style.BLUE, "line": {"width": 2}}
    corners = [low * roof.bytes_per_second, roof.peak, roof.peak]
    rates = [*corners, trial.flops if trial and trial.flops else roof.peak]
    data = [
        trace(limits, [low, roof.ridge, high], corners, mode="lines", line={"color": style.BLUE}),
        trace("this op at most", [roof.intensity], [roof.ceiling], mode="markers", marker=hollow),
    ]
    if trial and trial.flops:
        dot = {"size": 10, "color": style.BEST_COLOUR}
        data.append(trace("measured", [roof.intensity], [trial.flops], mode="markers", marker=dot))
    corner = {"x": 1, "xanchor": "right", "y": 0.02, "yanchor": "bottom", "font": {"size": 11}}
    layout = {
        "xaxis": style.titled(
            f"FLOP for each {'measured ' * bool(trial and trial.counters)}byte",
            **style.log_axis([low, high], most=7),
        ),
        "yaxis": style.titled("TFLOP/s", **style.log_axis(rates)),
        "legend": corner | {"bgcolor": "rgba(0, 0, 0, 0)"},
        "margin": style.margin(),
        "annotations": [style.heading(f"Roofline of the {card.name}")],
    }
    return {"data": data, "layout": layout}
