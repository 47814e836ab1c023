from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from workbench import markup, upward, wording
from workbench.cuda.counters import Counters
from workbench.engine.outcome import State, Timing
from workbench.kernels import Kernel
from workbench.kernels.occupancy import Occupancy, occupancy
from workbench.space import Config
from workbench.space.knob import spelled
from workbench.tasks import Task

if TYPE_CHECKING:
    from workbench.runs.history import History
    from workbench.runs.run import Run


@dataclass(frozen=True, repr=False, slots=True)
class Trial:
    """One config that was tried. A failure is a `state` with a `reason`, and has no `seconds`."""

    number: int  # Its place in `Run.trials`.
    task: Task
    config: Config
    state: State
    reason: str | None
    timing: Timing | None
    elapsed: float  # Seconds from the start of the run to the end of this trial.
    cost: float  # Seconds that it took to build and run.
    verified: bool | None = None  # Whether a real build matched numpy; None until checked.
    op_timing: Timing | None = None  # That build's time, with any change of layout included.
    retimed: bool = False
    # Of the CUDA kernel that is tuned: threads, blocks, registers, shared_bytes and spill_bytes.
    figures: Mapping[str, int] = field(default_factory=dict, hash=False)
    predicted: float | None = None  # The seconds that the tuner's model expected beforehand.
    by_hand: bool = False
    server: str | None = None  # The HOST:PORT of the remote device that it ran on.
    trace: Any = field(default=None, compare=False)  # For MetaSchedule's database.
    counters: Counters | None = field(default=None, compare=False)  # Once it has been profiled.
    history: "History | None" = field(default=None, compare=False)

    @property
    def run(self) -> "Run | None":
        return self.history.run if self.history else None

    @property
    def is_analysed(self) -> bool:
        """Whether its figures include those of its accesses."""
        return not self.figures.keys().isdisjoint(("instructions", "sector_excess"))

    def profile(self) -> Counters:
        """Hardware counters of its main launch. They are read once, and stored with its run."""
        return upward.observers.profile(self)

    @property
    def ok(self) -> bool:
        return self.state is State.OK

    @property
    def failed(self) -> bool:
        """A survey's valid sample has no time, yet has not failed."""
        return self.state not in (State.OK, State.COMPILED)

    @property
    def occupancy(self) -> Occupancy | None:
        needed = ("threads", "registers", "shared_bytes")
        if not self.figures or not all(name in self.figures for name in needed):
            return None
        if (arch := self.task.target.arch) is None:
            return None
        return occupancy(arch, *(self.figures[name] for name in needed))

    @property
    def seconds(self) -> float | None:
        return self.timing.seconds if self.ok and self.timing else None

    @property
    def flops(self) -> float | None:
        """Operations per second, counted as the direct algorithm does them."""
        return self.task.flop / self.seconds if self.seconds and self.task.flop else None

    @property
    def bytes_per_second(self) -> float | None:
        """The speed of a kernel that has little or no arithmetic, such as a norm or a copy."""
        moved = self.task.moved_bytes
        return moved / self.seconds if self.seconds and moved else None

    @property
    def kernel(self) -> Kernel:
        """Generated on first use. A config that cannot run has its reason in `kernel.problem`."""
        return self.task.kernel_of_trial(self.config)

    @property
    def result(self) -> str:
        if self.seconds:
            return wording.duration(self.seconds)
        return f"{self.state.label}: {self.reason}" if self.reason else self.state.label

    def __repr__(self) -> str:
        return f"<Trial {self.number}: {self.result}>"

    def _repr_html_(self) -> str:
        title = markup.tag("b", f"Trial {self.number}")
        line = markup.tag("p", title, f" · {self.task.label} · {self.result}")
        words = self.task.space.explain(self.config)
        values = ((name, spelled(value)) for name, value in self.config.items())
        rows = (
            (name, raw, words.get(name, raw) if words.get(name) != raw else "")
            for name, raw in values
        )
        return markup.join(line, markup.table(rows, ("knob", "value", "")))
