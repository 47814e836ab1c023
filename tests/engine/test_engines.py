"""Installing the relax engine and choosing a Python, with real pip and real processes.

Locks here name one tiny wheel in a local folder. Where it has to load, it borrows the real engine.
"""

import hashlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import PATIENCE, ROOT, alive, python, start_python, until

import workbench as wb
from workbench import cli, folders
from workbench.cli import doctor
from workbench.engine import client, installer, interpreters, pins, pip_output

REAL = interpreters.python_for("relax") if interpreters.is_ready("relax") else None
DENSE = ["dense", "--data", "8x64", "--weight", "32x64", "--target", "cpu"]
WITH_LOCK = """
import os, pathlib, sys
import workbench as wb
from workbench import cli
from workbench.engine import pins
pins.LOCK = pathlib.Path(os.environ["LOCK"])
"""


@pytest.fixture(autouse=True)
def nothing_installed(tmp_path, monkeypatch):
    (tmp_path / "index").mkdir()
    monkeypatch.setenv("TVM_WORKBENCH_ENGINES", str(tmp_path / "the engines"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))
    for engine in ("RELAY", "RELAX"):
        monkeypatch.delenv(f"TVM_WORKBENCH_{engine}_PYTHON", raising=False)
    # Other tests' relax server would answer in place of the Python under test.
    running = client._servers.pop("relax", None)
    yield
    if running:
        client._servers["relax"] = running


@pytest.fixture
def lock(tmp_path, monkeypatch):
    """Writes a wheel of these files, and makes it all that the engine is pinned to."""

    def write(files=None):
        wheel = tmp_path / "index/tiny-1-py3-none-any.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            for name, text in {
                "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
                "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
                "tiny-1.dist-info/RECORD": "",
                **(files or {}),
            }.items():
                archive.writestr(name, text)
        path = tmp_path / "lock.txt"
        path.write_text(f"tiny==1 --hash=sha256:{hashlib.sha256(wheel.read_bytes()).hexdigest()}\n")
        monkeypatch.setattr(pins, "LOCK", path)
        monkeypatch.setenv("LOCK", str(path))
        return wheel

    return write


