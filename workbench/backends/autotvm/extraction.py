"""An op's AutoTVM tasks, as Relay extracts them; or what would have a template, if it has none."""

import contextlib
import contextvars
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from workbench import notices
from workbench.backends.autotvm import conditions, offers
from workbench.engine import client
from workbench.errors import EngineError, InputError, WorkbenchError
from workbench.ops import Op, base
from workbench.targets import Target, presets
from workbench.tasks import fit, target_resolver
from workbench.tasks.task_list import Implementation, ImplementationList, TaskList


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
        found = offers.of(op, resolved)
    except client.CancelledError:
        raise
    except EngineError as error:
        problem = f"TVM cannot lower {op} for {resolved.label} ({error})."
        raise refusal(op, resolved, problem) from None
    if remarks := list(filter(None, [base.doubt(op), conditions.lacks_dp4a(op, resolved)])):
        notices.notify(" ".join(remarks))
    return ImplementationList(found)


def no_template(op: Op, target: Target, found: list[Implementation]) -> str:
    problem = f"TVM has no tunable template for {op} on {target.label}"
    for one in found:
        if one.in_relay and one.reason != offers.NO_KNOBS:
            return f"{problem}: it offers {one.name}, but that {one.reason}."
    if not (names := ", ".join(one.name for one in found if one.applies)):
        return f"{problem}."
    return f"{problem}: it uses {names}, which has no knobs. Bench can time that where it runs."


_NOWHERE = "None of the preset targets has a template for this op."
_FAMILIES = {"cuda": presets.STAND_IN, "x86": "avx2", "arm": "graviton2", "mali": "mali"}


def _has_template(op: Op, target: Target | str) -> bool:
    with contextlib.suppress(WorkbenchError), notices.muted():
        fitted = target_resolver.fit_for(target_resolver.resolve(target), op.dtype)
        return any(one.task for one in offers.of(op, fitted))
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
