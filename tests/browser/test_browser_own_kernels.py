"""Users' own kernels, and Ansor, in the panel in real JupyterLab."""

import pytest
from support import until

pytestmark = pytest.mark.browser

TEMPLATE = """\
import workbench as wb
from tvm import autotvm, te

@wb.template
def scale(n):
    data = te.placeholder((n,), name="data")
    out = te.compute((n,), lambda i: data[i] * 2, name="out")
    schedule, config = te.create_schedule(out.op), autotvm.get_config()
    config.define_split("tile", out.op.axis[0], num_outputs=2)
    config["tile"].apply(schedule, out, out.op.axis[0])
    return schedule, [data, out]

panel = wb.Workbench(scale, "cpu", args=(64,))
panel"""
FUNCTION = """\
import workbench as wb
from tvm import te

def smooth(rows, width=32):
    data = te.placeholder((rows, width), name="data")
    weight = te.placeholder((width, 16), name="weight")
    squares = te.compute(data.shape, lambda i, k: data[i, k] * data[i, k], name="squares")
    k = te.reduce_axis((0, width), "k")
    out = te.compute((rows, 16), lambda i, j: te.sum(squares[i, k] * weight[k, j], k), name="out")
    return [data, weight, out]

def expected(data, weight):
    return data**2 @ weight

panel = wb.Workbench(smooth, "cpu", args=(32,), reference=expected)
panel"""
TABS = ("Explore", "Trials", "Space", "Kernel", "Why", "Diff", "Race", "Bench", "Runs", "Python")


def rerun(lab, source):
    cell = "jupyterapp.shell.currentWidget.content.widgets[0].model.sharedModel"
    lab.page.evaluate(f"source => {cell}.setSource(source)", source)
    lab.start_cell(0)


def tune(lab, expect, trials, against):
    lab.field("trials").fill(str(trials))
    lab.field("seconds").fill("")
    lab.press("Tune")
    expect(lab.page.locator(".wb-status")).to_contain_text("finished")
    expect(lab.page.locator(".wb-headline")).to_contain_text(f"✓ matches {against}")


def offered(lab):
    return [one.partition(":")[0] for one in lab.field("tuner").locator("option").all_inner_texts()]


def run_the_code_tab(lab, then):
    script = "exec(panel.code.partition('# What Tune does')[0])"
    return lab.python(f"{script}\nprint('=>', {then})").rpartition("=> ")[2]


def test_a_template_in_a_cell_is_tuned_edited_and_mistyped(lab, expect):
    root = lab.page.locator(".wb-root")
    lab.open(TEMPLATE)
    lab.start_cell(0)
    expect(root).to_contain_text("scale · 7 configs")
    lab.field("n").fill("128")
    expect(root).to_contain_text("scale · 8 configs")
    assert {"fast", "ansor"} <= {*offered(lab)}
    tune(lab, expect, 3, "the unscheduled compute")
    lab.look("template")
    assert run_the_code_tab(lab, "tasks[0].args, 'float32(2.0)' in kernel.tir") == "(128,) True"

    rerun(lab, TEMPLATE.replace("* 2", "* 3"))
    expect(root).to_contain_text("scale · 7 configs")
    lab.tab("Kernel")
    expect(lab.source()).to_contain_text("float32(3.0)")
    lab.tab("Runs")
    lab.page.locator(".wb-saved tr", has_text="scale(128)").click()
    expect(root).to_contain_text("A run holds no code")
    expect(root.get_by_role("button", name="Resume")).to_have_count(0)
    lab.look("no-code")

    rerun(lab, TEMPLATE.replace("define_split", "define_splat"))
    expect(root.locator(".wb-mistake")).to_contain_text("line 9")
    expect(root.locator(".wb-mistake")).to_contain_text("define_splat")
    expect(root.get_by_role("button", name="Tune")).to_be_disabled()
    root.locator(".wb-own summary").click()
    lab.look("mistake")


