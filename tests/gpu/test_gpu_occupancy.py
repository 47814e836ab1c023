"""Our occupancy and card figures against the driver's. OCCUPANCY_RECORD names a JSON file for
everything that the driver said."""

import dataclasses
import itertools
import json
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import python

import workbench as wb
from workbench.cuda import cards
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.errors import EngineError, InvalidConfigError
from workbench.kernels.occupancy import occupancy
from workbench.targets import Target, architectures, host, specs

pytestmark = pytest.mark.gpu

WANTED = 120  # Configs, each with a launch unlike any before it.
BUILD_SECONDS = 4
OPS = [
    wb.ops.conv2d("1x64x56x56", "64x64x3x3", padding=1),
    wb.ops.conv2d("1x128x28x28", "256x128x1x1", strides=2, dtype="float16"),
    # With a long stride, a block stages many inputs for each output, and shared memory runs out.
    wb.ops.conv2d("1x64x224x224", "16x64x1x1", strides=8),
    wb.ops.conv2d("1x3x227x227", "96x3x11x11", strides=4),
    wb.ops.conv2d("1x96x60x60", "96x1x3x3", padding=1, groups=96),
    wb.ops.conv2d("1x128x28x28", "128x128x1x1", dtype="int8"),
    wb.ops.dense("128x768", "768x768"),
    wb.ops.dense("128x768", "768x768", "float16"),
]

# The numbers are those of cuda.h's CUfunction_attribute.
ASK_THE_DRIVER = """
    import json, os
    from ctypes import c_int, c_size_t, c_void_p
    from pathlib import Path
    from workbench.cuda.driver import DriverError, call, fetch

    ATTRIBUTES = {"max_threads": 0, "shared_bytes": 1, "local_bytes": 3, "registers": 4,
                  "max_dynamic_shared_bytes": 8, "carve_out": 9}

    def ask(cubin, name, threads, dynamic):
        image = Path(cubin).read_bytes()
        module = fetch(c_void_p, "cuModuleLoadData", image)
        function = fetch(c_void_p, "cuModuleGetFunction", module, name.encode())
        said = {key: fetch(c_int, "cuFuncGetAttribute", number, function).value
                for key, number in ATTRIBUTES.items()}
        said["shared_bytes"] += dynamic
        call("cuFuncSetAttribute", function, ATTRIBUTES["max_dynamic_shared_bytes"], dynamic)
        said["blocks"] = fetch(c_int, "cuOccupancyMaxActiveBlocksPerMultiprocessor",
                               function, threads, c_size_t(dynamic)).value
        call("cuModuleUnload", module)
        return said

    call("cuInit", 0)
    device = fetch(c_int, "cuDeviceGet", 0)
    call("cuCtxSetCurrent", fetch(c_void_p, "cuDevicePrimaryCtxRetain", device))
    answers = []
    for question in json.loads(Path(os.environ["QUESTIONS"]).read_text()):
        try:
            answers.append(ask(*question))
        except DriverError as error:
            answers.append({"error": str(error)})
    print(json.dumps(answers))
"""


def demands(launch):
    return launch.threads, launch.registers, launch.shared_bytes


def modest_configs(task):
    """Seeded random configs, less the unrolled and the huge, which are slow to build or invalid."""
    for config in task.space.sample(5000, seed=0):
        splits = [value for name, value in config.items() if name.startswith("tile_")]
        tiles = [split for split in splits if len(split) == 4]
        outputs = math.prod(virtual * inner for _, virtual, _, inner in tiles)
        threads = math.prod(split[2] for split in tiles)
        steps = math.prod(math.prod(split[1:]) for split in splits if len(split) < 4)
        small = not tiles or (outputs <= 48 and threads <= 1024 and outputs * steps <= 256)
        if small and not config.get("auto_unroll_max_step"):
            yield task, config


def build(task, config):
    """The kernel, or None if the config is invalid or slow to compile."""
    scope = client.Scope(RELAY)
    alarm = threading.Timer(BUILD_SECONDS, scope.cancel)
    alarm.start()
    try:
        with scope.current():
            return task.kernel(config)
    except (InvalidConfigError, EngineError):
        return None
    finally:
        alarm.cancel()


