"""The relax engine in the panel, in real JupyterLab."""

import fcntl

import pytest
from support import until

from workbench.engine import interpreters

pytestmark = pytest.mark.browser

OP = "wb.ops.conv2d((1, 4, 4, 4), (8, 4, 1, 1))"
TABS = ("Explore", "Trials", "Space", "Kernel", "Why", "Diff", "Race", "Bench", "Python")


def show(lab, arguments, before=""):
    lab.open(f"import workbench as wb\n{before}\npanel = wb.Workbench({OP}, {arguments})\npanel")
    lab.start_cell(0)
    return lab.page.locator(".wb-root")


def choose(lab, tuner):
    labels = lab.field("tuner").locator("option").all_inner_texts()
    lab.field("tuner").select_option(index=[one.split(":")[0] for one in labels].index(tuner))


def run_the_code_tab(lab, expression):
    return lab.python(f"exec(panel.code.split('# What Tune does')[0])\nprint({expression})")


def without_the_engine(folder):
    """And with no index for pip, so that an install really fails."""
    changed = {"TVM_WORKBENCH_RELAX_PYTHON": "", "TVM_WORKBENCH_ENGINES": str(folder)}
    changed |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    return f"import os; os.environ.update({changed!r})"


@pytest.mark.relax
@pytest.mark.usefixtures("own_kernel")
def test_a_run_is_tuned_read_resumed_and_reopened_without_its_engine(lab, expect, tmp_path):
    root = show(lab, "'cpu'")
    expect(root.locator(".wb-tasks")).to_contain_text("conv2d_NCHWc")
    choose(lab, "metaschedule")
    expect(root.locator(".wb-tasks")).to_contain_text("conv2d.relax ·")
    lab.field("trials").fill("5")
    lab.press("Tune")
    expect(root.locator(".wb-status")).to_contain_text("finished")
    expect(root.locator(".wb-headline")).to_contain_text("✓ matches numpy")
    until(lambda: lab.points().count())
    lab.look("relax-Progress")
    for title in TABS:
        lab.tab(title)
        until(lambda: lab.python("print(panel._view._tab)") == title)  # noqa: B023
        lab.look(f"relax-{title}")
        assert "Ansor" not in root.inner_text()
    lab.tab("Space")
    expect(root.locator(".wb-sketches")).to_contain_text("MetaSchedule starts from")
    for title in ("Diff", "Kernel"):
        lab.tab(title)
        lab.press("Schedule")
        expect(lab.source()).to_contain_text("sch.get_")
    same = "tasks[0].same_as(task), kernel.tir == panel.kernel.tir"
    assert run_the_code_tab(lab, same).endswith("True True")
    lab.press("Resume")
    expect(root.locator(".wb-status")).to_contain_text("10 trials")
    expect(root.locator(".wb-status")).to_contain_text("finished")

    folder = lab.python("print(panel.run.folder)")
    lab.shut_down_kernel()
    root = show(lab, "'cpu'", without_the_engine(tmp_path))
    expect(root.locator(".wb-tasks")).to_contain_text("conv2d_NCHWc")
    lab.tab("Runs")
    root.locator(f"tr[data-key='{folder}']").click()
    expect(root.locator(".wb-install")).to_contain_text("is not installed")
    expect(root.locator(".wb-status")).to_contain_text("10 trials")
    until(lambda: lab.points().count())
    lab.tab("Explore")
    until(lambda: lab.chart("chart.data[0].dimensions.length", "parallel"))
    lab.tab("Kernel")
    expect(root.locator(".wb-page:visible")).to_contain_text("not installed")
    lab.look("relax-reopened")
    choose(lab, "fast")
    expect(root.locator(".wb-tasks")).to_contain_text("conv2d_NCHWc")
    expect(root.locator(".wb-status")).to_have_count(0)


