"""The Python that does what the panel shows."""

from collections.abc import Mapping, Sequence

from workbench.ops import Op
from workbench.runs import Run
from workbench.tasks import Task
from workbench.widgets.selection import Selection


def for_form(
    op: Op, target: str, chosen: Sequence[Task], options: Mapping[str, object]
) -> list[str]:
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
    one = len(chosen) == 1
    call = f"tasks[{chosen[0].name!r}].tune(" if one else f"wb.tune(op, {target!r}, "
    return [
        f"op = wb.ops.{op!r}",
        f"tasks = wb.extract(op, {target!r})",
        f"run = {call}{arguments})  # returns at once; `run` displays live",
        "run.wait().best",
    ]


def _for_run(run: Run) -> str:
    return "wb.replay().wait()" if run.is_recording else f"wb.open({str(run.folder)!r})"


def script(form: Sequence[str], run: Run | None, selection: Selection | None) -> str:
    paragraphs = [["import workbench as wb"], form]
    if run and selection and selection.task in run.tasks:
        lines = ["# The run and the kernel that are shown", f"shown = {_for_run(run)}"]
        if selection.trial is not None:
            lines.append(f"kernel = shown.trials[{selection.trial}].kernel")
        else:
            task = f"shown.tasks[{run.tasks.index(selection.task)}]"
            lines.append(f"kernel = {task}.kernel({selection.index}, check=False)")
        paragraphs.append([*lines, "print(kernel.source)"])
    elif selection and form:
        config = "" if selection.index is None else f"{selection.index}, check=False"
        kernel = f"kernel = tasks[{selection.task.name!r}].kernel({config})"
        paragraphs[1:] = [[*form[:2], kernel, "print(kernel.source)"], form[2:]]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
