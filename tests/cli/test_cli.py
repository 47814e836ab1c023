import json
import re
import shlex
import subprocess
import sys

import pytest

import workbench as wb
from workbench.cli import lab, main

CASE_A = "conv2d --data 1x3x227x227 --weight 96x3x11x11 --strides 4 --padding 0 --layout NCHW"
CASE_B = "conv2d --data 1x512x7x7 --weight 512x512x3x3 --padding 1"
SMALL = "dense --data 4x32 --weight 8x32"


@pytest.fixture
def command(capsys):
    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in line and out else out, err

    return run


def test_tasks(command):
    status, (task, *_), _ = command(
        f"tasks {CASE_A} --dtype float32 --target 'cuda -arch=sm_90' --json"
    )
    assert (status, task["name"], task["output_shape"]) == (0, "conv2d_nchw.cuda", [1, 96, 55, 55])
    assert task["knobs"][0] == {"name": "tile_f", "size": 224, "kind": "split"}
    assert "844,800 configs" in command(f"tasks {CASE_B} --target h100")[1]


def test_kernel(command):
    status, kernel, _ = command(f"kernel {CASE_B} --target h100 --config 7 --json")
    assert (status, kernel["task"], kernel["config"]) == (0, "conv2d_nchw.cuda", 7)
    assert "__global__" in kernel["source"]
    assert {"name", "grid", "block", "registers", "shared_bytes"} <= set(kernel["launches"][0])
    assert ".target sm_90" in command(f"kernel {CASE_B} --target h100 --show ptx")[1]
    assert ".globl" in command(f"kernel {SMALL} --target cpu --task dense_pack.x86 --show asm")[1]


def test_an_invalid_config_exits_1(command):
    status, out, err = command(f"kernel {CASE_B} --target h100 --config 844799")
    assert (status, out) == (1, "")
    assert "this GPU allows" in err


def test_tune_and_runs(command, tmp_path):
    status, result, err = command(
        f"tune {SMALL} --target cpu --trials 3 --out {tmp_path}/out --json"
    )
    assert (status, result["trials"], result["valid"]) == (0, 3, 3)
    assert result["best"]["verified"] is True
    assert result["untuned_seconds"] > 0
    assert wb.open(result["run"]).best.seconds == result["best"]["seconds"]
    assert "measured on" in err
    assert command(f"runs --dir {tmp_path} --json")[1] == [result]


def test_a_run_that_finds_nothing_exits_1(command):
    status, result, err = command(f"tune {SMALL} --target cpu --seconds 0.001 --json")
    assert (status, result["best"], result["state"]) == (1, None, "failed")
    assert "Allow more time" in err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tasks conv2d --data 1x3x8x8 --weight 8x4x3x3", "--weight: the weight has 4 input"),
        ("tasks conv2d --data -1x3x8x8 --weight 8x3x3x3", "--data: every number must be 1 or more"),
        ("tasks dense --data 8x8", "--weight"),
        ("tasks maxpool", "invalid choice"),
        (f"tasks {SMALL} --target tpu", "--target: unknown target"),
        (f"tasks {SMALL} --strides 2", "unrecognized arguments"),
        (f"tasks {CASE_B} --stride 2", "Did you mean --strides?"),
        (f"kernel {SMALL} --target 'cuda -arch=sm_999'", "--target: no CUDA card"),
        ("runs --dir nowhere", "--dir: there is no folder"),
        (f"kernel {SMALL} --target cpu --task dense", "dense_pack.x86"),
        (f"kernel {SMALL} --target cpu --config 99999999", "--config: 99999999 is outside"),
        (f"kernel {SMALL} --target cpu --show sass", "no sass"),
        (f"tune {SMALL} --target cpu --trials 0", "--trials: needs a whole number"),
        (f"tune {SMALL} --target cpu --tuner best", "--tuner: unknown tuner"),
        (f"survey {SMALL} --target cpu", "--target: a survey is of GPU kernels"),
        ("report nowhere --out nowhere.html", "does not exist"),
        (f"tune {SMALL} --target metal", "cannot run metal"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(command, line, words):
    status, out, err = command(line)
    assert (status, out) == (2, "")
    assert words in err


def test_a_survey_and_its_report(command, tmp_path):
    op = "conv2d --data 1x4x7x7 --weight 8x4x1x1 --target t4"
    status, out, _ = command(f"survey {op} --samples 3 --out {tmp_path}/survey --json")
    assert (status, out["trials"], out["best"], out["device"]) == (0, 3, None, None)
    assert out["valid"] + sum(failure["count"] for failure in out["failures"]) == 3
    line = f"report {tmp_path}/survey --out {tmp_path}/survey.html"
    assert command(line)[0] == 0
    assert "nothing timed" in (tmp_path / "survey.html").read_text()
    status, _, err = command(line)
    assert (status, "--out" in err, command(f"{line} --overwrite")[0]) == (2, True, 0)
    exact, readable = (command(f"kernel {op} {flag}")[1] for flag in ("", "--readable"))
    assert readable.count("(") < exact.count("(")


def test_doctor_tries_each_part():
    done = subprocess.run(
        [sys.executable, "-m", "workbench", "doctor", "--json"], capture_output=True
    )
    findings = {finding["name"]: finding for finding in json.loads(done.stdout)}
    assert done.returncode == 0
    assert all(findings[name]["ok"] for name in ("engine", "CPU tuning", "CUDA compiler"))
    assert findings["GPU tuning"]["ok"] or "driver" in findings["GPU tuning"]["detail"]


def test_the_notebooks_are_copied_and_edits_are_kept(tmp_path):
    lab.copy_notebooks(tmp_path)
    notebook = tmp_path / lab.FIRST_NOTEBOOK
    cell, contents = json.loads(notebook.read_text())["cells"]
    assert cell["source"][-1] == "wb.Workbench()"
    linked = sorted(set(re.findall(r"\]\((.*?)\)", "".join(contents["source"]))))
    assert linked == sorted(path.name for path in tmp_path.glob("*.ipynb") if path != notebook)
    assert len(linked) == 14
    edited, deleted = tmp_path / linked[0], tmp_path / linked[1]
    edited.write_text("mine")
    deleted.unlink()
    lab.copy_notebooks(tmp_path)
    assert (edited.read_text(), deleted.exists()) == ("mine", True)


def test_an_ops_field_takes_a_flag_that_the_command_has_too(command):
    op = "attention --query 1x2x8x32 --key 1x2x16x32 --value 1x2x16x32 --causal"
    status, (task,), _ = command(f"tasks {op} --target cpu --json")
    assert (status, task["output_shape"]) == (0, [1, 2, 8, 32])
    assert "needs --tracker" in command(f"tasks {op} --tracker-key lab")[2]
