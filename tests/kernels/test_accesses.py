"""Sectors and conflicts, for small kernels whose right figures can be worked out by hand."""

import numpy as np
import own_cuda
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.kernels import outline, requests, warp_picture
from workbench.runs import explanations

PATTERNS = """\
extern "C" __global__ void patterns(const float* x, const int* places, float* y, int step) {
  __shared__ __align__(16) float tile[2048];
  const int lane = threadIdx.x;
  float sum = x[lane];
  sum += x[4096 + lane * step];
  sum += x[8192 + lane + 1];
  sum += x[9000];
  if (lane < 8) sum += x[10240 + lane];
  ((float4*)tile)[64 + lane] = ((const float4*)x)[3072 + lane];
  sum += x[places[lane]];
  tile[lane * 2] = sum;
  tile[1024 + lane] = sum;
  __syncthreads();
  sum = tile[lane * 32];
  sum *= tile[7];
  for (int i = 0; i < step; ++i) sum += tile[i * 64 + lane * 4];
  unsigned part, at = __cvta_generic_to_shared(tile + lane * 32);
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(part) : "r"(at));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(at), "l"(x + lane * 8));
  y[lane] = sum + part;
}
"""


@pytest.fixture(scope="module", params=["a100", "h100", "rtx5090"])
def by_line(request):
    args = [np.zeros(2**14, np.float32), np.zeros(32, np.int32), np.zeros(32, np.float32), 8]
    task = wb.cuda_task(PATTERNS, "patterns", request.param, grid=1, block=32, args=args)
    return {(one.line - 1, one.scope, one.tensor): one for one in task.kernel(0).accesses}


def test_sectors_follow_strides_offsets_broadcasts_predicates_and_widths(by_line):
    wanted = {4: (4, 4), 5: (32, 4), 6: (5, 4), 7: (1, 1), 8: (1, 1), 9: (16, 16), 19: (32, 16)}
    loads = {line: by_line[line, "global", "x"] for line in wanted}
    assert {line: (one.sectors, one.fewest_sectors) for line, one in loads.items()} == wanted
    assert (loads[5].bytes_moved, loads[5].bytes_needed, loads[9].width) == (1024, 128, 16)
    assert [line for line, one in loads.items() if one.is_wasteful] == [5, 19]


def test_conflicts_follow_banks_in_loops_matrices_and_copies(by_line):
    ways = {line: one.ways for (line, scope, _), one in by_line.items() if scope == "shared"}
    assert ways == {9: 1, 11: 2, 12: 1, 14: 32, 15: 1, 16: 4, 18: 8, 19: 8}


def test_an_access_that_depends_on_data_says_so_and_has_no_number(by_line):
    gathered = by_line[10, "global", "x"]
    assert (gathered.sectors, gathered.summary) == (None, "no figure: it depends on the data")
    assert by_line[10, "global", "places"].sectors == 4


def test_a_counter_that_is_spilled_together_with_a_sum_is_still_followed():
    """The compiler spills this kernel's round and one of its sums in one 64-bit store."""
    task = wb.extract(wb.ops.conv2d("1x64x18x18", "16x64x3x3"), "h100")["conv2d_nchw.cuda"]
    tiles = {"tile_f": [4, 1, 2, 2], "tile_y": [4, 1, 4, 1], "tile_x": [2, 1, 8, 1]}
    sums = {"tile_rc": [4, 16], "tile_ry": [1, 3], "tile_rx": [1, 3]}
    accesses = task.kernel({**task.space[0], **tiles, **sums}).accesses
    assert [one.sectors for one in accesses if one.scope == "global"] == [32, 32, 4]


def test_the_picture_has_as_many_rows_as_the_request_has_wavefronts(by_line):
    for one in (one for one in by_line.values() if one.moments):
        count = one.wavefronts or one.sectors
        assert warp_picture.caption(one, one.moments[0]).startswith(f"{count:g} ")
        assert "<svg" in one._repr_html_()


