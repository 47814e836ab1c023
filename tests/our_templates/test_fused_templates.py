"""Attention and the row ops against numpy: on this CPU, on a GPU, and as CUDA that is emulated."""

import contextlib
import ctypes
import math
import random
import re

import emulator
import numpy as np
import pytest
import ragged

import workbench as wb
from workbench import templates
from workbench.engine.measurer import Measurer
from workbench.engine.outcome import State
from workbench.ops import probes
from workbench.ops.fused import FUSED
from workbench.targets.presets import PRESETS
from workbench.tasks import target_resolver
from workbench.templates import source

IN_PTX = (
    r"power_of_two|in_shared|copy|\w+_copies|load_matrices|load_transposed|mma"
    r"|start_\w+|\w+_products|pin|meet_block"
)
ATTENTIONS = "attention_wgmma", "attention_mma", "attention_fma"
GUARD = 64  # Values around a tensor, which are NaN.


def random_configs_match(target, kind, count):
    rng, cases = random.Random(kind), []
    for _ in range(count):
        op = ragged.fused_op(rng, kind)
        cases += [(task, ragged.config(rng, task)) for task in wb.extract(op, target)]
    with contextlib.closing(Measurer(cases[0][0].devices(), 2, engine="relay")) as measurer:
        jobs = [measurer.check(t.for_engine(), config, wb.ops.pack(t.op)) for t, config in cases]
        for case, job in zip(cases, jobs, strict=True):
            assert job.result().state is State.OK, (case[0].op, case, job.result().reason)


@pytest.mark.parametrize("kind", FUSED)
def test_random_configs_match_numpy_on_this_cpu(kind):
    random_configs_match("cpu", kind, 10 if kind == "attention" else 4)


@pytest.mark.parametrize("block_q", [16, 24])
def test_attention_builds_no_vector_lane_by_lane(block_q):
    (task,) = wb.extract(wb.ops.attention(*["1x4x512x64"] * 3), "llvm -mcpu=haswell")
    kernel = task.kernel({"block_q": block_q, "block_k": 48, "tile": 3, "parallel": 1})
    assert kernel.instructions.get("vinsertps", 0) < 50


@pytest.mark.gpu
@pytest.mark.parametrize("kind", FUSED)
def test_random_configs_match_numpy_on_the_gpu(kind):
    random_configs_match("gpu", kind, 24 if kind == "attention" else 8)


def emulated(template, config, folder, edit=lambda text: text):
    """A function from the op's inputs to its output."""
    op, launches, parts, calls = template.op, template.launches(config), [], []
    for place, launch in enumerate(launches):
        text = source.declared(launch.source, f"kernel{place}", [[one] for one in launch.tensors])
        helper = (
            rf"^(template <int LEFT> )?DEVICE \w+ ({IN_PTX})\((.*\}}(  //.*)?$|.*\n(  .*\n)+\}})"
        )
        text = re.sub(rf"{helper}|^#include.*|^extern __shared__.*", "", text, flags=re.M)
        parts.append(f"namespace part{place} {{\n{edit(text)}}}")
        given = ", ".join(f"({one.pointer})tensors[{i}]" for i, one in enumerate(launch.tensors))
        shape = f"{launch.blocks}, {launch.threads}, {launch.shared_bytes}"
        calls.append(f"launch({shape}, [=] {{ part{place}::kernel{place}({given}); }});")
    parts.append(f'extern "C" void run(void** tensors) {{ {" ".join(calls)} }}')
    file = folder / f"{len(list(folder.iterdir()))}.so"
    narrow = "nv_bfloat16" if op.dtype == "bfloat16" else "half"
    library = emulator.library("\n".join(parts), file, narrow)

    def run(*inputs):
        blank = np.full(math.prod(op.output_shape), np.nan, op.dtype)
        arrays = (*inputs, blank, np.full(template.scratch(config), np.nan, "float32"))
        guarded = [np.pad(one.ravel(), GUARD, constant_values=np.nan) for one in arrays]
        pointers = (ctypes.c_void_p * len(guarded))(*(one[GUARD:].ctypes.data for one in guarded))
        library.run(pointers)
        for one in guarded[-2:]:
            assert np.isnan(np.r_[one[:GUARD], one[-GUARD:]].astype("float32")).all()
        return guarded[-2][GUARD:-GUARD].reshape(op.output_shape)

    return run


