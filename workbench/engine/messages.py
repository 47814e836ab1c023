"""What workers are asked and what they answer, as types that both sides are checked against.

`Engine` lists what any worker can be asked. The relay engine's `Methods` adds its own.
"""

import math
import platform
from dataclasses import dataclass, field
from typing import Any, TypedDict

from workbench.cuda.nvrtc import Compiled
from workbench.engine.outcome import Outcome
from workbench.engine.wire import carried
from workbench.kernels import Kernel, Launch
from workbench.ops.registry import Packed
from workbench.space import Config, Knob
from workbench.targets.device import Device


class TaskSpec(TypedDict, total=False):
    """What `Task.for_engine` gives. Each backend fills in what its workers read."""

    name: str
    args: tuple[Any, ...]
    target: str
    flop: float
    kinds: dict[str, str]  # Of each knob.
    template: str | None  # The user's own, pickled, as is their `reference`.
    reference: str | None
    epilogue: dict[str, Any] | None
    implementation: str | None  # For an untuned build. With None, Relay chooses.
    constant_weights: bool
    ansor: dict[str, Any]
    relax: dict[str, Any]
    analysed: bool  # Whether a build's figures are to include those of its accesses.
    read_seconds: float  # A limit for reading a kernel, in place of the usual one.
    rule: str  # What a config must meet, on its figures too.
    own: dict[str, Any]  # For a backend that has an engine to itself.


class About(TypedDict):
    tvm: str
    folder: str
    native_cuda: bool


@carried
@dataclass(kw_only=True)
class Built:
    """What a builder hands to a runner."""

    libraries: list[str]  # Called in turn.
    tensors: list[tuple[list[int], str]] = field(default_factory=list)  # Shapes and types.
    footprint: dict[str, int] = field(default_factory=dict)  # These three as in an Outcome.
    figures: dict[str, int] = field(default_factory=dict)
    trace: Any = None
    runs: int = 1  # How often a check calls it, at most.
    inputs: list[str] = field(default_factory=list)  # Those of a whole op that are fed to it.
    graph: str = ""  # Relay's, with the file of its `constants`.
    constants: str = ""

    @property
    def elements(self) -> int:
        return sum(math.prod(shape) for shape, _ in self.tensors)


@carried
@dataclass(kw_only=True)
class BuiltOwn(Built):
    """A user's function, with the file of what it should give, and `whose` results those are."""

    example: str
    whose: str
    is_input: list[bool]


class DeviceReport(TypedDict, total=False):
    """What a remote server has."""

    kind: str
    ordinal: int
    name: str
    memory_bytes: int | None
    processor: str  # The target of its host.
    machine_id: str | None
    is_processor: bool
    version: str  # This and the limits are a GPU's.
    threads: int
    shared_bytes: int


@carried
@dataclass
class Visit:
    """Where a runner does its work, and for how long."""

    device: Device
    seconds: float  # For one call of a kernel.
    lease_seconds: float = 0.0  # For all of it on a remote device, with the transfers.
    servers: dict[str, DeviceReport] = field(default_factory=dict)  # Those that the job has met.


@carried
@dataclass
class Absence:
    """A runner's answer where a remote device was not to be had; with no reason, it was lost."""

    reason: str | None = None
    busy: bool = False


@carried
@dataclass
class Reached:
    """From the runner of a remote device, as it gets further with a server."""

    server: str
    report: DeviceReport | None = None
    running: bool = False


@carried
@dataclass
class Part:
    """Of a kernel, ahead of the whole."""

    texts: dict[str, str]
    problem: str | None
    main: int | None


@carried
@dataclass
class Tried:
    task: int
    index: int | None  # None for the untuned kernel.
    outcome: Outcome
    predicted: float | None = None
    screened: int = 0
    skipped: list[str] = field(default_factory=list)


@carried
@dataclass
class Activity:
    text: str | None
    ready: bool = False  # A model's search says so, and then waits for `Start`.


Event = Reached | Part | Tried | Activity


@carried
@dataclass
class Drop:
    """Tells a search that a task's kernels were found to be wrong."""

    task: int


@carried
@dataclass
class Start:
    """Both are by layer."""

    untuned: list[float | None]
    ceilings: list[float | None]


@carried
@dataclass
class Lesson:
    """Trials of a saved run that is like one of a search's tasks."""

    task: int
    knobs: tuple[Knob, ...]
    indices: list[int]
    seconds: list[float]


