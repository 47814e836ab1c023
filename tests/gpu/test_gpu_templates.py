"""The workbench's own CUDA templates, on a real GPU."""

import contextlib
import json
import random
import shutil
import subprocess

import pytest
import ragged
from support import ROOT, python

import workbench as wb
from workbench import ops, templates
from workbench.engine.interpreters import RELAY
from workbench.engine.measurer import Measurer
from workbench.exporting import library, programs
from workbench.targets import host
from workbench.tasks import target_resolver
from workbench.tasks.devices import devices_of

pytestmark = pytest.mark.gpu

OWN_BUILDS = f"""
import sys; sys.path.insert(0, {str(ROOT / "tests")!r})
from template_builds import *
target = wb.extract(wb.ops.dense("1x1", "1x1"), "gpu")[0].target.tvm
"""
# Random draws seldom make these valid.
RARE = [{}, {}, {"copy": "tma"}, {"copy": "tma", "cluster": 2}, {"persistent": 114}, {"split": 16}]


def _needs(template):
    if problem := templates.OFFERS[f"dense_{template}.workbench"].unmet(
        "float32", target_resolver.resolve("gpu")
    ):
        pytest.skip(problem)


@pytest.mark.parametrize("seed", range(4))
def test_random_configs_match_numpy_on_ragged_shapes(seed):
    rng, checks = random.Random(seed), []
    devices = devices_of(target_resolver.resolve("gpu"))
    with contextlib.closing(Measurer(devices, min(host.cores(), 4), engine=RELAY)) as measurer:
        for _ in range(20):
            for task in ragged.ours(op := ragged.op(rng), "gpu"):
                config = ragged.config(rng, task, **rng.choice(RARE))
                check = measurer.check(task.for_engine(), config, ops.pack(op))
                checks.append((f"{op}, {task.name}, {config}", check))
        outcomes = [(case, check.result()) for case, check in checks]
    assert len(outcomes) >= 5
    assert [(case, outcome.reason) for case, outcome in outcomes if not outcome.timing] == []


@pytest.mark.parametrize("template", ["fma", "mma", "wgmma"])
def test_float32_keeps_its_accuracy_at_every_scale(template):
    _needs(template)
    out, _ = python(
        OWN_BUILDS + f"import json; print(json.dumps(float32_errors(target, {template!r})))"
    )
    print(out)
    assert max(json.loads(out).values()) < 5e-6


def test_graphs_match_their_builds_for_the_cpu():
    _needs("mma")
    python(OWN_BUILDS + "graphs_match_the_cpu(target)")


def test_what_is_fused_keeps_a_nan():
    _needs("mma")
    python(OWN_BUILDS + "nans_come_through(target)")


HALF = {"dtype": "float16", "bias": True}
dense, conv = wb.ops.dense, wb.ops.conv2d
ATTENTION = wb.ops.attention("1x2x300x72", *["1x1x300x72"] * 2, "float16", causal=True)
SAMPLES = [
    ("fma", dense("35x101", "70x101"), {"stages": 1}),
    ("fma", conv("2x5x13x11", "24x5x3x3", padding=1), {}),
    ("fma", dense("17x999", "20x999"), {"split": 4}),
    ("mma", dense("35x1000", "70x1000", **HALF), {"split": 2}),
    ("mma", dense("17x4001", "20x4001", dtype="int8"), {"split": 16, "depth": 64}),
    ("mma", wb.ops.conv2d_transpose("1x20x9x9", "20x6x3x3", strides=2), {}),
    ("wgmma", dense("35x1000", "70x1000", **HALF), {"copy": "tma", "split": 3}),
    ("wgmma", dense("1500x200", "700x200", **HALF), {"persistent": 114, "cluster": 2}),
    ("wgmma", conv("2x9x11x64", "3x3x64x40", padding=1, layout="NHWC", **HALF), {"copy": "tma"}),
    ("wgmma", conv("2x5x13x11", "24x5x3x3", padding=1), {}),
    ("wgmma", dense("35x1000", "70x1000", **HALF), {"copy": "threads", "split": 1}),
    ("wgmma", ATTENTION, {"block_q": 128, "block_k": 32, "stagger": 1}),
    ("mma", ATTENTION, {"split": 2}),
    ("fma", ATTENTION, {}),
    ("rows", wb.ops.layer_norm("5x1001"), {"team": 128}),
]


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize(("name", "op", "pinned"), SAMPLES)
def test_the_sanitizer_finds_nothing(name, op, pinned, tmp_path):
    _needs(name.replace("rows", "fma"))
    task = wb.extract(op, "gpu")[f"{op.name}_{name}.workbench"]
    program = standalone(task, ragged.pinned(task, **pinned), tmp_path)
    for tool in "memcheck", "racecheck":
        command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", program]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout[:3000] + done.stderr[-3000:]
        assert "SUMMARY: 0" in done.stdout


def standalone(task, config, folder):
    """The export's program, which checks one call, less its thousands of calls for timing."""
    built = library.build(task, config, folder, folder)
    for file, text in programs.texts(built, task.target).items():
        (folder / file).write_text(text.replace("  sample::TimeOnGpu(run, stream);\n", ""))
    subprocess.run(
        ["make", "-s", program := f"build/standalone-{task.target.arch}"], cwd=folder, check=True
    )
    return folder / program


def test_a_cold_cache_is_named_and_kept_by_a_resumed_run():
    op = wb.ops.dense("8x1024", "1024x1024")
    run = wb.tune(op, "gpu", trials=4, cold_cache=True).wait()
    again = wb.resume(run.folder, trials=2).wait()
    assert {trial.timing.timer for trial in again.trials if trial.ok} == {"cuda-graph-cold"}
    bench = wb.bench(op, "gpu", task=run.best.task.name, cold_cache=True)
    assert bench.caption.endswith("cold cache")
    assert {row.timing.cold_cache for row in bench} == {True}