def problem_of(template, config, folder, **edit):
    check, run = probes.Check(template.op), emulated(template, config, folder, **edit)
    return check.problem(lambda data: run(data, *check.inputs[1:]))


def bound(name, op):
    return templates.of(f"{name}.workbench", op.workload, target_resolver.resolve("h100"))


@pytest.mark.parametrize(
    ("name", "count"),
    [*((name, 8) for name in ATTENTIONS), *((f"{kind}_rows", 4) for kind in [*FUSED][1:])],
)
def test_emulated_cuda_matches_numpy(name, count, tmp_path):
    rng, dtypes = random.Random(name), ["float16", "bfloat16", *["float32"] * ("mma" not in name)]
    while count:
        template = bound(name, ragged.fused_op(rng, name.rpartition("_")[0], dtypes))
        if template.suggestions:
            config, count = rng.choice(template.suggestions), count - 1
            assert problem_of(template, config, tmp_path) is None, (template.op, config)


@pytest.mark.parametrize("name", ATTENTIONS)
@pytest.mark.parametrize("causal", [False, True])
def test_split_keys_are_joined(name, causal, tmp_path):
    op = wb.ops.attention("2x4x3x32", "2x1x530x32", "2x1x530x32", "float16", causal, "keys")
    template = bound(name, op)
    assert problem_of(template, template.suggestions[0] | {"split": 4}, tmp_path) is None


@pytest.mark.parametrize(("block_q", "stages", "loaders"), [(128, 2, 128), (192, 3, 32)])
def test_staggered_groups_read_each_step_between_its_barriers(block_q, stages, loaders, tmp_path):
    op = wb.ops.attention(*["1x2x200x72"] * 3, "float16", causal=True)
    template = bound("attention_wgmma", op)
    config = {"block_q": block_q, "block_k": 32, "stages": stages, "loaders": loaders, "stagger": 1}
    assert problem_of(template, template.suggestions[0] | config, tmp_path) is None


@pytest.mark.parametrize("lost", ["await_copies<STAGES - 2>();", "__syncthreads();"])
def test_the_emulation_notices_a_missing_wait(lost, tmp_path):
    template = bound("attention_mma", wb.ops.attention("1x1x64x32", *["1x1x100x32"] * 2, "float16"))
    config = template.suggestions[0] | {"block_q": 64, "warp_q": 16, "block_k": 16}
    assert problem_of(template, config, tmp_path, edit=lambda text: text.replace(lost, ""))


@pytest.mark.parametrize("card", ["t4", "a100", "rtx4090", "h100", "rtx5090"])
def test_each_compiles_without_spills(card):
    for name in ("Llama prefill attention", "Llama decode attention", "BERT layer norm"):
        op = wb.ops.PRESETS[name]
        op = op if card != "t4" else wb.ops.from_dict(op.to_dict() | {"dtype": "float16"})
        for task in wb.extract(op, card):
            kernel = task.kernel()
            assert [one.spill_bytes for one in kernel.launches] == [0] * len(kernel.launches), task
            assert bool(re.search("HG?MMA", kernel.text("sass"))) == ("mma" in task.name)
            assert kernel.main_launch.arch.startswith(PRESETS[card].arch)


def test_the_views_describe_a_fused_kernel():
    task = wb.extract(wb.ops.PRESETS["Llama prefill attention"], "h100")["attention_mma.workbench"]
    kernel = task.kernel()
    scopes = {stage.name: stage.scope for stage in kernel.stages}
    assert (scopes["scores"], len(kernel.launches)) == ("local", 1)
    assert "the_cuda_kernel" in kernel.tir
    assert all(knob.help for knob in task.space.knobs)

    def ways(padding):
        accesses = task.kernel({**kernel.config, "padding": padding}).accesses
        return max(one.ways for one in accesses if one.scope == "shared" and one.kind == "load")

    assert (ways(16), ways(0)) == (1, 8)


def test_the_loading_warps_are_followed_whatever_the_others_compute():
    op = wb.ops.PRESETS["Llama prefill attention"]
    kernel = wb.extract(op, "h100")["attention_wgmma.workbench"].kernel()
    loads = [one for one in kernel.accesses.grouped() if one.kind == "load"]
    assert [(one.scope, one.sectors) for one in loads] == [("global", 16)] * 3
    held = {stage.name: stage.bytes for stage in kernel.stages}
    assert held["scores"] == 4 * 16 * kernel.config["block_k"] // 32
