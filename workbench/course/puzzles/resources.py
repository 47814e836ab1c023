"""Puzzles about how blocks fit on a card. They are graded from the compiler's figures."""

import math

from workbench import wording
from workbench.course.puzzles.puzzle import Puzzle, WrongAnswerError, knob_values
from workbench.kernels import Launch, occupancy
from workbench.targets import presets
from workbench.targets.architectures import MAX_STATIC_SHARED_BYTES


class _Stencil(Puzzle):
    # Its loops stay rolled, so that registers are far from being the limit with any compiler.
    source = """\
// Each output is the sum of 513 inputs. A block stages all that it needs in shared memory.
extern "C" __global__ void puzzle(const float* x, float* y) {
  constexpr int N = 5600000, OUTPUTS = THREADS * ITEMS;
  __shared__ float tile[OUTPUTS + 512];
  const int start = blockIdx.x * OUTPUTS, count = min(OUTPUTS, N - start);
#pragma unroll 1
  for (int i = threadIdx.x; i < count + 512; i += THREADS) tile[i] = x[start + i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += THREADS) {
    float sum = 0;
#pragma unroll 1
    for (int k = 0; k <= 512; ++k) sum += tile[i + k];
    y[start + i] = sum;
  }
}
"""

    def launch(self, answer: object) -> tuple[Launch, occupancy.Occupancy]:
        knobs = knob_values(answer, {"THREADS": range(32, 1025, 32), "ITEMS": range(1, 65)})
        if (outputs := knobs["THREADS"] * knobs["ITEMS"]) < 4096:
            raise WrongAnswerError(
                f"A block makes {outputs:,} outputs, and must make 4,096 or more."
            )
        if (tile := 4 * (outputs + 512)) > MAX_STATIC_SHARED_BYTES:
            most = f"a block may declare {MAX_STATIC_SHARED_BYTES:,}"
            raise WrongAnswerError(f"The tile takes {tile:,} bytes of shared memory, and {most}.")
        (launch,) = self.compiled(knobs, math.ceil(5_600_000 / outputs), knobs["THREADS"]).launches
        assert launch.occupancy is not None
        return launch, launch.occupancy


class Occupancy(_Stencil):
    card = presets.PRESETS["rtx4090"]

    def judge(self, answer: object) -> str:
        _, fill = self.launch(answer)
        found = f"An SM holds {fill.warps} warps of {fill.most_warps}"
        if fill.share < 1:
            reasons = ". ".join(map(fill.explain, fill.limited_by))
            raise WrongAnswerError(f"{found}: occupancy is {fill.summary}. {reasons}.")
        return f"{found}, in {fill.blocks} blocks."


class Waves(_Stencil):
    def judge(self, answer: object) -> str:
        launch, fill = self.launch(answer)
        sms = self.card.multiprocessors
        at_once = fill.blocks * sms
        waves = math.ceil(launch.blocks / at_once)
        used = launch.blocks / (waves * at_once)
        found = (
            f"The card holds {sms} × {fill.blocks} = {at_once:,} blocks at once, so "
            f"{launch.blocks:,} blocks take {wording.count(waves, 'wave')}, {used:.1%} full."
        )
        if used < 0.95:
            last = wording.count(launch.blocks % at_once, "block")
            raise WrongAnswerError(f"{found} The last wave has only {last}.")
        if fill.share < 1:
            raise WrongAnswerError(f"{found} But occupancy is {fill.summary}.")
        return found


class Spill(Puzzle):
    source = """\
// For each column of x, adds up the first 128 powers of its 1,000 values.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) puzzle(const float* x, float* y) {
  const int column = blockIdx.x * THREADS + threadIdx.x, columns = gridDim.x * THREADS;
  float sums[128] = {};
#pragma unroll 1
  for (int row = 0; row < 1000; ++row) {
    float value = x[row * columns + column], power = 1;
#pragma unroll
    for (int k = 0; k < 128; ++k) sums[k] += power *= value;
  }
#pragma unroll
  for (int k = 0; k < 128; ++k) y[column * 128 + k] = sums[k];
}
"""

    def launch(self, threads: int, blocks: int) -> Launch:
        return self.compiled({"THREADS": threads, "BLOCKS": blocks}, 1024, threads).launches[0]

    def judge(self, answer: object) -> str:
        knobs = knob_values(answer, {"THREADS": range(128, 1025, 128), "BLOCKS": range(1, 17)})
        resident = knobs["THREADS"] * knobs["BLOCKS"]
        if resident > 2048:  # The compiler would ignore such a bound.
            raise WrongAnswerError(f"That asks for {resident:,} threads, and an SM holds 2,048.")
        launch = self.launch(knobs["THREADS"], knobs["BLOCKS"])
        found = (
            f"With room for {resident:,} threads on an SM, each has {launch.registers} registers"
        )
        if launch.spill_bytes:
            raise WrongAnswerError(
                f"{found} and spills {launch.spill_bytes:,} bytes. How many values must it keep?"
            )
        if not self.launch(128, resident // 128 + 1).spill_bytes:
            raise WrongAnswerError(
                f"{found} and spills nothing. More threads would not spill either."
            )
        return f"{found} and spills nothing. With 128 more threads, it would spill."
