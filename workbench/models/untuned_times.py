"""Times each layer as TVM builds it untuned."""

import dataclasses
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent import futures
from concurrent.futures import Future
from typing import TypeVar

from workbench import ops
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.engine.measurer import Measurer, for_retiming
from workbench.engine.outcome import Outcome
from workbench.models.layer import Layer
from workbench.targets import host
from workbench.targets.device import Device

_BUILD_SECONDS = 60
_AGREEING = 1.2  # Two times of one kernel are the same within this factor.
_PAUSES = (0, 0, 0.1, 0.3, 0.6)  # Seconds before each round, for a busy moment to pass.

Result = TypeVar("Result")


def awaited(job: Future[Result], cancelled: Callable[[], bool]) -> Result:
    """Its result. The wait ends in CancelledError as soon as that is not wanted."""
    while not cancelled():
        if futures.wait([job], timeout=0.05).done and not cancelled():
            return job.result()
    raise client.CancelledError("The job was cancelled.")


def untuned(measurer: Measurer, layer: Layer) -> Future[Outcome]:
    described = layer.untuned_task.for_engine()
    if layer.op and layer.is_fused:
        return measurer.check(
            described | {"implementation": None}, None, ops.pack(layer.op), keep=True
        )
    return measurer.measure(described, None, thorough=True, build_seconds=_BUILD_SECONDS)


def best_of(outcomes: Sequence[Outcome]) -> Outcome:
    """The fastest, since noise only adds time. It is steady once another bears it out."""
    timed = [(one.timing.seconds, one) for one in outcomes if one.timing]
    if not timed:
        return outcomes[-1]
    least, fastest = min(timed, key=lambda pair: pair[0])
    near = [one for seconds, one in timed if seconds <= _AGREEING * least]
    return dataclasses.replace(fastest, steady=len(near) > 1 and any(one.steady for one in near))


def each_untuned(
    layers: Sequence[Layer], devices: Sequence[Device], cancelled: Callable[[], bool]
) -> Generator[tuple[Layer, Outcome], None, None]:
    """Each layer once its time is steady, or has had every round."""
    with for_retiming(devices[0], min(host.cores(), len(layers)), RELAY) as measurer:
        yield from until_steady(layers, lambda layer: untuned(measurer, layer), cancelled)


def until_steady(
    layers: Sequence[Layer],
    measure: Callable[[Layer], Future[Outcome]],
    cancelled: Callable[[], bool],
) -> Iterator[tuple[Layer, Outcome]]:
    left: list[tuple[Layer, list[Outcome]]] = [(layer, []) for layer in layers]
    for pause in _PAUSES:
        time.sleep(pause if left else 0)
        timed, left = left, []
        jobs = [measure(layer) for layer, _ in timed]
        for (layer, outcomes), job in zip(timed, jobs, strict=True):
            outcomes.append(awaited(job, cancelled))
            if (best := best_of(outcomes)).steady or len(outcomes) == len(_PAUSES):
                yield layer, best
            else:
                left.append((layer, outcomes))
