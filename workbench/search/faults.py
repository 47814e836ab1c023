"""Configs that TVM's templates build without complaint into wrong kernels.

Such a kernel skips work, so it is the fastest, and a search that knew no better would dwell on it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.search.encoding import Encoding

Rule = Callable[[Encoding, np.ndarray], np.ndarray]


def none(encoding: Encoding, positions: np.ndarray) -> np.ndarray:
    return np.zeros(len(positions), dtype=bool)


def _block_is_not_square(encoding: Encoding, positions: np.ndarray) -> np.ndarray:
    """Its loads into shared memory take a block to have as many threads down as across."""
    rows, columns = encoding.splits(positions)[4]
    return np.asarray(rows[:, 2] != columns[:, 2])


BY_TEMPLATE: dict[str, Rule] = {"dense_large_batch.gpu": _block_is_not_square}


def of_config(template: str, config: Mapping[str, Any]) -> str | None:
    """Why this config is known to be wrong, if it is."""
    match template, config.get("tile_x"), config.get("tile_y"):  # A log's may have any knobs.
        case "dense_large_batch.gpu", [_, _, down, _], [_, _, across, _] if down != across:
            block = f"{down}×{across} threads"
            return f"{template} is wrong where a block is not square, and this is {block}"
    return None


# The configs of TVM's grouped convolution for CPUs that cannot work.
# Its knobs split all the channels, but its kernel tiles those of one group. A tile larger than a
# group divides by zero, and one that leaves a remainder drops channels.
GROUPED = ("group_conv2d_nchw.x86", "group_conv2d_nchw.arm_cpu")


def _in_a_group(args: Sequence[Any]) -> dict[str, tuple[int, str]]:
    """What each knob's inner factor must divide, from the task's arguments."""
    (filters, channels, *_), groups = args[1][1], args[5]
    return {"tile_ic": (channels, "channels"), "tile_oc": (filters // groups, "filters")}


def misfit_group(args: Sequence[Any], config: Mapping[str, Any]) -> str | None:
    for name, (size, what) in _in_a_group(args).items():
        if size % (tile := config[name][-1]):
            return f"{name} takes {tile} {what} at a time, which must divide a group's {size}"
    return None


def grouped(args: Sequence[Any]) -> Rule:
    sizes = _in_a_group(args)

    def faulty(encoding: Encoding, positions: np.ndarray) -> np.ndarray:
        found = np.zeros(len(positions), dtype=bool)
        for column, knob in enumerate(encoding.space.knobs):
            if knob.name in sizes:
                tiles = np.array([choice[-1] for choice in knob.choices])
                found |= sizes[knob.name][0] % tiles[positions[:, column]] != 0
        return found

    return faulty
