import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

import workbench as wb

PATIENCE = int(os.environ.get("TEST_PATIENCE", 120))  # Seconds. Lower it when debugging.
ROOT = Path(__file__).parents[1]
CASE_A = wb.ops.conv2d((1, 3, 227, 227), (96, 3, 11, 11), strides=4)
CASE_B = wb.ops.conv2d((1, 512, 7, 7), (512, 512, 3, 3), padding=1)


def until(condition, seconds=PATIENCE):
    """Asks less often as time goes on, since asking a browser or a kernel takes their core."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, "the condition never came true"
        time.sleep(min(0.02 + waited / 20, 0.15))
    return value


def browser_path():
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def start_python(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def python(code, **environment):
    """Runs code in a fresh interpreter, and returns its output and its errors."""
    process = start_python(code, **environment)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out, err


def stock_choice(run):
    """The task and the config index that stock TVM takes from the run's log."""
    import tvm
    from tvm import autotvm

    history = autotvm.apply_history_best(str(run.log))
    target = tvm.target.Target(run.tasks[0].target.tvm)
    found = {
        task.name: history._query_inside(target, (task.name, *task.args)) for task in run.tasks
    }
    _, name, index = min((c.cost, name, c.index) for name, c in found.items() if c is not None)
    return name, index


def shares_a_core(process):
    """Whether its main thread may run where another is bound, which would halve both."""
    others = [os.sched_getaffinity(one.id) for one in process.threads() if one.id != process.pid]
    assert others, "its kernels have one thread"
    return any(len(cores) == 1 and cores <= set(process.cpu_affinity()) for cores in others)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
