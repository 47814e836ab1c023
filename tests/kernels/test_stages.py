"""What became of each tensor, held against what TVM allocates, and the picture of it."""

import dataclasses
import itertools
import re
from xml.etree import ElementTree

import forms
import pytest
from tvm import te

import workbench as wb
from workbench.charts import stages_picture
from workbench.engine.relay import stages
from workbench.kernels import Stage

CONV = wb.ops.conv2d(data=(1, 16, 8, 8), weight=(16, 16, 3, 3), padding=1)
SVG = "{http://www.w3.org/2000/svg}"


def by_name(schedule):
    return {one.name: dataclasses.asdict(one) for one in stages.read(schedule)}


def test_a_stage_is_stored_inlined_or_attached_as_its_schedule_says():
    *_, out = forms.three_stages(*forms.SMALL)
    products = out.op.input_tensors[0]
    windows = products.op.input_tensors[0]
    schedule = te.create_schedule(out.op)
    whole = 8 * 8 * 3 * 3 * 3 * 4
    found = by_name(schedule)
    assert [one["place"] for one in found.values()] == [
        *("input", "stored", "input", "stored", "output")
    ]
    assert found["windows"]["bytes"] == found["windows"]["whole_bytes"] == whole

    schedule[products].compute_inline()
    schedule[windows].compute_at(schedule[out], out.op.axis[2])
    found = by_name(schedule)
    assert (found["products"]["place"], found["products"]["bytes"]) == ("inlined", 0)
    assert found["products"]["whole_bytes"] == 8 * whole
    assert found["products"]["reads"] == ("windows", "weight")
    assert found["out"]["reads"] == ("products",)
    assert (found["windows"]["at"], found["windows"]["bytes"]) == (("out", "y"), whole // 8)


def test_unnamed_tensors_are_told_apart():
    a, b = te.placeholder((4,), "int8"), te.placeholder((4,), "float64")
    out = te.compute((4,), lambda i: a[i].astype("float64") + b[i])
    found = by_name(te.create_schedule(out.op))
    assert [found[name]["bytes"] for name in found["compute"]["reads"]] == [4, 32]


def test_tiles_take_what_tvm_allocates_for_them():
    task = wb.extract(CONV, "opencl")["conv2d_nchw.cuda"]
    with_virtual_threads = 0
    for config in task.space.sample(6, seed=1):
        kernel = task.kernel(config, check=False)
        allocated = re.findall(r'T\.allocate\(\[(\d+)\], "float32", "(\w+)"', kernel.tir)
        tiles = [(one.bytes, one.scope) for one in kernel.stages if one.place == "attached"]
        assert sorted(tiles) == sorted((4 * int(n), scope) for n, scope in allocated)
        with_virtual_threads += kernel.tiling.count("virtual thread") > 1
    assert with_virtual_threads


@pytest.mark.parametrize("name", ["conv2d_nchw.cuda", "conv2d_nchw_winograd.cuda"])
def test_the_picture_has_a_box_for_each_stage_and_an_arrow_for_each_read(name):
    found = wb.extract(CONV, "opencl")[name].kernel(check=False).stages
    picture = ElementTree.fromstring(stages_picture.svg(found))
    boxes = {g.find(f"{SVG}title").text: g.find(f"{SVG}rect") for g in picture.iter(f"{SVG}g")}
    assert sorted(boxes) == sorted(map(str, found))
    at = {s.name: [float(boxes[str(s)].get(k)) for k in ("x", "y", "width")] for s in found}
    for (x, y, width), (other_x, other_y, _) in itertools.combinations(at.values(), 2):
        assert y != other_y or abs(x - other_x) > width
    assert all(at[read][1] < at[one.name][1] for one in found for read in one.reads)
    heads = [path for path in picture.iter(f"{SVG}path") if path.get("d").endswith("z")]
    assert len(heads) == sum(len(one.reads) for one in found)


def test_names_in_the_picture_stay_text():
    stage = Stage('<b a="', "attached", ("<i>", "&"), "shared", 4, 8, ())
    picture = ElementTree.fromstring(stages_picture.svg([stage]))
    assert [text.text for text in picture.iter(f"{SVG}text")] == [
        *('<b a="', "attached", "shared · 4 B per block of 8 B")
    ]
