"""For an op that has no template on a target: what would have one, found by asking TVM."""

import contextlib
import contextvars
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from workbench import notices
from workbench.errors import InputError, WorkbenchError
from workbench.ops import Op
from workbench.targets import Target, presets
from workbench.tasks import offers, resolving

_FAMILIES = {"cuda": presets.STAND_IN, "x86": "avx2", "arm": "graviton2", "mali": "mali"}


def _has_template(op: Op, target: Target | str) -> bool:
    with contextlib.suppress(WorkbenchError), notices.sent_to(lambda text: None):
        fitted = resolving.fit_for(resolving.resolve(target), op.dtype)
        return any(one.task for one in offers.of(op, fitted))
    return False


def refusal(op: Op, target: Target, problem: str) -> InputError:
    relatives = op._relatives()
    elsewhere = [name for family, name in _FAMILIES.items() if family != target.family]
    tries = [partial(_has_template, one, target) for one in relatives.values()]
    tries += [partial(_has_template, op, name) for name in elsewhere]
    with ThreadPoolExecutor() as pool:  # A copy of the context lets the panel cancel these.
        asked = [pool.submit(contextvars.copy_context().run, one) for one in tries]
        answers = [future.result() for future in asked]
    forms = [words for words, works in zip(relatives, answers, strict=False) if works]
    targets = [
        name for name, works in zip(elsewhere, answers[len(relatives) :], strict=True) if works
    ]
    ways = [*forms, *([f"on {', '.join(targets)}"] if targets else [])]
    advice = f"It has a template {', or '.join(ways)}." if ways else "No usual target has one."
    return InputError("target", f"{problem} {advice}", relatives[forms[0]] if forms else None)