@pytest.fixture
def working_lock(lock, tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text(f"[install]\nuser = yes\ntarget = {tmp_path}/elsewhere\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    ask = "import sysconfig; print(sysconfig.get_path('purelib'))"
    lock({"real.pth": subprocess.check_output([REAL, "-c", ask], text=True)})


@pytest.fixture
def stuck_lock(lock, tmp_path):
    """pip waits for ever to read this one."""
    lock()
    os.mkfifo(tmp_path / "never")
    pins.LOCK.write_text("-r never\n")


def environments():
    return [one for one in folders.engines().glob("*") if one.is_dir()]


def pips(parent):
    """The guard and its pip, once both run."""
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        try:
            found += [child] * ("--require-hashes" in child.cmdline())
        except psutil.Error:
            continue
    return found if len(found) > 1 else []


def command(*words):
    whole = [sys.executable, "-m", "workbench", *map(str, words)]
    done = subprocess.run(whole, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert "Traceback" not in done.stderr
    return done


def bare_python(folder, *packages):
    """A Python with nothing but empty packages of these names."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for package in packages:
        (site / package).mkdir(parents=True)
        (site / package / "__init__.py").touch()
    return folder / "bin/python"


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_the_lock_agrees_with_pyproject():
    tomllib = pytest.importorskip("tomllib" if sys.version_info >= (3, 11) else "tomli")
    group = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["relax"]
    text = pins.LOCK.read_text()
    entries = [entry.split("--hash=sha256:") for entry in text.replace("\\\n", "").splitlines()]
    assert all(hashes for _, *hashes in entries)
    assert "://" not in text
    locked = [Requirement(pin.strip()) for pin, *_ in entries]
    for system in ("linux", "darwin"):
        for minor in range(10, 15):
            place = {"sys_platform": system, "python_full_version": f"3.{minor}.0"}
            versions = {
                canonicalize_name(one.name): str(one.specifier).removeprefix("==")
                for one in locked
                if not one.marker or one.marker.evaluate(place)
            }
            for wanted in map(Requirement, group):
                if not wanted.marker or wanted.marker.evaluate(place):
                    assert versions[wanted.name] in wanted.specifier, "run `make lock`"


@pytest.mark.parametrize(
    ("place", "named"),
    [
        (((3, 10), "linux", "aarch64", "2.28"), None),
        (((3, 14), "darwin", "arm64", "12"), None),
        (((3, 15), "linux", "x86_64", "2.36"), "this is 3.15"),
        (((3, 12), "darwin", "x86_64", "14.1"), "darwin on x86_64"),
        (((3, 12), "darwin", "arm64", "11.7.1"), "macOS 12.0"),
        (((3, 12), "linux", "x86_64", "2.17"), "glibc 2.28"),
        (((3, 12), "linux", "x86_64", ""), "has none"),
    ],
)
def test_where_the_wheels_run(place, named):
    assert named in pins.obstacle(*place) if named else pins.obstacle(*place) is None


def test_another_platform_and_a_small_disk_are_refused_before_pip_starts(monkeypatch):
    steps = []
    monkeypatch.setattr(pins, "DISK_BYTES", 2**60)
    with pytest.raises(wb.UnavailableError, match="Make room, or set TVM_WORKBENCH_ENGINES"):
        installer.install("relax", lambda *step: steps.append(step))
    monkeypatch.setattr("platform.machine", lambda: "riscv64")
    with pytest.raises(wb.UnavailableError, match="on riscv64"):
        installer.install("relax", lambda *step: steps.append(step))
    assert steps == environments() == []


def test_a_folder_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TVM_WORKBENCH_ENGINES", str(tmp_path / "file/engines"))
    with pytest.raises(wb.UnavailableError, match=r"Cannot write in .*file/engines"):
        wb.install_engine("relax")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (Path.unlink, "index lacks a pinned wheel"),
        (lambda wheel: wheel.write_bytes(b"x" + wheel.read_bytes()), "not the file that was pin"),
        (lambda wheel: None, "does not load: .* has no TVM"),
    ],
    ids=["absent", "altered", "unloadable"],
)
def test_a_failed_install_says_why_and_leaves_nothing(lock, spoil, cause):
    spoil(lock())
    with pytest.raises(wb.UnavailableError, match=f"{cause}.*engine install relax"):
        installer.install("relax")
    assert environments() == []
    assert not interpreters.is_ready("relax")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("ERROR: Could not install packages: [Errno 28] No space left on device", "disk is full"),
        (
            "WARNING: Retrying after connection broken by 'NewConnectionError'\n"
            "ERROR: No matching distribution found for apache-tvm",
            "Check the network",
        ),
        ("created successfully because ensurepip is not\navailable.", "apt install python3-venv"),
        ("Collecting a\nERROR: Something new\nhint: see above", "ERROR: Something new"),
    ],
)
def test_causes_in_pips_output(output, cause):
    assert cause in pip_output.cause(output)


def test_progress_follows_pips_output_and_the_bytes(tmp_path):
    with (tmp_path / "a.whl").open("wb") as wheel:
        wheel.truncate(pins.DOWNLOAD_BYTES // 2)
    output = "  Downloading apache_tvm-1-py3.whl (100 MB)\n  Downloading scipy-1.whl.metadata\n"
    text, share = pip_output.progress(output, tmp_path, tmp_path / "lib")
    assert (text.partition(":")[0], share) == ("Downloading apache-tvm", 0.35)
    output += "Installing collected packages: apache-tvm\n"
    assert pip_output.progress(output, tmp_path, tmp_path / "lib") == ("Unpacking: 0 B", 0.7)


def test_cancelling_ends_pip(stuck_lock):
    seen = []
    with pytest.raises(client.CancelledError, match="To try again"):
        installer.install("relax", cancelled=lambda: bool(seen.extend(pips(os.getpid())) or seen))
    until(lambda: not any(map(alive, seen)))
    assert environments() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_install_ends_pip_and_leaves_nothing(stuck_lock, number):
    process = start_python(WITH_LOCK + "sys.exit(cli.main(['engine', 'install', 'relax']))")
    started = until(lambda: pips(process.pid))
    assert environments()
    assert not interpreters.is_ready("relax")
    process.send_signal(number)
    _, err = process.communicate()
    until(lambda: not any(map(alive, started)))
    assert environments() == []
    if number == signal.SIGINT:
        assert process.returncode == 130
        assert "To try again" in err


@pytest.mark.relax
def test_two_installs_at_once_make_one_and_clear_out_the_old(working_lock):
    old, half = folders.engines() / f"relax-py3.11-x86_64-{'0' * 12}", interpreters.environment()
    for file in (old / interpreters.PROVEN, half / "leftover", folders.engines() / "relax-mine/a"):
        file.parent.mkdir(parents=True)
        file.touch()
    steps = [[], []]
    with ThreadPoolExecutor() as pool:
        made = set(pool.map(lambda s: installer.install("relax", lambda *a: s.append(a)), steps))
    assert made == {half}
    assert {*environments()} == {half, folders.engines() / "relax-mine"}
    assert not (half / "leftover").exists()
    worker, waiter = sorted(steps, key=lambda one: one[0][1] is None)
    assert {text for text, _ in waiter} == {"Waiting for another install", "Installed"}
    shares = [share for _, share in worker]
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert installer.install("relax", lambda *_: pytest.fail("it is there")) == half
    assert json.loads(command("engine", "remove", "relax", "--json").stdout)["removed"] == [
        str(half)
    ]
    assert not interpreters.is_ready("relax")


@pytest.mark.relax
def test_a_running_process_can_use_what_it_has_just_installed(working_lock):
    code = """
op = wb.ops.dense("8x64", "32x64")
try:
    wb.extract(op, "cpu", engine="relax")
except wb.UnavailableError as error:
    print(error)
wb.install_engine("relax")
print(len(wb.extract(op, "cpu", engine="relax")))
"""
    out, err = python(WITH_LOCK + code)
    assert re.search(r"MiB.*engine install relax.*wb.install_engine.*\n1\n", out)
    assert "100%" in err


@pytest.mark.parametrize("answer", ["y", "n", "", None])
def test_a_command_installs_only_for_a_yes_on_a_terminal(lock, answer):
    lock().unlink()  # So that an install shows, as a failure.
    code = WITH_LOCK + "from workbench.cli import engines; engines.ensure('relax')"
    if answer is None:
        done = subprocess.run([sys.executable, "-c", code], input=b"y\n", capture_output=True)
        said = done.stderr
    else:
        ours, theirs = pty.openpty()
        os.write(ours, f"{answer}\n".encode())
        subprocess.run([sys.executable, "-c", code], stdin=theirs, stderr=theirs, timeout=PATIENCE)
        said = b""
        while b"UnavailableError: " not in said:
            said += os.read(ours, 2**16)
        os.close(ours), os.close(theirs)
    assert (b"Install it now?" in said) == (answer is not None)
    assert folders.engines().exists() == (answer == "y")


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda at: at, "does not exist"),
        (lambda at: at.mkdir() or at, "is a folder"),
        (lambda at: script(at, "no program"), "cannot be run"),
        (lambda at: script(at, "#!/bin/sh\n"), "Is it a Python interpreter?"),
        (bare_python, "has no TVM"),
        (lambda at: bare_python(at, "tvm", "tvm/relay"), "another generation of TVM"),
        (lambda at: bare_python(at, "tvm", "tvm/s_tir", "numpy"), "psutil, cloudpickle, xgboost"),
    ],
    ids=["absent", "folder", "text", "silent", "bare", "generation", "packages"],
)
def test_an_unfit_python_is_named_at_use_and_never_remembered(make, named, tmp_path, monkeypatch):
    path = make(tmp_path / "theirs")
    done = command("engine", "use", "relax", path)
    assert (done.returncode, interpreters.own("relax")) == (2, None)
    assert named in done.stderr

    monkeypatch.setenv("TVM_WORKBENCH_RELAX_PYTHON", str(path))
    with pytest.raises(wb.UnavailableError, match="unset TVM_WORKBENCH_RELAX_PYTHON") as raised:
        client.engine("relax").about()
    assert named in str(raised.value)


def test_relay_tunes_in_another_python_behind_a_script(tmp_path):
    theirs = bare_python(tmp_path / "theirs")
    # With no exec, so that the script stays between the workbench and its server.
    text = f"#!/bin/sh\necho >> {tmp_path}/calls\nPYTHONPATH={sysconfig.get_path('purelib')} "
    wrapper = script(tmp_path / "wrapper", f'{text}{theirs} "$@"\nexit $?\n')
    assert "TVM 0.19" in command("engine", "use", "relay", wrapper).stdout
    assert json.loads(command("engine", "list", "--json").stdout)[0]["python"] == str(wrapper)
    done = command("tune", *DENSE, "--trials", 2, "--json")
    assert json.loads(done.stdout)["best"]["verified"]
    assert (tmp_path / "calls").read_text() == "\n\n"

    wrapper.unlink()
    for words in (["tasks", *DENSE], ["serve", "--device", "cpu", "--port", 0]):
        assert "engine use relay --default" in command(*words).stderr
    command("engine", "use", "relay", "--default")
    assert interpreters.python_for("relay") is None


def test_a_function_is_not_sent_to_another_minor_version(monkeypatch):
    def doubled():
        from tvm import te

        data = te.placeholder((8,))
        return [data, te.compute((8,), lambda i: data[i] * 2)]

    monkeypatch.setattr("platform.python_version", lambda: "3.99.0")
    with pytest.raises(wb.WorkbenchError, match=r"from Python 3\.99 to an engine") as raised:
        wb.extract(doubled, "cpu")
    assert "raised" not in str(raised.value)


def test_the_rest_works_with_relax_absent():
    relay, relax = json.loads(command("engine", "--json", "list").stdout)
    assert (relay["ready"], relax["ready"]) == (True, False)
    assert command("tasks", *DENSE).returncode == 0
    refused = command("tasks", *DENSE, "--engine", "relax")
    assert refused.returncode == 2
    assert "engine install relax" in refused.stderr
    assert not folders.engines().exists()


def test_doctor_tunes_and_passes_with_relax_broken(monkeypatch, capsys):
    quick = ("engine", "CPU tuning", "relax engine", "relax on a GPU")
    monkeypatch.setattr(doctor, "_CHECKS", {name: doctor._CHECKS[name] for name in quick})
    bare_python(interpreters.environment())
    (interpreters.environment() / interpreters.PROVEN).touch()
    assert cli.main(["doctor", "--json"]) == 0
    findings = {finding["name"]: finding for finding in json.loads(capsys.readouterr().out)}
    assert findings["CPU tuning"]["ok"]
    assert sys.executable in findings["engine"]["detail"]
    assert re.search("has no TVM.*engine remove relax", findings["relax engine"]["detail"])

    shutil.rmtree(interpreters.environment() / "bin")  # As when its base Python is removed.
    assert not interpreters.is_ready("relax")
