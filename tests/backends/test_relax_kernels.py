"""What is read from the relax engine's kernels, held against what TVM launches."""

import json
import math
import re
import subprocess

import numpy as np
import pytest
from support import CASE_B, ROOT

import workbench as wb
from workbench.charts import stages_picture, tiling_figure
from workbench.engine import interpreters, wire
from workbench.engine.messages import Request
from workbench.kernels import outline
from workbench.kernels.readable import readable
from workbench.tasks import kernel_reader

pytestmark = pytest.mark.relax

CONV = wb.ops.conv2d("1x8x12x12", "16x8x3x3", padding=1, bias=True, relu=True)
DENSE = wb.ops.dense("24x64", "40x64", bias=True)
HALF = wb.ops.dense("64x64", "64x64", "float16")


def kernels(op, target, count):
    (task,) = wb.extract(op, target, engine="relax")
    configs = task.space.sample(count, seed=0)
    return task, [task.kernel(task.nearest_valid(config)) for config in configs]


@pytest.fixture(scope="module")
def conv():
    return kernels(CONV, "h100", 3)


def test_the_tiling_has_the_launchs_blocks_and_threads(conv):
    task, tuned = kernels(DENSE, "h100", 2)
    for kernel in (*conv[1], conv[0].kernel(), *tuned, task.kernel()):
        tiling, launch = kernel.tiling, kernel.main_launch
        assert (tiling.count("block"), tiling.count("thread")) == (launch.blocks, launch.threads)
        assert tiling_figure.spec(tiling)["data"]


def test_every_thread_has_an_equal_share_of_the_output(conv):
    for kernel in conv[1]:
        tiling, launch = kernel.tiling, kernel.main_launch
        assert tiling.shape == CONV.output_shape
        assert [name for name, _ in tiling.axes] == ["nn", "ff", "yy", "xx"]
        at = dict(enumerate(np.indices(tiling.shape)))
        owners = tiling.owner("block", at) * launch.threads + tiling.owner("thread", at)
        shares = np.bincount(np.broadcast_to(owners, tiling.shape).flat)
        assert (len(shares), len(set(shares))) == (launch.blocks * launch.threads, 1)


def test_the_stages_take_the_memory_that_the_source_declares(conv):
    for kernel in conv[1]:
        stages = {stage.name: stage for stage in kernel.stages}
        assert (stages["data"].place, kernel.stages[-1].place) == ("input", "output")
        assert (stages["pad_temp"].place, stages["pad_temp"].reads) == ("inlined", ("data",))
        assert stages["pad_temp_shared"].reads == ("pad_temp",)
        declared = dict(re.findall(r"float (\w+)_ptr\[(\d+)\];", kernel.source))
        attached = {name: one.bytes for name, one in stages.items() if one.place == "attached"}
        assert attached == {name: 4 * int(count) for name, count in declared.items()}
        assert "pad_temp_shared" in stages_picture.svg(kernel.stages)


def test_a_processors_kernel_has_its_parallel_pieces_and_its_lanes():
    task, tuned = kernels(DENSE, "cpu", 3)
    for kernel in tuned:
        around_sum = kernel.tir[: kernel.tir.index('"matmul_update"')]
        pieces = re.findall(r"T\.parallel\(T\.int64\((\d+)", around_sum)
        assert kernel.tiling.shape == DENSE.output_shape
        assert kernel.tiling.count("parallel") == math.prod(map(int, pieces[-1:]))
        assert (
            kernel.tiling.lanes == 1 or f"vectorized(T.int64({kernel.tiling.lanes})" in around_sum
        )
    untuned = task.kernel()
    assert [one.place for one in untuned.stages if one.reads] == ["stored", "output"]
    assert not untuned.tiling.roles


def test_the_preamble_is_folded_and_the_readable_source_compiles_alike(conv):
    half, (on_tensor_cores,) = kernels(HALF, "h100", 1)
    assert {"shared", "warp"} <= {stage.scope for stage in on_tensor_cores.stages}
    for task, kernel in ((conv[0], conv[1][0]), (half, on_tensor_cores)):
        found = outline.definitions(kernel.source, "cuda")
        assert [one.name for one in found] == [one.name for one in kernel.launches]
        body = "\n".join(outline.lines(kernel.readable)[found[0].line :])
        assert "0x0p" in kernel.source
        assert "0x0p" not in body
        assert kernel_reader.compiles_alike(task, kernel, kernel.readable)