def varied_kernels():
    """Tasks and their kernels, from seeded random configs of each task in turn."""
    with ThreadPoolExecutor(min(host.cores(), 16)) as pool:
        tasks = [
            task for found in pool.map(lambda op: wb.extract(op, "gpu"), OPS) for task in found
        ]
        untuned = tasks[0].kernel()  # With no time limit, since it may compile the bridge.
        assert untuned.cubin, untuned.note
        samples = [itertools.islice(modest_configs(task), 60) for task in tasks]
        jobs = [job for turn in itertools.zip_longest(*samples) for job in turn if job]
        kernels, seen = [], set()
        for (task, _), kernel in zip(jobs, pool.map(lambda job: build(*job), jobs), strict=True):
            if kernel and kernel.cubin and (new := set(map(demands, kernel.launches)) - seen):
                seen |= new
                kernels.append((task, kernel))
            if len(kernels) == WANTED:
                break
        pool.shutdown(cancel_futures=True)
    return kernels


def record(**found):
    if path := os.environ.get("OCCUPANCY_RECORD"):
        card = dataclasses.asdict(cards.installed().cards[0])
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(json.dumps({"card": card, **found}))


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Each launch, with the driver's answers under "driver"."""
    record()  # The card's attributes are kept even if nothing can be built.
    folder, rows, questions = tmp_path_factory.mktemp("cubins"), [], []
    for number, (task, kernel) in enumerate(varied_kernels()):
        cubin = folder / f"{number}.cubin"
        cubin.write_bytes(kernel.cubin)
        about = {"task": task.name, "op": str(task.op), "config": kernel.config.index}
        for launch in kernel.launches:
            questions.append((str(cubin), launch.name, launch.threads, launch.dynamic_shared_bytes))
            figures = zip(("threads", "registers", "shared_bytes"), demands(launch), strict=True)
            rows.append(about | {"arch": task.target.arch, **dict(figures)})
    (folder / "questions.json").write_text(json.dumps(questions))
    out, _ = python(ASK_THE_DRIVER, QUESTIONS=folder / "questions.json")
    rows = [row | {"driver": said} for row, said in zip(rows, json.loads(out), strict=True)]
    record(rows=rows)
    return rows


def ours(row):
    return occupancy(row["arch"], row["threads"], row["registers"], row["shared_bytes"])


def test_occupancy_is_the_drivers(rows):
    assert rows
    assert [row for row in rows if ours(row).blocks != row["driver"].get("blocks")] == []


def test_the_kernels_are_many_and_varied(rows):
    assert len({(row["task"], row["op"], row["config"]) for row in rows}) >= 100
    assert len({row["task"] for row in rows}) >= 5
    assert len({ours(row).blocks for row in rows}) >= 8
    # Only where a resource is the one limit would a mistake in its rule show.
    alone = {limits[0] for row in rows if len(limits := ours(row).limited_by) == 1}
    assert alone == {"threads", "registers", "shared memory", "blocks"}


def test_the_card_is_as_its_architecture_says():
    card = cards.installed().cards[0]
    sm = architectures.ARCHITECTURES[card.capability]
    assert card.threads_per_sm == sm.warps * architectures.WARP
    assert card.blocks_per_sm == sm.blocks
    assert card.registers_per_sm == architectures.REGISTERS
    assert card.shared_bytes_per_sm == sm.shared_bytes
    assert card.reserved_shared_bytes == sm.reserved_shared_bytes


def test_the_card_is_within_a_tenth_of_its_preset(monkeypatch):
    card = cards.installed().cards[0]
    target = Target(f"cuda -arch=sm_{card.capability}", "cuda", card.name)
    read = specs.spec_for(target)
    assert read.origin.startswith("the device")
    monkeypatch.setattr(cards, "installed", cards.Driver)
    published = specs.spec_for(target)
    if published is None:
        pytest.skip(f"no preset is the {card.name}")
    assert (read.arch, read.multiprocessors) == (published.arch, published.multiprocessors)
    # Boards are clocked a little differently, and published figures are rounded.
    assert read.bytes_per_second == pytest.approx(published.bytes_per_second, rel=0.1)
    assert read.peak("float32", False) == pytest.approx(published.peak("float32", False), rel=0.1)
