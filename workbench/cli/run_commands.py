"""The commands that make a run, go on with one, or read those that are saved."""

import argparse
import shutil
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from workbench import wording
from workbench.cli import devices, engines, output, subjects, user_files
from workbench.errors import InputError
from workbench.logs import output_file
from workbench.models import Layer, ModelTasks
from workbench.runs import Run, bottleneck, failures, opener, reader, replay, summary
from workbench.runs.header import Budget
from workbench.runs.model_result import ModelResult
from workbench.tuning import recorded_spaces, resumption, session

_LOG_EVERY_SECONDS = 5


def _model_document(model: ModelResult) -> dict[str, Any]:
    def tuned(one: Layer) -> dict[str, Any]:
        best = one.best and {
            "seconds": one.best.seconds,
            "config": one.best.config.index,
            "task": one.best.task.label,
            "verified": one.best.verified,
        }
        return output.layer_document(one) | {"trials": one.trials, "best": best}

    names = ("name", "shapes", "before", "after", "estimated_seconds", "verified", "reference")
    found = {name: getattr(model, name) for name in (*names, "notes")}
    rest = [one._asdict() for one in model.rest]
    return found | {"layers": list(map(tuned, model.layers)), "rest": rest}


def _document(run: Run) -> dict[str, Any]:
    best = run.best and {
        "seconds": run.best.seconds,
        "config": run.best.config.index,
        "knobs": dict(run.best.config),
        "task": run.best.task.label,
        "verified": run.best.verified,
        "op_seconds": run.best.op_timing and run.best.op_timing.seconds,
    }
    document: dict[str, Any] = {
        "run": str(run.folder),
        "state": run.state,
        "device": run.device,
        "cold_cache": run.cold_cache,
        "trials": len(run.trials),
        "valid": run.history.valid,
        "untuned_seconds": run.untuned_seconds,
        "best": best,
        "problem": run.problem,
    }
    if run.is_remote:
        target = run.tasks[0].target
        where = target.remote.options if target.remote else {}
        document["remote"] = where | {"target": target.tvm, "servers": run.servers}
    if run.model:
        document["model"] = _model_document(run.model)
    return document


def _watch(run: Run) -> None:
    """One line that is rewritten on a terminal, and a line now and then in a log."""
    terminal, logged, activity = sys.stderr.isatty(), time.monotonic(), None
    while not run.job.idle.wait(0.25):
        line = wording.printable(" · ".join([*summary.headline(run)[:1], summary.status(run)]))
        waits = run.job.activity != activity and (run.job.activity or "").startswith("Waiting")
        if terminal:
            # A line that wraps cannot be rewritten, and a wait's reason is long.
            room = shutil.get_terminal_size().columns - 1
            said = f"{wording.printable(run.job.activity or '')}\n" if waits else ""
            print(f"\r\x1b[K{said * (len(line) > room)}{line[:room]}", end="", file=sys.stderr)
        elif waits or time.monotonic() - logged >= _LOG_EVERY_SECONDS:
            print(line, file=sys.stderr)
            logged = time.monotonic()
        activity = run.job.activity
    if terminal:
        print("\r\x1b[K", end="", file=sys.stderr)


def _see_out(run: Run, on_interrupt: str) -> None:
    try:
        print(wording.printable(summary.caption(run)), file=sys.stderr)
        _watch(run)
    except KeyboardInterrupt:
        run.stop()
        print(f"\n{on_interrupt}", file=sys.stderr)
    try:
        run.wait()
    except KeyboardInterrupt:
        if not run.model:
            raise
        run.wait()  # That has stopped its checks, and it is about to end.


def tune(options: argparse.Namespace) -> int:
    """Tune an op or a model, and save the run."""
    budget = Budget(options.seconds, options.trials, options.early_stopping)
    gpus = devices.gpus(options)
    tasks = subjects.chosen_tasks(options)
    run = (tasks.tune if isinstance(tasks, ModelTasks) else partial(session.start, tasks))(
        tuner=options.tuner,
        seed=options.seed,
        warm_start=not options.no_warm_start,
        gpus=gpus,
        cold_cache=options.cold_cache,
        out=options.out,
        within=options.within,
        **vars(budget),
    )
    return _finish(run, options)


def resume(options: argparse.Namespace) -> int:
    """Go on with a saved run, trying no config twice. `tune --resume` is the same."""
    more = {"seconds": options.seconds, "trials": options.trials}
    try:
        reference = user_files.loaded(options.reference, "reference")
        run = opener.open_any(
            options.run, compute=user_files.computes(options), reference=reference
        )
        if options.engine not in (None, engine := run.tasks[0].engine):
            raise InputError("engine", f"this run is the {engine} engine's, and goes on in that")
        if run.tasks[0].lacks_reference:
            raise InputError("reference", "this run was checked against a reference; give it again")
        gpus, on = devices.gpus(options), devices.remote(options, run.tasks[0].target.tvm)
        if resumption.obstacle(run, bool(options.model_file)) is None:
            engines.ensure(engine)
        run = resumption.resume(run, gpus=gpus, on=on, model=options.model_file, **more)
    except InputError as error:
        about_run = error.field in ("run", "path", "on", "target")
        raise (InputError("resume", error.problem) if about_run else error) from None
    return _finish(run, options)


