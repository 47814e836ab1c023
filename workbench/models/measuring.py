"""Times each layer as TVM builds it untuned."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future
from typing import TypeVar

from workbench.engine import client
from workbench.engine.measurer import Measurer
from workbench.engine.outcome import Outcome
from workbench.models.layer import Layer
from workbench.targets import host
from workbench.targets.device import Device

_BUILD_SECONDS = 60

Result = TypeVar("Result")


def in_order(jobs: Iterable[Future[Result]], cancelled: Callable[[], bool]) -> Iterator[Result]:
    """Each job's result. The wait ends in CancelledError as soon as it is not wanted."""
    for job in list(jobs):
        while not cancelled() and not futures.wait([job], timeout=0.05).done:
            pass
        if cancelled():
            raise client.CancelledError("The job was cancelled.")
        yield job.result()


def untuned(measurer: Measurer, layer: Layer) -> Future[Outcome]:
    described = layer._untuned_task._for_engine()
    return measurer.measure(described, None, thorough=True, build_seconds=_BUILD_SECONDS)


def each_untuned(
    layers: Sequence[Layer], devices: Sequence[Device], cancelled: Callable[[], bool]
) -> Generator[tuple[Layer, Outcome], None, None]:
    with contextlib.closing(Measurer(devices[:1], min(host.cores(), len(layers)))) as measurer:
        jobs = [untuned(measurer, layer) for layer in layers]
        yield from zip(layers, in_order(jobs, cancelled), strict=True)
