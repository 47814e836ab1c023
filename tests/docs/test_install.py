"""The package as others get it, used from outside the checkout."""

import json
import os
import subprocess
import sys
import venv
import zipfile

import pytest
from support import ROOT

from workbench.engine import pins, timing

pytestmark = [pytest.mark.install, pytest.mark.timeout(1800)]

MAIN_JOB = """
import json, pathlib, workbench as wb
from workbench.cli import lab
op = wb.ops.dense("8x64", "32x64")
run = wb.tune(op, "cpu", trials=8).wait()
lab.copy_notebooks(pathlib.Path("copied"))
wb.Workbench(), wb.charts.progress(run), run.to_dataframe()
print(json.dumps({
    "from": wb.__file__,
    "verified": run.best.verified,
    "registers": wb.extract(op, "h100")[0].kernel().launches[0].registers > 0,
    "recording": wb.replay(speed=1000).wait().best.verified,
    "notebook": pathlib.Path("copied/workbench.ipynb").exists(),
}))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_does_the_main_job(source, environment, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
        (package,) = tmp_path.glob("*.whl")
        with zipfile.ZipFile(package) as wheel:
            assert wheel.read("workbench/engine/relax.txt") == pins.LOCK.read_bytes()
    elif (ROOT / ".git").exists():
        package = f"git+file://{ROOT}"
    else:
        pytest.skip("this is not a git checkout")
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    run(*pip, "uninstall", "-y", "tvm-workbench")
    run(*pip, "install", "--no-compile", package)  # Most of those files are never imported.

    # A cache of its own, so that the bridge is built from the installed source.
    variables = os.environ | {"TVM_WORKBENCH_CACHE": str(environment / "cache"), "PYTHONPATH": ""}
    variables.pop(timing.SCALE_VARIABLE, None)
    printed = run(environment / "bin/python", "-c", MAIN_JOB, cwd=tmp_path, env=variables)
    result = json.loads(printed)
    assert result.pop("from").startswith(str(environment))
    assert result == dict.fromkeys(["verified", "registers", "recording", "notebook"], True)
    assert "doctor" in run(environment / "bin/tvm-workbench", "--help", cwd=tmp_path)
