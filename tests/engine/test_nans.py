"""A ReLU, a clamp, a maximum and rounding keep a NaN, with each engine and code generator."""

import json
import re
import subprocess
import sys

import emulator
import extremes
import ml_dtypes
import numpy as np
import pytest
from extremes import BITS, FORMS, A, B
from support import ROOT

from workbench.engine import interpreters, launcher

ENGINES = ["relay", pytest.param("relax", marks=pytest.mark.relax)]


def made_by(engine, kind):
    python = interpreters.python_for(engine)
    command = [python or sys.executable, extremes.__file__, engine, kind]
    variables = {"PYTHONPATH": str(ROOT)} | launcher.environment(python)
    done = subprocess.run(command, capture_output=True, env=variables)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def check(outputs):
    given = dict(zip(FORMS, np.array(outputs), strict=True))
    index = given.pop("index")
    assert np.all((index >= 1) & (index <= 6)), "a NaN must not become an index out of range"
    for name, values in given.items():
        np.testing.assert_array_equal(
            values, FORMS[name](np.maximum, np.minimum, A, B, float), name
        )


@pytest.mark.parametrize(
    ("engine", "kind"),
    [
        ("relay", "llvm"),
        pytest.param("relay", "opencl", marks=pytest.mark.opencl),
        pytest.param("relay", "cuda", marks=pytest.mark.gpu),
        pytest.param("relax", "llvm", marks=pytest.mark.relax),
        pytest.param("relax", "cuda", marks=[pytest.mark.gpu, pytest.mark.relax]),
    ],
)
def test_kernels_agree_with_numpy(engine, kind):
    found, rounded = made_by(engine, kind)
    with np.errstate(all="ignore"):
        expected = BITS.view("float32").astype(ml_dtypes.bfloat16).astype("float32")
    np.testing.assert_array_equal(rounded, [expected] * 2)
    assert len(found) >= 2
    for outputs in found:
        check(outputs)


@pytest.mark.parametrize("engine", ENGINES)
def test_cuda_compiles_for_each_type_and_agrees_with_numpy_when_emulated(engine, tmp_path):
    plain = made_by(engine, "t4")[0].replace("_ptr", "")
    parts = r'^template .*_nan.*?\n|^extern "C" [^;]*? \{$(?s:.*?)^\}\n'  # Not TVM's preamble.
    kernels = "".join(re.findall(parts, plain, re.M))
    tensors = dict(zip("ab", np.float32([A, B]), strict=True))
    tensors |= {name: np.zeros(A.size, "float32") for name in FORMS}
    calls = ""
    for name, listed in re.findall(r"(\w+_kernel\w*)\((.*)\) \{", kernels):
        given = ", ".join(
            f"(float*){tensors[one.split()[-1]].ctypes.data}" for one in listed.split(",")
        )
        calls += f"launch(1, {A.size}, 0, [] {{ {name}({given}); }});"
    source = f'#define max fmaxf\n#define min fminf\n{kernels}extern "C" void run() {{ {calls} }}'
    emulator.library(source, tmp_path / "kernels.so").run()
    check([tensors[name] for name in FORMS])
