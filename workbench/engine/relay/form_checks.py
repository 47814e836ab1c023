"""Whether several formulations compute the same thing.

Each is evaluated in a worker of its own, so that a crash costs only that one. Files carry the
results to the worker that holds them against each other.
"""

from collections.abc import Sequence

import numpy as np
from tvm import te

from workbench import ops, wording
from workbench.engine import worker
from workbench.engine.relay import formula, functions, own_checks, own_probes
from workbench.ops import comparison
from workbench.ops.functions import FunctionSpec
from workbench.ops.registry import Packed

_FORM_SECONDS = 600


def evaluate_function(function: FunctionSpec, path: str) -> str | None:
    """Saves what it gives with no schedule, and says how that differs from its reference."""
    tensors, reference = functions.call(function).tensors, function["reference"]
    with worker.work_limit(_FORM_SECONDS):
        return own_checks.evaluate(tensors, reference, path)


def evaluate_op(op: Packed, path: str) -> None:
    """By numpy, which is what each of the op's kernels is held to."""
    whole = ops.unpack(op)
    inputs = formula.sample_inputs([te.placeholder(*one) for one in whole.inputs.values()])
    with worker.work_limit(_FORM_SECONDS):
        output = np.asarray(whole.reference(*map(comparison.for_reference, inputs)))
    formula.Example(inputs, [output.astype(whole.output_dtype)], whole.sum_length).save(path)


def differences(paths: dict[str, str]) -> dict[str, dict[str, str | None]]:
    """For each pair of forms, how the first differs from the second."""
    saved = {name: formula.Example.load(path) for name, path in paths.items()}

    def between(ours: str, theirs: str) -> str | None:
        dtypes = [one.dtype.name for one in saved[ours].expected]
        found = _difference(saved[ours], saved[theirs], theirs)
        whose = f"the result of {theirs}"
        return found or own_probes.difference(paths[ours], paths[theirs], dtypes, whose)

    return {ours: {theirs: between(ours, theirs) for theirs in saved} for ours in saved}


def _difference(ours: formula.Example, theirs: formula.Example, name: str) -> str | None:
    if (taken := _spelled(ours.inputs)) != _spelled(theirs.inputs):
        return f"it takes ({taken}), and {name} takes ({_spelled(theirs.inputs)})"
    longest = max(ours.sum_length, theirs.sum_length)
    standard = formula.Example(theirs.inputs, theirs.expected, longest)
    return standard.mismatch(ours.expected, f"the result of {name}")


def _spelled(arrays: Sequence[np.ndarray]) -> str:
    return ", ".join(f"{wording.shape(one.shape)} {one.dtype}".strip() for one in arrays)