@pytest.mark.relax
@pytest.mark.usefixtures("no_gpu")
def test_cuda_schedules_are_read_and_turned_with_no_gpu(lab, expect):
    root = show(lab, "'h100', engine='relax'")
    expect(root).to_contain_text("With no schedule from MetaSchedule")
    lab.press("A random schedule")
    expect(root.locator(".wb-side h4")).to_contain_text("Config")
    lab.tab("Kernel")
    expect(lab.source()).to_contain_text("main_kernel")
    assert "__shared__" in lab.python("print(panel.kernel.source)")
    expect(root.locator(".wb-side")).to_contain_text("registers")
    lab.look("relax-cuda")
    lab.press("Schedule")
    before = lab.python("print(panel.kernel.config.index)")
    knob = lab.control("root.unroll")
    knob.select_option("1" if knob.input_value() == "0" else "0")
    until(lambda: lab.python("print(panel.kernel.config.index)") != before)
    assert run_the_code_tab(lab, "listing == panel.kernel.text('python')").endswith("True")
    for title in ("Why", "Space"):
        lab.tab(title)
        lab.look(f"relax-cuda-{title}")


@pytest.mark.relax
def test_three_searchers_race_on_one_chart(lab, expect):
    root = show(lab, "'cpu', engine='relax'")
    expect(root.locator(".wb-tasks")).to_contain_text("conv2d.relax ·")
    lab.tab("Race")
    for tuner in ("xgb", "random", "ansor", "metaschedule"):
        lab.control(f"tuner {tuner}").click()
    lab.control("seconds").fill("4")
    lab.page.keyboard.press("Enter")
    lab.press("Race")
    for turn in ("2 of 3, ansor", "3 of 3, metaschedule"):
        expect(root.locator(".wb-compare")).to_contain_text(turn)
    expect(root.locator("button:text-is('Race')")).to_be_enabled()
    names = "chart.data.map(trace => trace.name.split(' ')[0])"
    until(lambda: lab.chart(names, "compare") == ["fast", "ansor", "metaschedule"])
    for tuner in ("Whole op", "fast", "ansor", "metaschedule"):
        expect(root.locator(".wb-verdict")).to_contain_text(tuner)
    lab.look("relax-race")


@pytest.mark.relax
@pytest.mark.usefixtures("own_kernel")
def test_an_install_asks_first_and_can_fail_be_cancelled_and_end(lab, expect, tmp_path):
    root = show(lab, "'cpu', engine='relax'", without_the_engine(tmp_path))
    prompt, tasks = root.locator(".wb-install"), root.locator(".wb-tasks")
    expect(prompt).to_contain_text("a download of")
    expect(prompt).to_contain_text(str(tmp_path))
    expect(root.locator("button:text-is('Tune')")).to_be_disabled()
    assert not list(tmp_path.glob("relax*"))
    lab.look("relax-install")

    lab.press("Install")
    expect(prompt).to_contain_text("was not installed")
    assert not list(tmp_path.glob("relax-*"))
    lab.look("relax-install-failed")

    with (tmp_path / "relax.lock").open("a") as lock:  # As another notebook's install would.
        fcntl.flock(lock, fcntl.LOCK_EX)
        lab.press("Retry")
        expect(prompt).to_contain_text("Waiting for another install")
        lab.look("relax-installing")
        choose(lab, "fast")
        expect(tasks).to_contain_text("conv2d_NCHWc")
        lab.press("Cancel")
        expect(prompt).to_have_text("")

        lab.tab("Race")
        lab.control("tuner metaschedule").click()
        lab.press("Race")
        expect(prompt).to_contain_text("is not installed")
        assert lab.python("print(panel._view.state.race)") == "None"

        choose(lab, "metaschedule")
        lab.press("Install")
        expect(prompt.get_by_role("progressbar")).to_be_visible()
        made = tmp_path / interpreters.environment().name
        (python := made / "bin/python").parent.mkdir(parents=True)
        python.write_text(f'#!/bin/sh\nexec "{interpreters.python_for("relax")}" "$@"\n')
        python.chmod(0o755)
        (made / interpreters.PROVEN).touch()
    expect(tasks).to_contain_text("conv2d.relax ·")
    expect(prompt).to_have_text("")
