"""An op's AutoTVM tasks, as Relay extracts them; or what would have a template, if it has none."""

import contextlib
import contextvars
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from workbench import notices, ops, wording
from workbench.backends.autotvm import conditions
from workbench.backends.autotvm.task import AutoTvmTask
from workbench.engine import client
from workbench.engine.interpreters import RELAY
from workbench.errors import EngineError, InputError, WorkbenchError
from workbench.ops import Op, base, registry
from workbench.ops.layer import Layer
from workbench.space import Space
from workbench.space.knob import frozen
from workbench.targets import Target, presets
from workbench.tasks import fit, target_resolver
from workbench.tasks.task_list import Implementation, ImplementationList, TaskList

if TYPE_CHECKING:
    from workbench.engine.relay.extraction import Offered

NO_KNOBS = "has no knobs"


def extract(op: Op, target: object = None) -> TaskList:
    """The tasks that Relay finds in a module of this one op: one for each implementation.

    `target` is "cpu", "gpu", a card's name such as "h100", or any TVM target. By default it is
    this machine's GPU, or else its CPU.
    """
    resolved = fit.target_for(op, target)
    found = implementations(op, resolved)
    tasks = TaskList(one.task for one in found if one.task)
    if not tasks:
        raise refusal(op, resolved, no_template(op, resolved, found))
    tasks.others = [one for one in found if not one.task]
    return tasks


def implementations(op: Op, target: object = None) -> ImplementationList:
    """TVM's ways to compute the op: with a task, with no knobs, or with a condition it misses."""
    resolved = fit.target_for(op, target)
    try:
        found = offers(op, resolved)
    except client.CancelledError:
        raise
    except EngineError as error:
        problem = f"TVM cannot lower {op} for {resolved.label} ({error})."
        raise refusal(op, resolved, problem) from None
    if remarks := list(filter(None, [base.doubt(op), conditions.lacks_dp4a(op, resolved)])):
        notices.notify(" ".join(remarks))
    return ImplementationList(found)


_extractor = client.Standby(most_calls=50)
_kept_worker = client.relay_methods(lambda call: _extractor.call(RELAY, call, None))


@lru_cache(maxsize=128)
def offers(op: Op, target: Target) -> tuple[Implementation, ...]:
    """Raises EngineError, with TVM's own words, where it cannot lower the op."""
    # A user's own op runs their code, which may change TVM for good, so it gets a fresh worker.
    engine = _kept_worker if registry.is_built_in(op) else client.relay
    try:
        offered = engine.extract(op=ops.pack(op), target=target.tvm)
    except client.WorkerDiedError as death:
        raise EngineError(str(death)) from None
    found = [_implementation(offer, op, target) for offer in offered]
    absent = [
        Implementation(name, False, reason=conditions.missed(name, op, target) or _otherwise(found))
        for name in conditions.names(op, target)
        if all(one.name != name for one in found)
    ]
    return *found, *absent


def _otherwise(found: list[Implementation]) -> str:
    """Relay can rewrite an op before it looks at the conditions."""
    return f"gives way to {', '.join(one.name for one in found)}"


def _implementation(offer: "Offered", op: Op, target: Target) -> Implementation:
    name, default = offer["template"] or offer["name"], offer["default"]
    if reason := conditions.overlooked(name, op, target):
        return Implementation(name, False, None, reason, default, offer["name"])
    if (task := offer["task"]) is None:
        problem = offer["problem"]
        reason = f"has no task, as TVM cannot make one ({problem})" if problem else NO_KNOBS
        return Implementation(name, True, None, reason, default, offer["name"])
    space, args = Space(tuple(task["knobs"])), frozen(task["spec"]["args"])
    flop = float(op.flop)  # Some templates count theirs wrongly.
    note = " ".join(_notes(offer, args, op, target)) or None
    moved = base.streamed_bytes(op)
    made = AutoTvmTask(name, op, target, space, flop, args, default, note=note, moved_bytes=moved)
    return Implementation(name, True, made, None, default, offer["name"])


def _notes(offer: "Offered", args: Any, op: Op, target: Target) -> list[str]:
    name, notes = offer["template"] or "", []
    if padded := _padding(op, args):
        unmet = conditions.missed(name, op, target)
        reason = f"As the op stands this does not apply: it {unmet}. " if unmet else ""
        notes.append(f"{reason}Relay pads {padded} with zeros.")
    if "int8" in name and (lack := conditions.lacks_dp4a(op, target)):
        notes.append(lack)
    if "tensorcore" in name and op.dtype == "float32":
        notes.append("It rounds its inputs to float16, so expect it to fail the float32 check.")
    if name == "dense_large_batch.gpu":
        notes.append("It is wrong unless tile_x and tile_y have the same thread factor.")
    if name == "conv3d_ncdhw_winograd.cuda":
        notes.append("Call wb.enable_cuda() before a build of your own, or TVM drops its config.")
    if offer["problem"]:
        notes.append(
            f"TVM cannot build it untuned ({offer['problem']}): choose a config, or tune it."
        )
    return notes


def _padding(op: Op, args: list[list[object]]) -> str | None:
    if not isinstance(op, Layer) or op.name == "conv2d_transpose":  # x86 spreads its data out.
        return None
    given = {"data": op.data, "weight": op.weight}
    seen = [frozen(tensor[1]) for tensor in args[:2]]
    grown = [
        f"the {name} to {wording.shape(shape)}"
        for (name, own), shape in zip(given.items(), seen, strict=True)
        if math.prod(shape) > math.prod(own)
    ]
    return " and ".join(grown) or None


def no_template(op: Op, target: Target, found: list[Implementation]) -> str:
    problem = f"TVM has no tunable template for {op} on {target.label}"
    for one in found:
        if one.in_relay and one.reason != NO_KNOBS:
            return f"{problem}: it offers {one.name}, but that {one.reason}."
    if not (names := ", ".join(one.name for one in found if one.applies)):
        return f"{problem}."
    return f"{problem}: it uses {names}, which has no knobs. Bench can time that where it runs."


_NOWHERE = "None of the preset targets has a template for this op."
_FAMILIES = {"cuda": presets.STAND_IN, "x86": "avx2", "arm": "graviton2", "mali": "mali"}


def _has_template(op: Op, target: Target | str) -> bool:
    with contextlib.suppress(WorkbenchError), notices.muted():
        fitted = target_resolver.fit_for(target_resolver.resolve(target), op.dtype)
        return any(one.task for one in offers(op, fitted))
    return False


def _working(tries: Mapping[str, tuple[Op, Target | str]]) -> list[str]:
    with ThreadPoolExecutor() as pool:  # A copy of the context lets the panel cancel these.
        asked = {
            words: pool.submit(contextvars.copy_context().run, partial(_has_template, *pair))
            for words, pair in tries.items()
        }
        return [words for words, answer in asked.items() if answer.result()]


def refusal(op: Op, target: Target, problem: str) -> InputError:
    relatives = base.relatives(op)
    elsewhere = [name for family, name in _FAMILIES.items() if family != target.family]
    forms = _working({words: (one, target) for words, one in relatives.items()})
    ways = list(forms)
    # Where no other form will do here, it may take both another form and another target.
    for words, one in [("", op), *([] if forms else relatives.items())]:
        if targets := _working({name: (one, name) for name in elsewhere}):
            ways.append(f"{words} on {', '.join(targets)}".strip())
            break
    advice = f"It has a template {', or '.join(ways)}." if ways else _NOWHERE
    return InputError("target", f"{problem} {advice}", relatives[forms[0]] if forms else None)
