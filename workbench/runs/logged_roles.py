"""What a log leaves out about its splits, where that is known with no TVM."""

import dataclasses

from workbench.ops import Op
from workbench.space import Knob, Space

_GPU = ("block", "virtual thread", "thread")
_PLACES = ("outer", "second", "third", "fourth", "fifth", "sixth")
# Each splits the output's channels, rows and columns four ways, and binds them alike.
_DIRECT = ("conv2d_nchw.cuda", "depthwise_conv2d_nchw.cuda")
_AXES = {"tile_f": 1, "tile_y": 2, "tile_x": 3}


def explained(space: Space, template: str, op: Op | None, sketched_for_gpu: bool) -> Space:
    return Space(tuple(_explained(knob, template, op, sketched_for_gpu) for knob in space.knobs))


def _explained(knob: Knob, template: str, op: Op | None, sketched_for_gpu: bool) -> Knob:
    levels = len(knob.parts) if knob.kind == "split" else 0
    if levels == 4 and template in _DIRECT and knob.name in _AXES:
        extent = op.output_shape[_AXES[knob.name]] if op else None
        return dataclasses.replace(knob, parts=(*_GPU, "inner"), extent=extent)
    if levels == 5 and sketched_for_gpu:  # Ansor and MetaSchedule tile an output's axis so.
        return dataclasses.replace(knob, parts=(*_GPU, "middle", "inner"))
    if 3 < levels <= len(_PLACES) + 1:
        return dataclasses.replace(knob, parts=(*_PLACES[: levels - 1], "inner"))
    return knob
