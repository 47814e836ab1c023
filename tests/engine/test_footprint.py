"""The cheap rejection rule, against real lowering and real compilation."""

import itertools
import json
import math
import re

import pytest
from support import CASE_A, CASE_B, python

import workbench as wb
from workbench.engine import client, wire
from workbench.engine.relay import schedules
from workbench.runs import explanations

TASKS = [
    (CASE_A, "conv2d_nchw.cuda"),
    (CASE_B, "conv2d_nchw.cuda"),
    (CASE_B, "conv2d_nchw_winograd.cuda"),
    (wb.ops.conv2d("1x64x28x28", "64x1x3x3", groups=64), "depthwise_conv2d_nchw.cuda"),
    (wb.ops.conv2d("1x256x14x14", "256x128x3x3", groups=2), "group_conv2d_nchw.cuda"),
    (wb.ops.dense("128x768", "768x768", "float16"), "dense_tensorcore.cuda"),
    (wb.ops.dense("8x4096", "64x4096"), "dense_small_batch.gpu"),
]


def screened(task, config):
    """What a trial finds out before it builds anything."""
    try:
        plan = schedules.schedule(task.for_engine(), config)
    except wb.InvalidConfigError:
        return True, {}
    return bool(plan.problem), plan.footprint


def really_fits(kernel):
    """Goes by the launch and the compiler alone, not by the rule under test."""
    return all(
        launch.registers is not None
        and launch.shared_bytes <= 48 * 1024
        and launch.threads <= 1024
        and launch.block[2] <= 64
        for launch in kernel.launches or [wb.Launch("none", (), ())]
    )


def quick_to_lower(space):
    """Random configs, less those whose unrolling would keep TVM busy for up to a minute."""
    for config in space.sample(3000, seed=0):
        splits = [config[knob.name] for knob in space.knobs if knob.kind == "split"]
        if math.prod(split[1] * split[3] for split in splits if len(split) == 4) <= 16:
            yield space.config(
                {k: 0 if k == "auto_unroll_max_step" else v for k, v in config.items()}
            )


@pytest.mark.parametrize(("op", "name"), TASKS)
def test_a_config_is_rejected_only_if_it_really_cannot_run(op, name):
    task = wb.extract(op, "h100")[name]
    rejected = accepted = 0
    for config in itertools.islice(quick_to_lower(task.space), 24):
        is_rejected, needs = screened(task, config)
        if not needs or (accepted >= 3 and not is_rejected):
            continue  # With no footprint, it was the template that refused.
        try:
            kernel = task.kernel(config, check=False)
        except wb.InvalidConfigError:
            rejected += is_rejected  # TVM itself cannot lower it.
            continue
        if is_rejected:
            rejected += 1
            assert not really_fits(kernel), (config, kernel.problem)
        elif really_fits(kernel):
            accepted += 1
            assert needs["shared_bytes"] <= kernel.main_launch.shared_bytes
            assert needs["threads"] == kernel.main_launch.threads
    assert rejected
    assert accepted


def compiled(task, config):
    return client.relay.build_kernel(task.for_engine(), config, None, 120)


def plainest(task, **knobs):
    return task.space.config({**task.space[0], **knobs})


def test_the_main_launch_is_the_one_that_the_knobs_change():
    """With so few channels, the transforms have more threads and more arithmetic."""
    op = wb.ops.conv2d("1x12x12x8", "3x3x8x8", padding=1, layout="NHWC")
    task = wb.extract(op, "h100")["conv2d_nhwc_winograd_direct.cuda"]
    config = plainest(task, tile_y=[-1, 1, 4, 1], thread_num_data=32)
    kernel = task.kernel(config)
    assert kernel.main_launch.threads == compiled(task, config).figures["threads"] == 4
    assert kernel.tiling.count("thread") == 4
    work = next(fact for fact in explanations.facts(task, kernel) if fact.topic == "Work")
    assert work.figure == "1 output a thread"


def test_a_refused_config_has_the_figures_of_the_launch_that_is_refused():
    task = wb.extract(CASE_B, "h100")["conv2d_nchw_winograd.cuda"]
    config = plainest(task, tile_y=[-1, 1, 128, 1], tile_x=[-1, 1, 16, 1])
    kernel = task.kernel(config, check=False)
    assert kernel.problem.startswith("2,048 threads")
    assert kernel.main_launch.threads == compiled(task, config).footprint["threads"] == 2048


@pytest.mark.parametrize("target", ["a100", "h100"])
def test_a_reason_and_its_column_give_the_same_shared_memory(target):
    task = wb.extract(wb.ops.dense("256x1024", "256x1024", "float16"), target)
    task = task["dense_tensorcore.cuda"]
    said = set()
    for config in task.space.sample(40, seed=0):
        outcome = compiled(task, config)
        if found := re.match(r"(at least )?([\d,]+) bytes of shared", outcome.reason or ""):
            assert int(found[2].replace(",", "")) == outcome.footprint["shared_bytes"]
            assert bool(found[1]) == outcome.screened
            said.add(found[1])
        if len(said) == 2:
            break
    assert said == {"at least ", None}


@pytest.mark.parametrize("preset", ["ResNet-18 C2", "ResNet-18 C12"])
def test_kernels_built_apart_are_those_of_the_whole_build(preset, tmp_path):
    task = wb.extract(wb.ops.PRESETS[preset], "h100")["conv2d_nchw_winograd.cuda"]
    config = task.space.config({**task.space[0], "tile_y": [-1, 2, 8, 1], "tile_rc": [-1, 8]})
    out, _ = python(f"""
        import json
        from workbench.engine import wire
        from workbench.engine.relay import kernel_builds, cuda_backend, schedules, kernel_split
        plan = schedules.schedule({task.for_engine()!r}, wire.loads({wire.dumps(config)!r}))
        sources = []
        for function in kernel_split.split(plan.schedule, plan.tensors).functions:
            with kernel_builds.generating(plan.target) as made:
                kernel_builds.tvm.build(function, target=plan.target)
            sources.append(made.source)
        print(json.dumps(sources))
    """)

    def bodies(source):
        found = re.findall(
            r"__launch_bounds__(\(\d+\)) \w+\([^;\n]*\{\n(.*?)\n\}\n", source, re.DOTALL
        )
        return [(threads, re.sub(r"[A-Za-z_]\w*\[", "[", body)) for threads, body in found]

    apart = [kernel for source in json.loads(out) for kernel in bodies(source)]
    assert len(apart) == 3
    assert apart == bodies(task.kernel(config).source)
