import gc
import os
import random
import shutil
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings
from support import browser_path

import workbench as wb
from workbench.cuda import cards
from workbench.engine import client, interpreters, launcher, timing
from workbench.engine.seats import Seat
from workbench.runs import history
from workbench.targets import host, opencl
from workbench.tuning import options, referee

os.environ["TOPHUB_LOCATION"] = "NONE"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each child compiles the package anew.
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or each child's idle threads spin beside other tests.
launcher._SPINS = 200  # The same for a kernel's threads, in the engines and elsewhere.
os.environ["TVM_THREAD_POOL_SPIN_COUNT"] = "200"
# Compilers take and free memory all the time, and with these glibc keeps it and faults less.
_MALLOC = {"hugetlb": 1, "tcache_count": 2000, "top_pad": 2**24}
_MALLOC |= {"mmap_threshold": 2**25, "trim_threshold": 2**27}
os.environ["GLIBC_TUNABLES"] = ":".join(f"glibc.malloc.{name}={n}" for name, n in _MALLOC.items())
_PATH = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _PATH))
# A shell's background job ignores SIGINT, and so would the children that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Whether a few trials beat the untuned op is luck, which must not decide if a log has records.
history.LEAST_GAIN = 0  # test_no_loss.py puts both back.
REAL_CLEAR_RATIO = referee.CLEAR_RATIO
referee.CLEAR_RATIO = 0  # So the whole untuned op need not be built to tell.
if not cards.installed().cards:  # Only a GPU's tests care how precise a time is.
    os.environ[timing.SCALE_VARIABLE] = "0.1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # A file's tests share a process, and so do all of the browser's, with their JupyterLab.
        is_shown = item.path.parent.name == "browser"
        item.add_marker(pytest.mark.xdist_group("browser" if is_shown else item.path.stem))
        if item.name.endswith("[cuda]") and {"kind", "task"} <= {*item.fixturenames}:
            item.add_marker("gpu")


def pytest_collection_finish():
    gc.freeze()  # Every later collection would go through all that the tests have imported.


def pytest_runtest_setup(item):
    options._fresh_seeds = random.Random(item.name)  # A run with no seed draws alike each time.
    if item.get_closest_marker("gpu") and not cards.installed().cards:
        pytest.skip(f"needs a GPU: {cards.installed().problem}")
    for marker, (what, is_present) in INSTALLED_BY_MAKE.items():
        if item.get_closest_marker(marker) and not is_present():
            reason = f"needs {what}; `make test` installs it where it has the right to"
            pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


INSTALLED_BY_MAKE = {
    "browser": ("Chromium on PATH", browser_path),
    "opencl": ("an OpenCL device, such as PoCL's", opencl.installed),
    "pytorch": ("PyTorch and onnxscript", lambda: all(map(find_spec, ("torch", "onnxscript")))),
    "relax": ("the relax engine", lambda: interpreters.is_ready("relax")),
    "aarch64": (
        "qemu-user with g++-aarch64-linux-gnu",
        lambda: all(map(shutil.which, ("qemu-aarch64", "aarch64-linux-gnu-g++"))),
    ),
}


# Only these run kernels on every core. Elsewhere the other threads would just spin, on a core that
# another test is using.
_EVERY_CORE = ("gpu", "our_templates", "test_ansor", "test_contract", "test_cpu_kernels")
_EVERY_CORE += ("test_export", "test_model_references", "test_processes", "test_relax_export")
_EVERY_CORE += ("test_relax_ops",)
_ONE_THREADS_ENGINES = {}


@pytest.fixture(autouse=True, scope="module")
def kernel_threads(request):
    with pytest.MonkeyPatch.context() as patch:
        if {request.path.parent.name, request.path.stem}.isdisjoint(_EVERY_CORE):
            patch.setenv("TVM_NUM_THREADS", "1")
            patch.setattr(client, "_servers", _ONE_THREADS_ENGINES)
        yield host.kernel_threads()


@pytest.fixture(autouse=True)
def runs_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_WORKBENCH_RUNS", str(tmp_path / "runs"))
    return tmp_path / "runs"


@pytest.fixture(scope="session")
def recorded():
    """The run from an H200 that ships with the workbench."""
    return wb.replay(speed=1e9).wait()


@pytest.fixture
def builds(monkeypatch):
    """What this process has had built, by method and config. A search's own are not here."""
    called, call = [], Seat.call

    def noted(seat, sent, on_event=None):
        if sent.method.startswith("build_"):
            called.append((sent.method, sent.arguments[1]))
        return call(seat, sent, on_event)

    monkeypatch.setattr(Seat, "call", noted)
    return called


@pytest.fixture
def no_gpu():
    if cards.installed().cards:
        pytest.skip("describes a machine with no GPU")


@pytest.fixture(scope="session")
def conv_task():
    return wb.extract(wb.ops.conv2d((1, 8, 14, 14), (16, 8, 3, 3), padding=1), "cpu")[0]


_FINISHED = {}


@pytest.fixture(scope="module")
def finished(conv_task, kernel_threads, tmp_path_factory):
    """A real run on this CPU. Tests must not change its folder."""
    if kernel_threads not in _FINISHED:
        out = tmp_path_factory.mktemp("finished")
        run = conv_task.tune(trials=12, seed=0, warm_start=False, out=out)
        _FINISHED[kernel_threads] = run.wait()
    return _FINISHED[kernel_threads]
