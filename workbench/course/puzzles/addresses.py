"""Puzzles about the addresses that a warp asks for. They are graded from the machine code."""

import numpy as np

from workbench.course.puzzles.index import one_to_one
from workbench.course.puzzles.puzzle import Puzzle, WrongAnswerError, knob_values
from workbench.errors import UnavailableError
from workbench.kernels import Kernel
from workbench.kernels.accesses import Access


def _access(kernel: Kernel, scope: str, kind: str) -> Access:
    """The most wasteful of its kind."""
    found = [one for one in kernel.accesses.grouped() if (one.scope, one.kind) == (scope, kind)]
    if not found or any(one.unknown for one in found):
        raise UnavailableError(f"The {kind}'s address could not be followed. Write it more simply.")
    return max(found, key=lambda one: one.excess or 0)


def _sectors(access: Access) -> str:
    if access.excess == 1:
        return access.summary
    return f"{access.sectors:.4g} sectors where {access.fewest_sectors:.4g} would do"


class Coalesce(Puzzle):
    source = """\
// Doubles x. A block has 256 threads, and takes 2,048 floats.
extern "C" __global__ void puzzle(const float* x, float* y) {
  const int thread = threadIdx.x, start = blockIdx.x * 2048;
#pragma unroll
  for (int item = 0; item < 8; ++item) {
    const int i = start + (INDEX);
    y[i] = 2 * x[i];
  }
}
"""

    def judge(self, answer: object) -> str:
        index = one_to_one(answer, {"thread": 256, "item": 8})
        if (last := index.values.max()) >= index.values.size:
            raise WrongAnswerError(f"Your index reaches {last:,}. A block's floats are 0 to 2,047.")
        load = _access(self.compiled({"INDEX": index.code}, 4, 256), "global", "load")
        if load.excess != 1:
            requests = index.values.reshape(256, 8).T.reshape(-1, 32)
            worst = max(requests, key=lambda lanes: len(set(lanes // 8)))
            raise WrongAnswerError(
                f"A warp's load takes {_sectors(load)}. At worst, its lanes ask for the floats "
                f"{', '.join(map(str, worst[:4]))} … {worst[-1]}. Sectors start at multiples of 8."
            )
        return f"A warp's load takes {_sectors(load)}."


class Widen(Puzzle):
    source = """\
// Adds up each row in parts. A block takes a row: 1,024 floats, then a label, then any padding.
struct alignas(4 * WIDTH) Vector { float at[WIDTH]; };

extern "C" __global__ void puzzle(const float* x, float* sums) {
  const Vector* mine = (const Vector*)(x + blockIdx.x * PITCH + threadIdx.x * ITEMS);
  float sum = 0;
  for (int i = 0; i < ITEMS / WIDTH; ++i) {
    const Vector loaded = mine[i];
    for (int k = 0; k < WIDTH; ++k) sum += loaded.at[k];
  }
  sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
"""

    def judge(self, answer: object) -> str:
        choices = {"WIDTH": (1, 2, 4), "ITEMS": (1, 2, 4, 8, 16), "PITCH": range(1025, 1101)}
        knobs = knob_values(answer, choices)
        width, items, pitch = knobs.values()
        row = f"Row 1 starts at byte {4 * pitch:,}"
        if items < width:
            raise WrongAnswerError(f"With ITEMS = {items}, a thread has no whole vector to load.")
        if pitch % width:
            rule = f"a load of {4 * width} bytes must start at a multiple of {4 * width}"
            raise WrongAnswerError(f"That kernel would fault. {row}, and {rule}.")
        load = _access(self.compiled(knobs, 8, 1024 // items), "global", "load")
        found = f"A lane loads {load.width} bytes at a time, and a warp takes {_sectors(load)}."
        if load.width != 16:
            raise WrongAnswerError(f"{found} The widest load has 16 bytes.")
        if load.excess != 1:
            apart = f"Its lanes are {4 * items} bytes apart"
            why = apart if items > width else f"{row}, in the middle of a sector"
            raise WrongAnswerError(f"{found} {why}.")
        return found


class Banks(Puzzle):
    source = """\
// Transposes a tile of 32 by 32. A block has 1,024 threads.
__device__ int place(int row, int column) { return PLACE; }

extern "C" __global__ void puzzle(const float* x, float* y) {
  __shared__ float tile[FLOATS];  // As many as PLACE reaches.
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, i = blockIdx.x * 1024 + threadIdx.x;
  tile[place(warp, lane)] = x[i];
  __syncthreads();
  y[i] = tile[place(lane, warp)];
}
"""
    budget = 4096

    def judge(self, answer: object) -> str:
        place = one_to_one(answer, {"row": 32, "column": 32})
        floats = int(place.values.max()) + 1
        over = f"The tile takes {4 * floats:,} bytes, and may take {self.budget:,}."
        if 4 * floats > 2 * self.budget:  # Short of that, its conflicts are worth hearing of.
            raise WrongAnswerError(over)
        kernel = self.compiled({"PLACE": place.code, "FLOATS": floats}, 1, 1024)
        tile = place.values.reshape(32, 32)
        for kind, part, requests in ("store", "row", tile), ("load", "column", tile.T):
            if (ways := _access(kernel, "shared", kind).ways) != 1:
                worst = min(range(32), key=lambda at: len(set(requests[at] % 32)))
                bank = np.bincount(requests[worst] % 32).argmax()
                first, second, *_ = (one for one in requests[worst] if one % 32 == bank)
                raise WrongAnswerError(
                    f"The {kind} of a {part} has a {ways:.4g}-way conflict, on average. In {part} "
                    f"{worst}, the floats {first} and {second} are both in bank {bank}."
                )
        if 4 * floats > self.budget:
            raise WrongAnswerError(
                f"No conflict is left. {over} Can a row's floats change banks within the row?"
            )
        return f"Neither access has a conflict, and the tile takes {4 * floats:,} bytes."