def _finish(run: Run, options: argparse.Namespace) -> int:
    checking = (
        "the model; interrupt again to skip that"
        if run.model
        else f"the fastest kernel against {run.tasks[0].checked_against}"
    )
    _see_out(run, f"Stopped. Checking {checking}.")
    if options.json:
        output.print_json(_document(run))
    else:
        print(summary.status(run))
        if run.model:
            output.print_layers(run.model.layers, run.model.rest)
            print(" · ".join(summary.headline(run)), *run.model.notes, sep="\n")
        elif run.best:
            print(" · ".join(summary.headline(run)))
            print(f"{run.best.task.name}, config {run.best.config.index}: {run.best.config}")
        if where := summary.where(run):
            print(wording.printable(where))
        print(f"Saved in {run.folder}")
    found = run.model.after and run.model.verified is not False if run.model else run.best
    return 0 if found and run.state != "failed" else 1


def survey(options: argparse.Namespace) -> int:
    """Compile random CUDA configs, with no GPU, and say how many are valid and why not."""
    run = subjects.chosen_task(options).survey(
        options.samples, seed=options.seed, within=options.within, out=options.out
    )
    _see_out(run, "Stopped.")
    found = [(len(one.trials), one.reason) for one in failures.breakdown(run.trials)]
    if options.json:
        reasons = [{"count": count, "reason": reason} for count, reason in found]
        output.print_json(_document(run) | {"failures": reasons})
    else:
        print(" · ".join([summary.status(run), *summary.headline(run)]))
        output.print_table(found, "  ")
        print(f"Saved in {run.folder}")
    return 0 if run.history.valid and run.state != "failed" else 1


def record(options: argparse.Namespace) -> int:
    """Measure every config of a space, and write them as a file that anyone can tune."""
    path = output_file.free(options.out, options.overwrite, "out")
    _see_out(
        run := recorded_spaces.begin(subjects.chosen_task(options), options.within), "Stopped."
    )
    recorded_spaces.write(run, path)
    if options.json:
        output.print_json(_document(run) | {"out": str(path)})
    else:
        print(f"{summary.status(run)}\nWrote {path}")
    return 0


def profile(options: argparse.Namespace) -> int:
    """Read a trial's hardware counters, and store them with its run."""
    shipped = replay.shipped()
    folder = options.run if Path(options.run).exists() else shipped.get(options.run, options.run)
    run = reader.open_run(folder, user_files.computes(options) or ())
    run.is_recording = folder in shipped.values()
    best = run.best.number if run.best else None
    number = best if options.trial is None else options.trial
    if number is None or not 0 <= number < len(run.trials):
        raise InputError("trial", f"name one from 0 to {len(run.trials) - 1:,}")
    found, trial = run.trials[number].profile(), run.trials[number]
    if options.json:
        stalls = [one._asdict() for one in found.stalls]
        output.print_json(
            {"trial": number, "device": found.device, "counters": dict(found), "stalls": stalls}
        )
        return 0
    print(f"Trial {number}, counted on {wording.printable(found.device)}")
    print(bottleneck.verdict(trial.task, trial.kernel, trial))
    output.print_table(bottleneck.counter_rows(found, trial.kernel), "  ")
    output.print_table(
        (
            (f"line {one.line}", f"{one.share:.0%}", wording.printable(one.reason))
            for one in found.stalls[:8]
        ),
        "  ",
    )
    return 0


def report(options: argparse.Namespace) -> int:
    """Write a saved run as one HTML file that opens offline."""
    from workbench.charts.report import report as write

    run = reader.open_run(options.run, user_files.computes(options) or ())
    try:
        print(write(run, options.out, overwrite=options.overwrite))
    except InputError as error:
        raise InputError("out", error.problem) from None
    return 0


def runs(options: argparse.Namespace) -> int:
    """List the saved runs, newest first."""
    if options.dir and not Path(options.dir).expanduser().is_dir():
        raise InputError("dir", f"there is no folder {options.dir}")
    saved = reader.list_runs(options.dir)
    if options.json:
        output.print_json([_document(run) for run in saved])
    elif saved:
        rows = [(run.folder and run.folder.name, *reader.listed(run)[1:]) for run in saved]
        output.print_table([("folder", *reader.LIST_COLUMNS[1:]), *rows])
    else:
        print("No runs are saved here.")
    return 0
