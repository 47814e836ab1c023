"""The ladder's rungs, timed beside cuBLAS."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from workbench import benching, markup, wording
from workbench.backends.autotvm.extraction import implementations
from workbench.benching.results import PYTORCH
from workbench.charts import style
from workbench.course.ladder import Ladder, Rung
from workbench.errors import EngineError
from workbench.ops import Op
from workbench.runs.metrics import METRICS

RECORDING = Path(__file__).parent / "rungs" / "climb.json"  # benchmarks/ladder.py writes it.
_COUNTERS = "global_sectors", "shared_wavefronts", "instructions_executed", "tensor_use"


@dataclass(frozen=True)
class Step:
    label: str
    dtype: str
    seconds: float
    peer_seconds: float | None  # PyTorch's for the same type, where it is installed.
    counters: Mapping[str, float]  # Empty unless they were asked for.

    @property
    def share(self) -> float | None:
        return self.peer_seconds and self.peer_seconds / self.seconds


@dataclass(frozen=True, repr=False)
class Climb:
    device: str
    flop: float
    steps: list[Step]
    is_recording: bool = False

    @property
    def caption(self) -> str:
        how = "recorded" if self.is_recording else "measured"
        return f"A product of {wording.flop(self.flop)}, {how} on {self.device}"

    def chart(self) -> style.Figure:
        def bars(dtype: str, colour: str) -> style.Spec:
            own = [one for one in self.steps if one.dtype == dtype]
            return {
                **style.BARS,
                "name": dtype,
                "x": [self.flop / one.seconds / 1e12 for one in own],
                "y": [one.label for one in own],
                "text": [" · ".join(_times(one)) for one in own],
                "marker": {"color": colour},
                "hoverinfo": "none",
            }

        layout = {
            "xaxis": style.titled("TFLOP/s", type="log", dtick=1),
            "yaxis": style.BESIDE_BARS,
            "barmode": "overlay",
            "legend": style.LEGEND,
            "margin": style.margin(right=170),
        }
        data = list(map(bars, ("float32", "float16"), style.RUN_COLOURS))
        return style.figure({"data": data, "layout": layout}, self.caption)

    def __repr__(self) -> str:
        lines = (f"{one.label}: {', '.join(_times(one))}" for one in self.steps)
        return "\n".join([self.caption, *lines])

    def _repr_html_(self) -> str:
        shown = [METRICS[name] for name in _COUNTERS if self.steps[0].counters]
        rows = (
            (
                one.label,
                wording.duration(one.seconds),
                f"{one.share:.1%}" if one.share else "",
                *(its.spell(one.counters[its.name]) for its in shown),
            )
            for one in self.steps
        )
        header = "rung", "time", "of cuBLAS", *(its.label for its in shown)
        return markup.join(markup.tag("p", self.caption), markup.table(rows, header))


def _times(step: Step) -> list[str]:
    time = wording.duration(step.seconds)
    return [time, f"{step.share:.1%} of cuBLAS"] if step.share else [time]


def climb(rungs: Iterable[Rung] | None = None, counters: bool = False) -> Climb:
    """Checks and times each rung that this machine's GPU can run. Counters take twice as long."""
    usable = [rung for rung in rungs or Ladder("gpu") if _applies(rung)]
    peers: dict[Op, float | None] = {}
    steps = []
    for rung in usable:
        trial = rung.task.measure(rung.config)
        if not (trial.verified and trial.seconds):
            raise EngineError(f"Rung {rung.number} did not pass its check: {trial.reason}")
        if rung.op not in peers:
            peers[rung.op] = _peer(rung)
        label, counts = f"{rung.number}. {rung.name}", dict(trial.profile()) if counters else {}
        steps.append(Step(label, rung.op.dtype, trial.seconds, peers[rung.op], counts))
    return Climb(usable[0].task.device_name(), usable[0].op.flop, steps)


def recorded_climb() -> Climb:
    """The whole ladder, as it was timed on an H200."""
    return replace(msgspec.json.decode(RECORDING.read_bytes(), type=Climb), is_recording=True)


def _applies(rung: Rung) -> bool:
    offered = {one.name for one in implementations(rung.op, rung.target) if one.applies}
    return rung.idea.code in offered or rung.idea.code.endswith(".cu")


def _peer(rung: Rung) -> float | None:
    """Bench times PyTorch beside at least one implementation, so it gets the last and quickest."""
    beside = [one for one in implementations(rung.op, rung.target) if one.applies][-1]
    rows = benching.bench(rung.op, rung.target, task=beside.name, runs=[])
    return next((row.seconds for row in rows if row.kind == PYTORCH), None)