@carried
@dataclass
class Request:
    """A search. Its caller ends the worker when the time is up."""

    tasks: list[TaskSpec]
    devices: list[Device]
    builders: int
    tuner: str
    seed: int
    seconds: float | None  # These three are what is left of the budget.
    trials: int | None
    early_stopping: int | None
    experience: list[Lesson]
    knobs: tuple[Knob, ...] = ()  # Of its only task.
    # The choices that are left to each task's knobs. Indices then count among those.
    places: tuple[tuple[tuple[int, ...], ...], ...] = ()
    held: list[int] | None = None  # The only indices that its only task has, unless it has all.
    rule: str = ""
    predicate: str | None = None  # The user's, pickled.
    untuned: int | None = None  # The task whose untuned kernel is still to be timed.
    earlier: list[Tried] = field(default_factory=list)  # The trials of a resumed run.
    shelf: str | None = None  # The folder where the caller looks for builds to time again.


class HostKernel(TypedDict, total=False):
    name: str
    buffers: list[int]  # Places among the function's arguments, and then its allocations.
    dynamic_shared_bytes: int


class Host(TypedDict):
    """A function of a library that only launches kernels."""

    allocations: list[tuple[str, int]]  # Names and bytes.
    kernels: list[HostKernel]


class CudaParts(TypedDict):
    source: str
    launches: list[Launch]
    hosts: dict[str, Host]
    problem: str | None  # Why there are no hosts.
    compiled: Compiled | None  # None where TVM compiles for itself.


@carried
@dataclass
class LibraryTensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    role: str  # "input", "output", "constant" or "inner".
    storage: int  # Tensors that share memory have the same.
    value: bytes = b""  # Of a constant.


class Written(TypedDict, total=False):
    """An export's library."""

    form: str  # "graph", "kernel" or "machine".
    objects: list[str]
    tensors: list[LibraryTensor]
    calls: list[tuple[str, list[int]]]  # Each function, with the places of its tensors.
    tolerance: float
    tvm: str
    tvm_folder: str
    python: str
    cuda: CudaParts | None
    sources: dict[str, str]


class Engine:
    """The server calls these in its workers, for `client.engine(name).method(…)`.

    With no config, a build is untuned. One that fails gives an Outcome; an exception means that
    no config is to blame. `seconds` limits a build, and `folder` takes its files.
    """

    python_version = staticmethod(platform.python_version)

    @staticmethod
    def before_forks() -> None:
        """Once, in the server itself, which has no other thread by then."""

    @staticmethod
    def about() -> About:
        raise NotImplementedError

    @staticmethod
    def prepare_cuda() -> None:
        """Before CUDA kernels are run. Says what is missing."""

    @staticmethod
    def tune(request: Request) -> None:
        """Reports each trial as an event."""
        raise NotImplementedError

    @staticmethod
    def build_kernel(
        task: TaskSpec, config: Config | None, folder: str | None, seconds: float
    ) -> Built | Outcome:
        """As it is tuned. With no folder, it is compiled for its figures alone."""
        raise NotImplementedError

    @staticmethod
    def build_op(
        task: TaskSpec, config: Config | None, op: Packed | None, folder: str, seconds: float
    ) -> Built | Outcome:
        """As a user would, for `run_op`. With no op, the task is the user's own function."""
        raise NotImplementedError

    @staticmethod
    def open_device(device: Device) -> None:
        """Ahead of a runner's first kernel."""

    @staticmethod
    def run_kernel(visit: Visit, built: Built, fastest: float | None) -> Outcome | Absence:
        """Times it, briefly if it is far slower than `fastest`."""
        raise NotImplementedError

    @staticmethod
    def run_op(visit: Visit, built: Built, op: Packed | None) -> Outcome | Absence:
        """Compares it with its reference, and times it."""
        raise NotImplementedError

    @staticmethod
    def launch_once(device: Device, built: Built) -> None:
        """For an observer, which has started this process."""
        raise NotImplementedError

    @staticmethod
    def read_kernel(
        task: TaskSpec, config: Config | None, check: bool, previews: str | None
    ) -> Kernel:
        """With `previews`, a folder that it may keep texts in, it sends each `Part` ahead."""
        raise NotImplementedError

    @staticmethod
    def nearest_valid(task: TaskSpec, knobs: list[Knob], index: int, keep: list[str]) -> int | None:
        raise NotImplementedError

    @staticmethod
    def write_objects(
        task: TaskSpec, config: Config | None, op: Packed | None, folder: str
    ) -> list[str]:
        """For `task.build`."""
        raise NotImplementedError

    @staticmethod
    def write_library(
        task: TaskSpec, config: Config | None, op: Packed | None, folder: str
    ) -> Written:
        raise NotImplementedError

    @staticmethod
    def runtime_files(kind: str) -> list[tuple[str, str]]:
        """The name and path of each library that an export for `kind` must load, in order."""
        return []
