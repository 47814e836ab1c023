"""Trials a second on 1 to 8 servers, whose measuring time is a stand-in delay.

The servers are TVM's own, on this machine, and sleep when a kernel is uploaded. The delay is no
part of any kernel's time. Those times are taken on a crowded processor, and are thrown away.
"""

import argparse
import contextlib
import functools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tvm
from tvm import rpc

import workbench as wb
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.engine.seats import Seat
from workbench.rpc.address import Address
from workbench.targets import host

OP = wb.ops.dense("48x96", "72x96")
KEY = "stand-in"
SETTLING_SECONDS = 4
MOST_BUILDS = 60  # For each core.


def delay_uploads(delay: Path) -> None:
    """Runs in a server. A trial uploads one library."""
    upload = tvm.get_global_func("tvm.rpc.server.upload")

    def slowly(name: str, data: bytearray) -> None:
        if b"/proc/cpuinfo" not in data:  # That one asks what the device is, and times nothing.
            time.sleep(float(delay.read_text() or 0))
        upload(name, data)

    tvm.register_func("tvm.rpc.server.upload", slowly, override=True)


@contextlib.contextmanager
def tracker() -> Iterator[Address]:
    command = [sys.executable, "-m", "workbench", "tracker", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield Address.of(json.loads(process.stdout.readline())["address"])
        finally:
            process.terminate()


def server(address: Address, delay: Path) -> rpc.Server:
    prepare = functools.partial(delay_uploads, delay)
    return rpc.Server(
        "127.0.0.1", key=KEY, tracker_addr=tuple(address), silent=True, server_init_callback=prepare
    )


def wait_until_free(address: Address, count: int) -> None:
    deadline = time.monotonic() + 30
    while sum(queue.free for queue in wb.tracker_keys(address)) != count:
        if time.monotonic() > deadline:
            raise SystemExit(f"Expected {count} free servers: {wb.tracker_keys(address)}")
        time.sleep(0.1)


def steady_trials(task: wb.Task, seconds: float, delay: Path) -> list[wb.Trial]:
    """Those of a run that ended within `seconds` after it had settled."""
    end = SETTLING_SECONDS + seconds
    with tempfile.TemporaryDirectory() as folder:
        run = task.tune(seconds=10 * end, seed=0, warm_start=False, out=folder)
        while run.running and run.elapsed < end:
            time.sleep(0.1)
        delay.write_text("0")  # What is left is not counted.
        run.stop()
        if run.wait().problem:
            raise SystemExit(run.problem)
        return [trial for trial in run.trials if SETTLING_SECONDS < trial.elapsed <= end]


def rate_of(trials: list[wb.Trial], servers: int) -> float:
    """Over whole rounds, since servers that start together also finish together."""
    ends = sorted(trial.elapsed for trial in trials if trial.ok)
    if (counted := (len(ends) - 1) // servers * servers) < 1:
        raise SystemExit("Too few trials ended to give a rate. Raise --seconds.")
    return counted / (ends[counted] - ends[0])


def building_rate(trials: list[wb.Trial]) -> float:
    """Compiles and links the same configs on a builder for each core, with nothing to run."""
    cores, scope = host.cores(), client.Scope(RELAY)
    sample = trials[:: max(len(trials) // (MOST_BUILDS * cores), 1)]
    waiting = iter(sample)

    def build_all(_: int) -> None:
        seat = Seat(scope)
        for trial in waiting:
            with tempfile.TemporaryDirectory() as folder:
                client.methods(seat.call).build_kernel(
                    trial.task.for_engine(), trial.config, folder, 60
                )
        seat.vacate()

    started = time.monotonic()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(build_all, range(cores)))
    return len(sample) / (time.monotonic() - started)


def report(rates: dict[tuple[float, int], float], limit: float) -> None:
    print(f"Building alone: {limit:.1f} a second on {host.cores()} cores\n")
    wholes = "Of linear | Of servers ÷ delay | Of building"
    print(f"| Stand-in delay | Servers | Trials a second | {wholes} |")
    print("| --- " * 6 + "|")
    for (delay, count), rate in sorted(rates.items()):
        fewest = min(servers for _, servers in rates)
        linear = rates[delay, fewest] / fewest * count
        shares = " | ".join(f"{rate / whole:.0%}" for whole in (linear, count / delay, limit))
        print(f"| {delay:g} s | {count} | {rate:.2f} | {shares} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--delays", type=float, nargs="+", default=[2.0, 0.25], metavar="SECONDS")
    parser.add_argument("--seconds", type=float, default=14, help="counted, for each figure")
    arguments = parser.parse_args()
    rates, tried, servers = {}, [], []
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(tracker())
        delay = Path(stack.enter_context(tempfile.TemporaryDirectory()), "delay")
        delay.write_text("0")
        for count in sorted(arguments.servers):
            while len(servers) < count:
                servers.append(server(address, delay))
                stack.callback(servers[-1].terminate)
            wait_until_free(address, count)
            task = wb.extract(OP, wb.remote(address, KEY))[0]
            for seconds in arguments.delays:
                wait_until_free(address, count)
                delay.write_text(str(seconds))
                trials = steady_trials(task, arguments.seconds, delay)
                rates[seconds, count] = rate = rate_of(trials, count)
                tried += trials
                print(f"{count} × {seconds:g} s: {rate:.2f} trials a second", file=sys.stderr)
    report(rates, building_rate(tried))


if __name__ == "__main__":
    main()
