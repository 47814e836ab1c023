"""Every form of op, in every type, on every family of target. Run it to rewrite `PAGE`."""

import dataclasses
from typing import NamedTuple

from support import ROOT

import workbench as wb
from workbench import notices
from workbench.ops.base import DTYPES
from workbench.ops.fused import FLOATS, Fused

PAGE = ROOT / "docs/reference/support.md"
FAMILIES = {"x86": "avx2", "Arm": "graviton2", "CUDA": "h100", "Mali": "mali", "OpenCL": "opencl"}

_PLAIN = wb.ops.conv2d("1x64x6x6", "32x64x3x3", padding=1)
_DEPTHWISE = wb.ops.conv2d("1x32x8x8", "32x1x3x3", padding=1, groups=32)
_GROUPED = wb.ops.conv2d("1x32x8x8", "32x16x3x3", padding=1, groups=2)
_TRANSPOSED = wb.ops.conv2d_transpose("1x16x2x2", "16x16x3x3", 2, 1, 1)
_LINE = wb.ops.conv1d("1x16x32", "16x16x3", padding=1)
_VOLUME = wb.ops.conv3d("1x8x2x4x4", "16x8x3x3x3", padding=1)
FORMS = {
    "conv1d NCW": _LINE,
    "conv1d NWC": _LINE.in_layout("NWC"),
    "conv2d NCHW": _PLAIN,
    "conv2d NHWC, batch 8": _PLAIN.in_layout("NHWC").resized("batch", 8),
    "dilated NCHW": dataclasses.replace(_PLAIN, dilation=2),
    "dilated NHWC": dataclasses.replace(_PLAIN, dilation=2).in_layout("NHWC"),
    "depthwise NCHW": _DEPTHWISE,
    "depthwise NHWC": _DEPTHWISE.in_layout("NHWC"),
    "grouped NCHW": _GROUPED,
    "grouped NHWC": _GROUPED.in_layout("NHWC"),
    "transposed NCHW": _TRANSPOSED,
    "transposed NHWC": _TRANSPOSED.in_layout("NHWC"),
    "conv3d NCDHW": _VOLUME,
    "conv3d NDHWC": _VOLUME.in_layout("NDHWC"),
    "dense": wb.ops.dense("32x64", "32x64"),
    "batch_matmul": wb.ops.batch_matmul("2x32x64", "2x32x64"),
    "batch_matmul, other flags": wb.ops.batch_matmul("2x64x32", "2x64x32", True, False),
    "attention": wb.ops.attention(*["1x2x16x32"] * 3),
    "softmax": wb.ops.softmax("8x64"),
    "layer_norm": wb.ops.layer_norm("8x64"),
    "rms_norm": wb.ops.rms_norm("8x64"),
}
_HEAD = """# What has a template

Each cell names the tasks that Relay extracts for a small op of that form, less the op's prefix and
the target's suffix. A kernel was generated for each; where a name is in *italics*, TVM's untuned
config gives none, and another config does. Which [implementations](ops.md#implementations) apply
also depends on the shapes. `python tests/matrix.py` writes this page, and a test holds it to TVM.

The targets are {targets}.
`fma`, `mma`, `wgmma`, `packed`, `rows` and `vectors` are [the workbench's own](templates.md).

- **no knobs**: TVM computes the op with a fixed schedule. [Bench](comparing.md#bench) can time it.
- **unsupported**: TVM cannot lower the op for the target, or would compute it wrongly.

In both cases `wb.extract` raises an error that says which layout, type or target has a template.
"""


class Cell(NamedTuple):
    kernels: dict[str, tuple[wb.Kernel, bool]]  # With whether it is the untuned one.
    refusal: wb.InputError | None = None


def forms_in(dtype):
    return [name for name, op in FORMS.items() if dtype in FLOATS or not isinstance(op, Fused)]


def _kernel(task):
    try:
        return task.kernel(), True
    except wb.WorkbenchError:
        return task.kernel(task.nearest_valid(0)), False


def cell(form, dtype, target):
    with notices.sent_to(lambda text: None):
        try:
            tasks = wb.extract(dataclasses.replace(FORMS[form], dtype=dtype), target)
        except wb.InputError as refusal:
            return Cell({}, refusal)
    return Cell({task.name: _kernel(task) for task in tasks})


def row(form, dtype):
    return [cell(form, dtype, target) for target in FAMILIES.values()]


def _brief(name):
    words = name.partition(".")[0].split("_")
    known = {"conv1d", "conv2d", "conv3d", "dense", "batch", "matmul", "depthwise", "group"}
    known |= {"attention", "softmax", "layer", "rms", "norm"}
    known |= {"transpose", "ncw", "nwc", "nchw", "nhwc", "NHWC", "ncdhw", "ndhwc"}
    while words and words[0] in known:
        del words[0]
    return "_".join(words) or "direct"


def _text(found):
    if found.refusal:
        return "no knobs" if "has no knobs" in found.refusal.problem else "unsupported"
    names = ((_brief(name), untuned) for name, (_, untuned) in found.kernels.items())
    return ", ".join(name if untuned else f"*{name}*" for name, untuned in names)


def line(form, cells):
    return f"| {' | '.join([form, *map(_text, cells)])} |"


def section(dtype):
    return PAGE.read_text().split(f"## {dtype}\n")[1].split("\n## ")[0]


def main():
    parts = [_HEAD.format(targets=", ".join(f"`{name}`" for name in FAMILIES.values()))]
    for dtype in DTYPES:
        header = f"| | {' | '.join(FAMILIES)} |\n{'| --- ' * (len(FAMILIES) + 1)}|"
        lines = (line(form, row(form, dtype)) for form in forms_in(dtype))
        parts.append("\n".join([f"## {dtype}\n", header, *lines, ""]))
    PAGE.write_text("\n".join(parts))


if __name__ == "__main__":
    main()