def test_a_te_function_is_tuned_by_ansor_in_every_tab(lab, expect):
    root = lab.page.locator(".wb-root")
    lab.open(FUNCTION)
    lab.start_cell(0)
    expect(root).to_contain_text("checked against your reference")
    assert offered(lab) == ["ansor"]
    expect(lab.field("width")).to_have_value("32")
    lab.field("width").fill("16")
    until(lambda: lab.python("print([task.args for task in panel.tasks])") == "[(32, 16)]")
    tune(lab, expect, 3, "your reference")
    lab.look("te-Progress")
    for title in TABS:
        lab.tab(title)
        until(lambda: lab.python("print(panel._view._tab)") == title)  # noqa: B023
        lab.look(f"te-{title}")
        assert title == "Runs" or "numpy" not in root.inner_text()
    lab.tab("Space")
    expect(root.locator(".wb-sketches [aria-current]")).to_contain_text("out")
    lab.control("sketch").select_option("0")
    expect(root.locator(".wb-space tr.wb-muted")).to_contain_text("out.local.vectorize")
    expect(lab.control("out.local.vectorize")).to_have_count(0)
    lab.tab("Kernel")
    lab.press("Schedule")
    expect(lab.source()).to_contain_text("tuple(out.op.axis)")
    lab.press("Stages")
    expect(root.locator(".wb-stages")).to_contain_text("squares")
    lab.tab("Diff")
    lab.press("Schedule")
    expect(lab.source()).to_contain_text(".split(")
    lab.look("te-diff-schedule")
    same = "kernel.tir == panel.kernel.tir, tasks[0].code.reference"
    assert run_the_code_tab(lab, same) == "True True"

    lab.python("import shutil; shutil.copy(panel.run.log, 'mine.json')")
    lab.tab("Runs")
    lab.control("log").fill("mine.json")
    lab.press("Open")
    expect(root).to_contain_text("From line")
    lab.tab("Kernel")
    expect(root).to_contain_text("This is the schedule in line")
    lab.look("te-log")
    assert run_the_code_tab(lab, "kernel.tir == panel.trial.kernel.tir") == "True"

    rerun(lab, "wb.open('mine.json')")
    expect(root).to_contain_text("compute=function_or_op")
    lab.look("bare-log")


@pytest.mark.usefixtures("no_gpu")
def test_ansors_cuda_schedules_for_an_op_are_explored_with_no_gpu(lab, expect):
    root = lab.page.locator(".wb-root")
    op = "wb.ops.conv2d('1x8x8x8', '8x8x1x1')"
    lab.open(f"import workbench as wb\npanel = wb.Workbench({op}, 'h100')\npanel")
    lab.start_cell(0)
    expect(root).to_contain_text("conv2d_nchw.cuda ·")
    lab.field("tuner").select_option(index=offered(lab).index("ansor"))
    expect(root.locator(".wb-tasks")).to_contain_text("conv2d.ansor ·")
    lab.look("op-untuned")
    lab.press("A random schedule")
    expect(root.locator(".wb-side h4")).to_contain_text("Config")
    lab.tab("Kernel")
    # The view opens on what changed, which a random schedule may have anywhere.
    until(lambda: "__shared__" in lab.python("print(panel.kernel.source)"))
    expect(lab.page.locator(".wb-source-stale")).to_have_count(0)
    lab.source().get_by_role("searchbox").fill("__shared__")
    expect(lab.source()).to_contain_text("__shared__")
    lab.source().get_by_role("searchbox").fill("")
    lab.look("op-cuda")
    lab.press("Schedule")
    knob = lab.control("conv2d_nchw.unroll")
    knob.select_option("1" if knob.input_value() == "0" else "0")
    unroll = knob.locator("option:checked").inner_text()
    until(lambda: lab.python("print(panel._view.state.config['conv2d_nchw.unroll'])") == unroll)
    assert f'"auto_unroll_max_step", {unroll})' in run_the_code_tab(lab, "listing")
    lab.look("op-schedule")
    lab.press("Stages")
    expect(root.locator(".wb-stages")).to_contain_text("per block")
    expect(root.locator(".wb-coming")).to_have_count(0)  # It is not left dimmed.
    expect(lab.source()).to_have_count(0)
    box = lab.control("index")
    shown = box.input_value()
    box.fill("9" * 16)  # As in a larger op's space.
    assert box.evaluate("box => box.scrollWidth <= box.clientWidth + 1")
    box.fill(shown)
    lab.look("op-stages")
    lab.press("TIR")
    expect(lab.source()).to_contain_text("T.")

    lab.field("trials").fill("4")
    lab.field("seconds").fill("")
    lab.press("Survey")
    expect(root.locator(".wb-status")).to_contain_text("finished")
    lab.tab("Explore")
    lab.look("op-survey")
    folder = lab.python("print(panel.run.folder)")
    lab.field("tuner").select_option(index=0)
    expect(root.locator(".wb-tasks")).to_contain_text("conv2d_nchw.cuda ·")
    expect(root.locator(".wb-status")).to_have_count(0)
    lab.tab("Runs")
    root.locator(f"tr[data-key='{folder}']").click()
    expect(root.locator(".wb-tasks")).to_contain_text("conv2d.ansor ·")
    expect(root.locator(".wb-status")).to_contain_text("finished")

    lab.field("op").select_option("a whole model")
    until(lambda: "ansor" not in offered(lab))