@given(st.lists(st.integers(-1, 300), min_size=32, max_size=32))
def test_a_request_costs_what_counting_by_hand_gives(words):
    addresses = np.array([[-1 if word < 0 else 4 * word for word in words]])
    wanted = {word for word in words if word >= 0}
    deepest = max(sum(word % 32 == bank for word in wanted) for bank in range(32))
    assert requests.in_shared(addresses, 4, True).units == deepest
    assert requests.in_global(addresses, 4).units == len({word // 8 for word in wanted})


@pytest.mark.parametrize(("stride", "wavefronts"), [(1, 2), (8, 6)])
def test_wide_loads_in_pairs_share_a_wavefront_unless_they_conflict(stride, wavefronts):
    addresses = np.arange(32)[None] // 14 * 16 * stride
    assert requests.in_shared(addresses, 16, True).units == wavefronts


def test_lines_lead_from_machine_code_to_source():
    kernel = own_cuda.transpose().kernel(0)
    source = outline.lines(kernel.source)
    for language, barrier in ("sass", "BAR.SYNC"), ("ptx", "bar.sync"):
        rows = zip(outline.lines(kernel.text(language)), kernel.lines(language), strict=True)
        assert [source[at - 1].strip() for row, at in rows if barrier in row] == [
            "__syncthreads();"
        ]
    assert [kernel.instructions[name] for name in ("LDG", "STS", "LDS", "STG")] == [1, 1, 1, 1]


def test_the_verdict_names_the_conflict_and_the_knob_that_cures_it():
    task = own_cuda.transpose()
    before, after = wb.bottleneck(task, 0), wb.bottleneck(task, 1)
    assert (before.bound, dict(before.config)) == ("shared memory", {"PAD": 1})
    assert str(before).startswith("By estimate")
    assert after.bound != "shared memory"
    assert wb.bottleneck(own_cuda.transpose(n=64), 1).bound == "too few blocks"


def test_a_survey_has_the_figures_as_columns():
    frame = own_cuda.transpose().survey(2).wait().to_dataframe().sort_values("PAD")
    assert frame["conflict_excess"].tolist() == [1550, 0]


def test_a_cpu_kernel_tells_of_its_inner_loop():
    task = wb.extract(wb.ops.dense("48x64", "64x64"), "llvm -mcpu=skylake-avx512")["dense_pack.x86"]
    told = explanations.table(explanations.facts(task, task.kernel(), None))
    assert "multiply-add" in told
    assert "bit" in told


def test_unrolled_lines_are_folded_and_the_main_loop_is_found(recorded):
    text = recorded.best.kernel.readable
    lines, folds = outline.lines(text), outline.repeats(text)
    assert sum(count for _, count in folds) > 10
    assert all("for (" not in line for at, count in folds for line in lines[at : at + count])
    main = next(one for one in outline.definitions(text, "cuda") if one.name == "main_kernel_1")
    assert "for (int ci_inner" in lines[outline.main_loop(text, main)]


def test_shipped_counters_stand_beside_their_estimates(recorded):
    counters, figures = recorded.best.profile(), recorded.best.kernel.behaviour().figures
    assert counters["global_sectors"] == pytest.approx(figures["sectors"], rel=0.05)
    assert counters["shared_wavefronts"] == pytest.approx(figures["wavefronts"], rel=0.05)
    assert counters.stalls
    assert wb.bottleneck(recorded.best).is_measured


def test_with_no_gpu_profiling_says_what_is_missing(recorded, no_gpu):
    with pytest.raises(wb.UnavailableError, match="GPU"):
        next(one for one in recorded.trials if one.ok and not one.counters).profile()


TWO_TILES = """\
extern "C" __global__ void two(const float* x, float* y) {
  __shared__ float even[32][33], odd[32][32];
  const int lane = threadIdx.x;
  float sum = 0;
  int moved = 0;
  #pragma unroll 1
  for (int step = 0; step < 2000; step++) {
    moved = lane * (step / 1000 + 1);
    even[step % 32][lane] = x[moved];
    odd[step % 32][lane] = sum;
    __syncthreads();
    sum += even[lane][step % 32] * odd[lane][step % 32];
  }
  y[moved] = sum;
}
"""


def test_tiles_declared_together_are_told_apart_and_a_late_change_is_not_guessed():
    args = [np.zeros(64, np.float32)] * 2
    found = wb.cuda_task(TWO_TILES, "two", "h100", grid=1, block=32, args=args).kernel(0).accesses
    loads = {one.tensor: one.ways for one in found if one.title.startswith("shared load")}
    assert loads == {"even": 1, "odd": 32}
    assert found[-1].sectors in (None, 8)  # The first rounds alone would say 4.
