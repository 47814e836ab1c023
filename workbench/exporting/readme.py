"""What an exported folder says about itself."""

import html
import re
from collections.abc import Iterable

from workbench import wording
from workbench.exporting import programs
from workbench.exporting.choice import Choice
from workbench.exporting.library import Call, Library
from workbench.exporting.models import Made
from workbench.exporting.template_files import filled, filled_for
from workbench.runs import Run
from workbench.targets import Target


def signatures(calls: list[Call]) -> list[str]:
    return [f"{name}({', '.join(map(str, tensors))})" for name, tensors in calls]


def _plain(text: object) -> str:
    """Someone's own words, on one line, and with nothing that Markdown or HTML would read."""
    line = html.escape(wording.printable(str(text)), quote=False)
    return re.sub(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", line)


def _name(text: str) -> str:
    return f"`{text}`" if re.fullmatch(r"[\w./@-]+", text) else _plain(text)


def text(chosen: Choice, library: Library) -> str:
    task = chosen.trial.task
    return filled_for(
        library,
        "README.md.in",
        subject=_plain(task.op or task.name),
        how="untuned" if chosen.loss else f"with a tuned config of {_name(task.name)}",
        target=wording.printable(task.target.tvm),
        time=_standing(chosen, library),
        version=library.tvm_version,
        reference=library.reference,
        tolerance=f"{library.tolerance:.3g}",
        tensors=_rows(library),
        python=library.python,
        foreign=_foreign(task.target, library),
        record=_record(chosen),
        functions=filled_for(
            library,
            f"functions_{library.form}.md.in",
            main=f"main({', '.join(map(str, library.arguments[:-1]))}) -> {library.arguments[-1]}",
            signatures=_calls(library),
        ),
        device=_device(task.target, chosen.threads, library) + _torch(library, task.target),
    )


def of_model(run: Run, made: Made) -> str:
    target, library = run.tasks[0].target, made.library
    if made.timing is None:
        said = f"**This export is not checked.** {_plain(made.unchecked)}"
    else:
        where, took = _plain(made.timing.device), wording.duration(made.timing.seconds)
        said = f"It matched {library.reference} on {where}, where a call took {took}."
    return filled(
        "model.md.in",
        subject=_plain(run.header.subject),
        target=wording.printable(target.tvm),
        time=said,
        version=library.tvm_version,
        reference=library.reference,
        relative=f"{library.relative:.1%}",
        tensors=_rows(library),
        foreign=_foreign(target, library),
        device=_device(target, made.threads, library),
        torch=_torch(library, target),
    )


def _torch(library: Library, target: Target) -> str:
    if programs.torch_obstacle(library.form, target):
        return ""
    inputs = ", ".join(one.word for one in library.arguments if one.role == "input")
    weights = " and `weights.params`" * bool(library.constants)
    return filled("torch.md.in", inputs=inputs, weights=weights)


def _standing(chosen: Choice, library: Library) -> str:
    trial, whole = chosen.trial, chosen.whole
    where = f" on {_plain(trial.timing.device)}" if trial.timing else ""
    where += ", with a cold cache" if trial.timing and trial.timing.cold_cache else ""
    lines = [f"While tuning, its kernel took {trial.result}{where}."]
    if chosen.loss:
        lines = [f"It is untuned, since {chosen.loss}."]
    if whole:
        took = wording.duration(whole.seconds)
        prepared = " with prepared weights" if library.weights else ""
        matched = f"It matched {library.reference} on {_plain(whole.device)}"
        lines.append(f"{matched}, where a call{prepared} took {took}.")
    if chosen.unchecked:
        lines.append(f"\n**This export is not checked.** {_plain(chosen.unchecked)}")
        lines.append("Run one of its programs on the device before you rely on it.")
    return "\n".join(lines)


def _record(chosen: Choice) -> str:
    if chosen.loss:
        return "empty, as there is no config to keep"
    return f"the config as {chosen.trial.task.backend.log_record}"


def _calls(library: Library) -> str:
    once = (f"{line}  # in prepare" for line in signatures(library.preparing))
    return "\n".join([*once, *signatures(library.computing)])


def _rows(library: Library) -> str:
    rows = (
        (f"`{one.word}`", one.role, wording.shape(one.shape), one.dtype, f"`{one.file}`")
        for one in library.arguments
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _foreign(target: Target, library: Library) -> str:
    if target.is_native:
        return ""
    return filled("foreign.md.in", machine=target.machine, version=library.tvm_version)


def _device(target: Target, threads: int | None, library: Library) -> str:
    if target.kind == "opencl":
        runtime = "It needs a TVM that was built with `USE_OPENCL=ON`."
        if library.runtime:
            runtime = filled("bridge_opencl.md.in", bridge=library.runtime[0]).strip()
        return filled("opencl.md.in", machine=target.machine, runtime=runtime)
    if not library.cuda:
        advice = f" So set it to {threads}, as it was timed and as both programs do."
        return filled("cpu.md.in", threads=advice if threads else "")
    runtime = "It needs a TVM that was built with `USE_CUDA=ON`."
    if library.runtime:
        files = {"cudart": library.runtime[0], "bridge": library.runtime[-1]}
        runtime = filled_for(library, "bridge_cuda.md.in", **files).strip()
    alone = f"There is no `standalone.cu`, because {library.cuda['problem']}.\n"
    if not library.cuda["problem"]:
        timed = filled("timed_code.md.in") if library.cuda["compiled"] else ""
        alone = filled("standalone.md.in", timed=timed)
    return filled("cuda.md.in", arch=target.arch, runtime=runtime, standalone=alone)


def of_own(chosen: Choice, files: Iterable[str]) -> str:
    """For CUDA of the user's own."""
    trial = chosen.trial
    device = re.sub(r"[^\w ().,#-]", " ", trial.timing.device if trial.timing else "")
    checked = "It was not checked." if chosen.unchecked else "Its outputs matched your reference."
    name = re.sub(r"[^\w.]", "_", next(iter(files)))
    return (
        f"# A tuned kernel\n\n`{name}` is your source under the defines of its best config. "
        "Its first lines say how to launch it.\n\n"
        f"It took {trial.result} on the {device}. {checked}\n"
    )
