"""A build's GPU launches, and the rest of what is read of a kernel."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from workbench.cuda import compiler, nvrtc, toolkit
from workbench.engine import wire, worker
from workbench.engine.messages import Part, TaskSpec
from workbench.errors import InvalidConfigError, UnavailableError
from workbench.kernels import Kernel, Launch
from workbench.space import Config
from workbench.targets import limits


def launch_order(name: str) -> tuple[str, int]:
    """TVM numbers a function's kernels as it meets them: f_kernel, f_kernel_1, and so on."""
    stem, _, number = name.rpartition("_")
    return (stem, int(number)) if number.isdigit() else (name, 0)


def with_report(launches: Iterable[Launch], compiled: nvrtc.Compiled | None) -> list[Launch]:
    """Adds the compiler's figures. It counts only the shared memory that is static."""
    resources, found = nvrtc.resources(compiled.log) if compiled else {}, []
    for one in launches:
        if report := resources.get(one.name):
            registers, shared, spills = report
            shared += one.dynamic_shared_bytes
            one = replace(one, registers=registers, shared_bytes=shared, spill_bytes=spills)
        found.append(one)
    return found


def exceeded(launches: Iterable[Launch], allowed: limits.Limits) -> str | None:
    """The first limit that one of them breaks, in words."""
    for one in launches:
        shared, dynamic = one.shared_bytes or one.dynamic_shared_bytes, one.dynamic_shared_bytes
        if problem := limits.exceeded(one.grid, one.block, shared, allowed, dynamic):
            return problem
    return None


def with_refusal(launches: Iterable[Launch], error: Exception | None) -> list[Launch]:
    """Padding can take shared memory over the limit. Only the compiler then says how much it is."""
    refusal = re.search(r"'(\w+)' uses too much shared data \((0x[0-9a-f]+) bytes", str(error))
    return [  # A C++ kernel's symbol holds its name after that name's length.
        replace(one, shared_bytes=int(refusal[2], 16) + one.dynamic_shared_bytes)
        if refusal and (one.name == refusal[1] or f"{len(one.name)}{one.name}" in refusal[1])
        else one
        for one in launches
    ]


def figures(launch: Launch) -> dict[str, int]:
    """What a trial keeps of its main launch."""
    names = "threads", "blocks", "registers", "shared_bytes", "spill_bytes"
    return {name: value for name in names if (value := getattr(launch, name)) is not None}


def analysed(
    launch: Launch,
    arch: str,
    source: str,
    compiled: nvrtc.Compiled | None,
    scalars: Sequence[tuple[int, int]] = (),
) -> dict[str, int]:
    """Its figures, and those of its accesses where there is machine code to read."""
    if compiled is None or toolkit.disassembler() is None:
        return figures(launch)
    texts, launch = {"cuda": source, "ptx": compiled.ptx}, replace(launch, arch=arch)
    kernel = Kernel(
        "", Config({}), (launch,), None, None, texts, compiled.cubin, scalars={launch.name: scalars}
    )
    with worker.off_the_clock(), contextlib.suppress(UnavailableError):
        return figures(launch) | kernel.behaviour().figures
    return figures(launch)


def figures_of_refused(launches: Iterable[Launch], allowed: limits.Limits) -> dict[str, int]:
    """Those of the launch that `exceeded` speaks of, so that a reason and its figures agree."""
    refused = next((launch for launch in launches if exceeded([launch], allowed)), None)
    names = ("threads", "shared_bytes", "dynamic_shared_bytes") if refused else ()
    return {name: value for name in names if (value := getattr(refused, name))}


class Reading:
    """A kernel as an engine's `read_kernel` finds it. With `ahead`, it sends each part at once."""

    def __init__(self, ahead: bool) -> None:
        self.texts: dict[str, str] = {}
        self.launches: list[Launch] = []
        self.problem: str | None = None
        self.note: str | None = None
        self.main: int | None = None
        self.cubin: bytes | None = None
        self._ahead = ahead

    def send(self, **texts: str) -> None:
        if self._ahead:
            worker.emit(Part(texts, self.problem, self.main))

    def add(self, language: str, text: str) -> None:
        self.texts[language] = text
        self.send(**{language: text})

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        """A kernel that cannot be built is still shown, as far as it got."""
        try:
            with compiler.keeping_lines():
                yield
        except UnavailableError as error:
            self.note = str(error)
        except Exception as error:
            said = str(error) if isinstance(error, InvalidConfigError) else wire.cause(error)
            self.problem = self.problem or said

    def kernel(self, task: TaskSpec, config: Config, check: bool, **more: Any) -> Kernel:
        if self.problem and (check or not self.texts):
            raise InvalidConfigError(self.problem)
        found = tuple(self.launches), self.problem, self.note, self.texts, self.cubin
        return Kernel(task["name"], config, *found, main=self.main, **more)
