"""Times an op in PyTorch, by the code that times TVM's kernels. It runs in a process of its own."""

import contextlib
import importlib
import math
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from workbench import ops
from workbench.cuda.timer import graph_timer
from workbench.engine import launcher, timing, wire, worker
from workbench.engine.outcome import Outcome, State, Timing
from workbench.errors import UnavailableError
from workbench.ops import comparison, number_types
from workbench.ops.registry import Packed
from workbench.targets import host
from workbench.targets.device import Device


class _WallClock:
    name = "wall-clock"
    first_counts_from = timing.SLOW
    most_calls = 100_000

    def warm_up(self, launch: Callable[[], object]) -> None:
        launch()

    def sample(self, launch: Callable[[], object], calls: int, repeats: int) -> list[float]:
        def once() -> float:
            started = time.perf_counter()
            for _ in range(calls):
                launch()
            return (time.perf_counter() - started) / calls

        return [once() for _ in range(repeats)]


def load(device: Device) -> str:
    """Returns PyTorch's version."""
    # Pinned, as TVM's threads are. Two that share a core spin on each other for milliseconds.
    os.environ.setdefault("OMP_PROC_BIND", "true")
    os.environ.setdefault("OMP_PLACES", "cores")
    torch = importlib.import_module("torch")
    launcher.end_imports()
    if device.kind == "cuda" and not torch.cuda.is_available():
        raise UnavailableError(f"PyTorch {torch.__version__} cannot use this GPU")
    torch.set_num_threads(host.kernel_threads())
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    return str(torch.__version__)


@contextlib.contextmanager
def _timer(torch: Any, device: Device) -> Iterator[timing.Timer]:
    if device.kind == "cpu":
        yield _WallClock()
        return
    torch.cuda.set_device(device.ordinal)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.zeros(1, device="cuda")  # Makes the context that the timer's events belong to.
        yield graph_timer(stream.cuda_stream, device.cold_cache)


def _to_torch(torch: Any, array: Any) -> Any:
    if array.dtype.name == "bfloat16":  # PyTorch takes only numpy's own types.
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def _bound(op: ops.Op, expected: Any) -> float:
    """PyTorch rounds to the op's type after each step, and cuBLAS each part of a divided sum."""
    largest = 4 * comparison.root_mean_square(expected) + math.sqrt(op.sum_length)
    return comparison.tolerance(op, expected) + 2 * number_types.epsilon(op.dtype) * largest


def time_op(where: Device, op: Packed, seconds: float) -> Outcome:
    torch, whole = sys.modules["torch"], ops.unpack(op)
    inputs, expected = comparison.example(whole)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = whole.allows_tf32
    try:
        with worker.time_limit(wall_seconds=seconds), _timer(torch, where) as timer:
            launch = whole.in_torch(torch, *(_to_torch(torch, x).to(where.kind) for x in inputs))
            for _ in range(2 * (where.kind == "cuda")):  # cuDNN tries out its algorithms.
                launch()
            actual, bound = launch().double().cpu().numpy(), _bound(whole, expected)
            if problem := comparison.difference(actual, expected, bound, "numpy's"):
                return Outcome(State.WRONG, problem)
            samples, name = timing.take(timer, launch, timing.windows_for(where.kind), math.inf)
    except NotImplementedError as error:
        return Outcome(State.INVALID, str(error).split("\n")[0][:200])
    except Exception as error:
        return Outcome(State.RUN_ERROR, wire.cause(error))
    return Outcome(State.OK, timing=Timing(tuple(samples), name, "op", where.name))


if __name__ == "__main__":
    channel = wire.Channel(socket.socket(fileno=int(sys.argv[1])))
    with contextlib.suppress(EOFError, OSError):
        worker.serve(channel, SimpleNamespace(load=load, time_op=time_op))
