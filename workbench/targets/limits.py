"""What one launch may ask of a GPU. Of CUDA's limits, only shared memory differs by card."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench.targets import architectures, spelling
from workbench.targets.target import Target

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_STATIC_SHARED_BYTES = architectures.MAX_STATIC_SHARED_BYTES

_DEFAULT_THREADS = 256  # TVM's, for the other kinds of GPU.
# TVM has two options for one limit, and people set either.
_THREAD_OPTIONS = ("max_num_threads", "max_threads_per_block")


class Limits(NamedTuple):
    kind: str
    threads: int
    shared_bytes: int | None  # Static and dynamic together. None where the target does not say.


CUDA = Limits("cuda", MAX_THREADS, MAX_STATIC_SHARED_BYTES)


def of(target: Target) -> Limits | None:
    """None for a processor. Other GPUs than CUDA's differ, so theirs are the target's options."""
    if not target.is_gpu:
        return None
    if target.kind in ("cuda", "nvptx"):
        return Limits("cuda", MAX_THREADS, target.max_shared_bytes)
    given = (target.option(name) for name in _THREAD_OPTIONS)
    changed = {int(value) for value in given if value} - {_DEFAULT_THREADS}
    return Limits(target.kind, min(changed, default=_DEFAULT_THREADS), target.max_shared_bytes)


def within(tvm_text: str, threads: int, shared_bytes: int) -> str:
    """The target with a device's limits as its options. A smaller limit that it sets stays.

    Give it the text as it was written: TVM's own spelling adds defaults, which would count as set.
    """
    target = spelling.parse(tvm_text)

    def least(limit: int, *names: str) -> str:
        given = (target.options.get(name, "") for name in names)
        return str(min([limit, *(int(value) for value in given if value.isdigit())]))

    shared = "max_shared_memory_per_block"
    target.options |= dict.fromkeys(_THREAD_OPTIONS, least(threads, *_THREAD_OPTIONS))
    target.options[shared] = least(shared_bytes, shared)
    return str(target)


def grid_and_block(extents: Mapping[str, int]) -> tuple[list[int], list[int]]:
    """From the lengths of the loops that are bound to blockIdx.x, threadIdx.x and so on."""
    grid, block = (
        [extents.get(f"{level}.{axis}", 1) for axis in "xyz"] for level in ("blockIdx", "threadIdx")
    )
    return grid, block


def exceeded(
    grid: Sequence[int],
    block: Sequence[int],
    shared_bytes: int = 0,
    allowed: Limits = CUDA,
    dynamic_shared_bytes: int = 0,
    at_least: bool = False,
) -> str | None:
    """The first limit that a launch breaks, in words.

    `shared_bytes` includes what is dynamic. With `at_least`, both figures are lower bounds.
    """
    if allowed.kind != "cuda":
        return _beyond_options(math.prod(block), shared_bytes, allowed, at_least)
    asked = [
        (math.prod(block), MAX_THREADS, "threads per block"),
        *((block[i], MAX_BLOCK[i], f"threads along {axis}") for i, axis in enumerate("xyz")),
        *((grid[i], MAX_GRID[i], f"blocks along {axis}") for i, axis in enumerate("xyz")),
    ]
    for amount, limit, what in asked:
        if amount > limit:
            return f"{amount:,} {what}; this GPU allows {limit:,}"
    most = _most_shared(allowed, shared_bytes, dynamic_shared_bytes, at_least)
    if shared_bytes <= most:
        return None
    problem = f"{shared_bytes:,} bytes of shared memory per block; this GPU allows {most:,}"
    if most < (allowed.shared_bytes or 0):
        problem += " in arrays of fixed size"
    return "at least " * at_least + problem


def shares(needs: Mapping[str, int], allowed: Limits) -> tuple[float, float]:
    """The threads and the shared memory that a kernel needs, each as a share of its limit."""
    shared = needs.get("shared_bytes", 0)
    most_shared = _most_shared(allowed, shared, needs.get("dynamic_shared_bytes", 0), True)
    return needs.get("threads", 0) / allowed.threads, shared / most_shared


def _most_shared(allowed: Limits, shared_bytes: int, dynamic_bytes: int, at_least: bool) -> float:
    # TVM asks the driver for more than 48 KiB only where the dynamic part alone reaches that.
    may_reach = dynamic_bytes >= (1 if at_least else MAX_STATIC_SHARED_BYTES)
    opted_in = may_reach and shared_bytes - dynamic_bytes <= MAX_STATIC_SHARED_BYTES
    if allowed.kind == "cuda" and not opted_in:
        return MAX_STATIC_SHARED_BYTES
    return allowed.shared_bytes or math.inf


def _beyond_options(threads: int, shared_bytes: int, allowed: Limits, at_least: bool) -> str | None:
    opencl = allowed.kind == "opencl"
    items, memory = ("work-items", "local") if opencl else ("threads", "shared")
    group = "work-group" if opencl else "block"
    if threads > allowed.threads:
        option = "the target's -max_num_threads"
        return f"{threads:,} {items} per {group}; {option} allows {allowed.threads:,}"
    if allowed.shared_bytes is not None and shared_bytes > allowed.shared_bytes:
        asked = "at least " * at_least + f"{shared_bytes:,} bytes of {memory} memory"
        option = "the target's -max_shared_memory_per_block"
        return f"{asked} per {group}; {option} allows {allowed.shared_bytes:,}"
    return None