@pytest.mark.parametrize(
    ("exact", "short"),
    [
        ("0x0p+0f/*0.000000e+00*/", "0.0f"),
        ("-0x1.99999ap-4f/*-1.000000e-01*/", "-0.1f"),
        ("0x1.000002p+0f/*1.000000e+00*/", "1.0000001f"),
        ("0x1.fffffep+127f/*3.402823e+38*/", "3.4028235e+38f"),
        ("0x1.999999999999ap-4/*1.000000e-01*/", "0.1"),
    ],
)
def test_a_hexadecimal_float_is_shown_as_the_same_number(exact, short):
    assert readable(f"a_ptr[(0)] = max((b), {exact});") == f"a_ptr[0] = max(b, {short});"


def request_for(task):
    budget = None, None, None
    return wire.dumps(Request([task.for_engine()], [], 1, "", 0, *budget, [], task.space.knobs))


def test_the_search_draws_on_where_few_schedules_fit_a_gpu():
    """About one in a hundred of case B's does, and an empty round counts towards giving up."""
    task = wb.extract(CASE_B, "h100", engine="relax")[0]
    code = """
import json, sys
from workbench.engine.relax import methods, searcher
from workbench.space.region import Region
from types import SimpleNamespace
from workbench.engine import wire
request = wire.loads(sys.stdin.read())
whole = lambda space: Region.of(space, None)
search = lambda seed: SimpleNamespace(request=request, region_of=whole, fresh_seed=seed)
print(min(len(next(searcher._Proposer(search(seed)).rounds())) for seed in (1, 2)))
"""
    fewest = subprocess.check_output(
        [interpreters.python_for("relax"), "-c", code],
        input=request_for(task),
        cwd=ROOT,
        text=True,
    )
    assert int(fewest) >= 2


def test_kept_features_are_stock_metaschedules():
    task = wb.extract(wb.ops.dense((16, 64), (32, 64)), "cpu", engine="relax")[0]
    code = """
import json, sys
from workbench.engine.relax import methods, searcher
from workbench.space.region import Region
from types import SimpleNamespace
from workbench.engine import wire
request = wire.loads(sys.stdin.read())
whole = lambda space: Region.of(space, None)
search = lambda seed: SimpleNamespace(request=request, region_of=whole, fresh_seed=seed)
proposer = searcher._Proposer(search(1))
drawn, context = proposer._candidates(), proposer._context
searcher._KEPT = 3
kept, stock = searcher.KeptFeatures(), searcher.ms.feature_extractor.PerStoreFeature()
for some in (drawn[:2], drawn + drawn[:1], drawn[::-1], drawn[:1]):
    both = ([x.numpy().tolist() for x in one.extract_from(context, some)] for one in (kept, stock))
    print(json.dumps(list(both)))
"""
    lines = subprocess.check_output(
        [interpreters.python_for("relax"), "-c", code],
        input=request_for(task),
        cwd=ROOT,
        text=True,
    )
    pairs = [json.loads(line) for line in lines.splitlines()]
    assert len({repr(one) for one in pairs[1][1]}) > 3
    assert all(kept == stock for kept, stock in pairs)


@pytest.mark.parametrize(
    ("dtype", "target", "feature"),
    [
        ("int8", "llvm -mtriple=x86_64-linux-gnu -mcpu=cascadelake", "avx512vnni"),
        ("int8", "llvm -mtriple=x86_64-linux-gnu -mcpu=sapphirerapids", "amx-int8"),
        ("float32", "llvm -device=arm_cpu -mtriple=aarch64-linux-gnu -mcpu=neoverse-v1", "sve"),
    ],
)
def test_instructions_that_relay_must_leave_out_are_kept(dtype, target, feature):
    (task,) = wb.extract(wb.ops.dense((16, 64), (32, 64), dtype), target, engine="relax")
    assert feature in task.target.features
    for config in (None, task.nearest_valid(len(task.space) // 2)):
        assert "ret" in task.kernel(config).text("asm")


def test_what_a_config_lacks_is_said_in_plain_words():
    op = wb.ops.conv2d("1x16x14x14", "16x16x3x3", padding=1)
    (task,) = wb.extract(op, "h100", engine="relax")
    with pytest.raises(wb.InvalidConfigError, match="cannot do with these tiles; try sketch 0"):
        task.kernel(173879092)
    assert task.kernel({**task.space[173879092], "sketch": 0}).source
    with pytest.raises(wb.UnavailableError, match="Only a config has a schedule"):
        task.kernel().text("python")
