"""Whether an op fits a target and its devices. Every backend asks before it takes the op."""

import math
from collections.abc import Sequence

from workbench import wording
from workbench.errors import InputError
from workbench.ops import Op
from workbench.ops.fused import Fused
from workbench.targets import Target, host
from workbench.targets.device import Device, check_dtype
from workbench.tasks import target_resolver
from workbench.tasks.devices import devices_of

MAX_ELEMENTS = 2**31 - 1
# Checking holds the tensors several times over, and numpy's copies of them in float64.
_CHECK_MEMORY_FACTOR = 8


def target_holding(op: Op, target: object) -> Target:
    check_op(op)
    resolved = target_resolver.resolve(target)
    check_size(op, resolved.memory_bytes, resolved.label)
    return resolved


def target_for(op: Op, target: object) -> Target:
    """For the relay engine, whose TVM cannot use every instruction."""
    return target_resolver.fit_for(target_holding(op, target), op.dtype)


def devices_for(
    op: Op | None, target: Target, gpus: Sequence[int] | None, cold_cache: bool = False
) -> list[Device]:
    """The devices that will time and check `op`, provided that it fits them."""
    devices = devices_of(target, gpus, cold_cache)
    if op:
        check_dtype(devices[0], op.dtype)
        check_size(op, devices[0].memory_bytes, devices[0].name)
        room = host.memory_bytes() // _CHECK_MEMORY_FACTOR
        check_size(op, room, "part of this machine's memory that checking leaves them")
    return devices


def check_op(op: object) -> None:
    if hasattr(op, "for_engine"):
        raise InputError("op", "this is a task already; to tune it, call task.tune()")
    if not isinstance(op, Op):
        raise InputError("op", f"needs an op such as wb.ops.conv2d(…), not {wording.quoted(op)}")


def check_one_schedule(op: Op, searcher: str) -> None:
    """For a searcher that sketches one kernel of an op, and leaves the rest untuned."""
    if isinstance(op, Fused):
        why = f"{searcher} schedules one kernel, and TVM computes {op.name} in several"
        raise InputError("tuner", f"{why}. The tuner fast takes it as one")


def check_size(op: Op, memory_bytes: int | None, device: str) -> None:
    sizes = op.tensor_bytes
    largest = max(sizes, key=sizes.__getitem__)
    field = largest if largest in op.inputs else next(iter(op.inputs))
    if memory_bytes is not None and sum(sizes.values()) > memory_bytes:
        raise InputError(
            field,
            f"the tensors need {wording.size(sum(sizes.values()))} of memory "
            f"({wording.size(sizes[largest])} for the {largest}), "
            f"and the {device} has {wording.size(memory_bytes)}",
        )
    for name, (shape, _) in op.tensors.items():
        if math.prod(shape) > MAX_ELEMENTS:
            raise InputError(
                field,
                f"the {name} has {math.prod(shape):,} elements ({wording.size(sizes[name])} of "
                f"memory), and TVM's templates index at most {MAX_ELEMENTS:,}",
            )
