"""The command line's grammar. An op's flags come from its declaration."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import workbench
from workbench import ops, wording
from workbench.backends import TUNERS
from workbench.cli import (
    bench_command,
    compare_command,
    devices,
    doctor,
    engines,
    export_command,
    lab,
    logs,
    op_flags,
    run_commands,
    serve_commands,
    shorthands,
    task_commands,
)
from workbench.cli.subjects import FUNCTION, MODEL
from workbench.comparing.comparison import DEFAULT_TRIALS
from workbench.engine.interpreters import ENGINES, RELAX
from workbench.engine.relay.serving import endpoints, offers
from workbench.kernels.kernel import LANGUAGES
from workbench.rpc.address import SERVER_PORT, TRACKER_PORT
from workbench.targets import named, presets
from workbench.tasks.task import DEFAULT_SAMPLES
from workbench.tuning import DEFAULT_SECONDS

Parser = argparse.ArgumentParser
Command = Callable[[argparse.Namespace], int]
Flags = Callable[[Parser], None]

_OWN_OP = "one of these, FILE.onnx, FILE.pt2, or FILE.py:NAME for an op or a function of your own"
_OWN_FUNCTION = (
    "An AutoTVM template of your own, a TE function that returns its tensors, or a task."
)
_MODEL_FILE = "A whole model, from an ONNX or .pt2 file. The word model can be left out."
_UNTUNED_TASK = "the one that an untuned build uses"
_GPUS = "the cards to time on; by default the first"


# Flags that several commands have.


def _add_json(parser: Parser, **default: Any) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document", **default)


def _add_task(parser: Parser, default: str) -> None:
    parser.add_argument("--task", metavar="NAME", help=f"one implementation; by default {default}")


def _add_own_tuner(parser: Parser) -> None:
    parser.add_argument("--tuner", metavar="NAME", help="ansor or metaschedule, for its own task")


def _add_within(parser: Parser) -> None:
    parser.add_argument("--within", metavar="CONDITION", help='as in "vec >= 2 and threads <= 256"')


def _add_run(parser: Parser) -> None:
    parser.add_argument("run", metavar="RUN", help="its folder, or its name in the runs folder")


def _add_args(parser: Parser) -> None:
    parser.add_argument("--args", metavar="TUPLE", help="its arguments, as Python literals")


def _add_reference(parser: Parser) -> None:
    text = "computes the outputs from the inputs, as numpy arrays"
    parser.add_argument("--reference", metavar="FILE.py:NAME", help=text)


def _add_compute(parser: Parser) -> None:
    text = "the function that was tuned, since a run or a log holds no code; repeatable"
    parser.add_argument("--compute", action="append", default=[], metavar=FUNCTION, help=text)


def _add_remote(parser: Parser, **default: Any) -> None:
    flag = parser.add_argument_group("a remote device, which proposes the target").add_argument
    flag("--tracker", metavar="HOST:PORT", help="TVM's RPC tracker", **default)
    key = "its devices' key; not needed where it has only one"
    flag("--key", "--tracker-key", help=key, **default)
    flag("--server", metavar="HOST:PORT", help="one RPC server, with no tracker", **default)


def _add_listening(parser: Parser, usual: int) -> None:
    parser.add_argument(
        "--share",
        metavar="WHO",
        help="admit other accounts, as in ada,bob or @GROUP or everyone; they can run code as you",
    )
    parser.add_argument(
        "--host",
        default=endpoints.LOOPBACK,
        help=f"by default {endpoints.LOOPBACK}; any other admits whoever can reach it",
    )
    parser.add_argument("--port", type=int, help=f"by default the first free from {usual}; 0: any")
    parser.add_argument("--json", action="store_true", help="print one JSON document when ready")


def _add_ops(by_op: Any, files: dict[str, str], add_shared: Flags) -> None:
    """A parser for each op, and for each of the `files` that may stand for one."""
    texts = {name: op.__doc__ for name, op in ops.OPS.items()}
    for name, text in (texts | files).items():
        # An op's fields are added last and win, so attention's --key is its own.
        parser = by_op.add_parser(
            name, help=text, description=text, allow_abbrev=False, conflict_handler="resolve"
        )
        add_shared(parser)
        if name == MODEL:
            parser.add_argument("model", metavar="FILE")
            size = (
                "a dynamic dimension, as in batch=1, or an input, as in x=1x3x224x224; repeatable"
            )
            parser.add_argument(
                "--shape", action="append", default=[], metavar="NAME=SIZE", help=size
            )
        elif name == FUNCTION:
            _add_args(parser)
            _add_reference(parser)
        else:
            op_flags.add(parser, ops.OPS[name])


# The commands that take an OP.


def _with_op(add_flags: Flags, parser: Parser, model: bool = True) -> None:
    def add_shared(one: Parser) -> None:
        targets = f"cpu, gpu, {', '.join([*named.NAMED, *presets.PRESETS])}, or a TVM target string"
        one.add_argument("--target", help=f"{targets}; by default the GPU if there is one")
        _add_remote(one)
        one.add_argument("--engine", choices=ENGINES, help="by default relay, or the tuner's")
        add_flags(one)
        _add_json(one)

    add_shared(parser)  # For its help. The op's parser reads them.
    parser.epilog = f"An op's own options, such as its shapes: {parser.prog} OP --help"
    by_op = parser.add_subparsers(dest="op", required=True, metavar="OP", help=_OWN_OP)
    files = {MODEL: _MODEL_FILE} if model else {}
    _add_ops(by_op, files | {FUNCTION: _OWN_FUNCTION}, add_shared)


def _tasks_flags(parser: Parser) -> None:
    _add_own_tuner(parser)
    if parser.prog.endswith(MODEL):
        parser.add_argument("--no-measure", action="store_true", help="give shares of FLOPs")


def _kernel_flags(parser: Parser) -> None:
    _add_task(parser, _UNTUNED_TASK)
    _add_own_tuner(parser)
    parser.add_argument(
        "--config", help="an index, or values as in vec=4,tile_f.thread=8; by default, untuned"
    )
    parser.add_argument("--accesses", action="store_true", help="list its loads and stores instead")
    parser.add_argument("--show", choices=["source", *LANGUAGES], default="source")
    parser.add_argument("--readable", action="store_true", help="drop redundant casts and brackets")
    parser.add_argument("--out", metavar="FILE", help="compile it to a .so, .tar or .o file")
    parser.add_argument("--overwrite", action="store_true")


def _bench_flags(parser: Parser) -> None:
    _add_task(parser, "all")
    parser.add_argument(
        "--run", action="append", metavar="RUN", help="take tuned configs from this run only"
    )
    parser.add_argument("--no-pytorch", action="store_true", help="leave PyTorch out")
    parser.add_argument("--weights-as-inputs", action="store_true", help="and not as constants")
    parser.add_argument("--sweep", metavar="SIZE[=1,2,4]", help="vary batch, channels or another")
    parser.add_argument("--gpus", metavar="0", help="the card to time on; by default the first")
    parser.add_argument("--cold-cache", action="store_true", help="empty L2 before each call")


def _tune_flags(parser: Parser) -> None:
    _add_task(parser, "all share the budget")
    defaults = "fast, ansor for a TE function, and metaschedule with --engine relax"
    tuners = f"{', '.join(TUNERS)}, or FILE.py:CLASS; by default {defaults}"
    parser.add_argument("--tuner", metavar="NAME", help=tuners)
    _add_within(parser)
    parser.add_argument("--trials", metavar="N", help="end after N trials")
    seconds = f"end after S seconds; with neither limit, {DEFAULT_SECONDS}"
    parser.add_argument("--seconds", metavar="S", help=seconds)
    parser.add_argument("--early-stopping", metavar="N", help="end after N trials with no gain")
    parser.add_argument("--seed", type=int, help="for the tuner's random choices")
    parser.add_argument("--no-warm-start", action="store_true", help="ignore saved runs")
    parser.add_argument("--gpus", metavar="0,1", help=_GPUS)
    parser.add_argument("--cold-cache", action="store_true", help="empty L2 before each call")
    parser.add_argument("--out", metavar="DIR", help="the run's folder")


def _survey_flags(parser: Parser) -> None:
    _add_task(parser, _UNTUNED_TASK)
    _add_own_tuner(parser)
    _add_within(parser)
    parser.add_argument("--samples", metavar="N", default=DEFAULT_SAMPLES)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--out", metavar="DIR", help="the survey's folder")


def _record_flags(parser: Parser) -> None:
    _add_task(parser, _UNTUNED_TASK)
    _add_within(parser)
    parser.set_defaults(tuner=None)
    parser.add_argument("--out", metavar="NAME.space.json", default="recorded.space.json")
    parser.add_argument("--overwrite", action="store_true")


# The other commands.


def _lab_flags(parser: Parser) -> None:
    parser.add_argument("--dir", default=lab.FOLDER, help=f"by default ./{lab.FOLDER}")
    parser.epilog = "Other options, such as --port and --no-browser, go to JupyterLab."


def _resume_flags(parser: Parser) -> None:
    moved = "a model's file, if it has moved"
    parser.add_argument("--model", dest="model_file", metavar="FILE", help=moved)
    _add_run(parser)
    parser.add_argument("--trials", metavar="N", help="this many more")
    parser.add_argument("--seconds", metavar="S", help="by default, the rest of the run's budget")
    parser.add_argument("--engine", choices=ENGINES, help="must be the same as the run's")
    parser.add_argument("--gpus", metavar="0,1", help="the cards to time on")
    _add_remote(parser)
    _add_compute(parser)
    _add_reference(parser)
    _add_json(parser)


def _profile_flags(parser: Parser) -> None:
    _add_run(parser)
    parser.add_argument("--trial", type=int, metavar="N", help="by default the best")
    _add_compute(parser)
    _add_json(parser)


def _report_flags(parser: Parser) -> None:
    _add_run(parser)
    parser.add_argument("--out", metavar="FILE", required=True)
    parser.add_argument("--overwrite", action="store_true")
    _add_compute(parser)


def _runs_flags(parser: Parser) -> None:
    parser.add_argument("--dir", help="by default ./workbench-runs")
    _add_json(parser)


def _devices_flags(parser: Parser) -> None:
    _add_remote(parser)
    parser.add_argument("--target", help="check this target against the device")
    _add_json(parser)


def _place_or_label(word: str) -> int | str:
    return int(word) if word.isdecimal() else word


def _log_flags(parser: Parser) -> None:
    flag = parser.add_argument
    flag("paths", nargs="+", metavar="PATH", help="a log, a MetaSchedule folder or a run")
    _add_json(parser)
    flag("--follow", action="store_true", help="report new records until Ctrl-C")
    flag("--csv", metavar="FILE", help="write one row for each record")
    flag("--out", metavar="FILE", help="merge the logs into this one")
    flag("--best", action="store_true", help="with --out: keep each task's fastest record")
    flag("--convert", action="store_true", help="with --out: turn AutoTVM's format 0.1 into 0.2")
    flag("--only", metavar="KIND", help="with --out: keep autotvm, ansor or metaschedule records")
    flag("--overwrite", action="store_true", help="replace the file that --out or --csv names")
    flag("--show", choices=["source", *LANGUAGES], help="print the fastest record's code instead")
    which = "with --show, of a log with several: its place or its label"
    flag("--task", type=_place_or_label, help=which)
    _add_compute(parser)


def _why_flags(parser: Parser) -> None:
    def add_shared(one: Parser, **default: Any) -> None:
        target = "cpu, gpu, a preset or a TVM target string; by default the log's own"
        one.add_argument("--target", help=target, **default)
        _add_remote(one, **default)
        _add_json(one, **default)

    parser.add_argument("log", metavar="LOG", help="a tuning log, or a run's folder")
    add_shared(parser)
    by_op = parser.add_subparsers(dest="op", metavar="OP", help="what is built; optional")
    after_op = partial(add_shared, default=argparse.SUPPRESS)  # They may also come before OP.
    _add_ops(by_op, {MODEL: "A whole model, from an ONNX file."}, after_op)


def _export_flags(parser: Parser) -> None:
    flag = parser.add_argument
    flag("run", metavar="RUN", help="its folder or name, or a log")
    flag("--task", type=_place_or_label, help="of a log with several: its place or its label")
    flag("--out", metavar="DIR", required=True, help="a new or empty folder")
    flag("--overwrite", action="store_true", help="replace files of the same names")
    flag("--model", metavar="FILE", help="a model's file, if it has moved")
    _add_compute(parser)
    _add_json(parser)


def _check_flags(parser: Parser) -> None:
    parser.add_argument("function", metavar=FUNCTION, help="it returns its tensors")
    _add_args(parser)
    _add_json(parser)


def _compare_flags(parser: Parser) -> None:
    flag = parser.add_argument
    forms = "two or more; or a saved comparison's folder, to print its answers"
    flag("forms", nargs="+", metavar=FUNCTION, help=forms)
    flag("--args", metavar="TUPLE", help="each function's, as Python literals")
    flag("--reference", metavar=FUNCTION, help="numpy, of the inputs")
    flag("--target", help="cpu, gpu or a TVM target; by default the GPU, if any")
    _add_remote(parser)
    flag("--trials", metavar="N", help=f"for each form and seed ({DEFAULT_TRIALS})")
    flag("--seconds", metavar="S", help="for each form and seed")
    flag("--seeds", metavar="N", default=1, help="searches for each form")
    flag("--gpus", metavar="0,1", help=_GPUS)
    flag("--out", metavar="DIR", help="the comparison's folder")
    flag("--resume", metavar="DIR", help="continue a stopped comparison of these forms")
    _add_json(parser)


def _serve_flags(parser: Parser) -> None:
    parser.add_argument("--device", choices=offers.KINDS, help="by default the GPUs, or the CPU")
    parser.add_argument("--gpus", metavar="0,1", help="the cards to offer; by default all")
    parser.add_argument("--tracker", metavar="HOST:PORT", help="the tracker to register with")
    parser.add_argument("--key", default="", help="the name that clients ask for")
    parser.add_argument("--advertise", metavar="HOST", help="where clients reach this machine")
    _add_listening(parser, SERVER_PORT)


def _engine_flags(parser: Parser) -> None:
    _add_json(parser)
    actions = parser.add_subparsers(metavar="ACTION")
    listing = actions.add_parser("list", help="Say which Python each engine runs in.")
    _add_json(listing, default=argparse.SUPPRESS)  # It may also come before ACTION.
    for command in (engines.install, engines.remove, engines.use):
        text = command.__doc__
        one = actions.add_parser(command.__name__, help=text, description=text)
        one.set_defaults(command=command)
        one.add_argument("name", choices=ENGINES if command is engines.use else [RELAX])
        if command is engines.use:
            which = one.add_mutually_exclusive_group(required=True).add_argument
            which("python", nargs="?", metavar="PYTHON", help="or a script that runs one")
            which("--default", action="store_true", help="go back to the workbench's own")
        _add_json(one, default=argparse.SUPPRESS)


# A command has the name of its function, whose docstring is its help.
_COMMANDS: dict[Command, Flags] = {
    lab.lab: _lab_flags,
    doctor.doctor: _add_json,
    task_commands.tasks: partial(_with_op, _tasks_flags),
    task_commands.kernel: partial(_with_op, _kernel_flags),
    bench_command.bench: partial(_with_op, _bench_flags, model=False),
    run_commands.tune: partial(_with_op, _tune_flags),
    run_commands.resume: _resume_flags,
    run_commands.survey: partial(_with_op, _survey_flags),
    run_commands.record: partial(_with_op, _record_flags),
    task_commands.spaces: _add_json,
    run_commands.profile: _profile_flags,
    run_commands.report: _report_flags,
    run_commands.runs: _runs_flags,
    devices.devices: _devices_flags,
    logs.log: _log_flags,
    logs.why: _why_flags,
    export_command.export: _export_flags,
    task_commands.check: _check_flags,
    compare_command.compare: _compare_flags,
    serve_commands.tracker: partial(_add_listening, usual=TRACKER_PORT),
    serve_commands.serve: _serve_flags,
    engines.engine: _engine_flags,
}


def _parser(wanted: str | None = None) -> shorthands.Grammar:
    """With the flags of the `wanted` command alone, since those of all are slow to declare."""
    about = "Watch TVM tune an op, and read its kernels."
    parser = shorthands.Grammar(prog="tvm-workbench", description=about)
    parser.add_argument("--version", action="version", version=workbench.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for command, add_flags in _COMMANDS.items():
        name, text = command.__name__, command.__doc__
        added = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        added.set_defaults(command=command)
        if wanted in (name, None):
            add_flags(added)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    words, function = shorthands.respelled(argv, _parser)
    parser = _parser(words[0])
    options, unknown = parser.parse_known_args(words)
    options.jupyter = unknown
    if function is not None:
        options.function = function
    if options.jupyter and options.command is not lab.lab:
        flags = [op_flags.flag(name.removeprefix("op_")) for name in vars(options)]
        meant = wording.guess(unknown[0], flags, 0.8)
        parser.exit(
            2, f"{parser.prog}: error: unrecognized arguments: {' '.join(unknown)}.{meant}\n"
        )
    return options
