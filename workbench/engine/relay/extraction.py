"""Targets and tasks, as TVM sees them."""

import contextlib
from typing import Any, NamedTuple, TypedDict
from unittest import mock

import tvm
from tvm import autotvm, relay, te
from tvm.relay.backend import te_compiler
from tvm.relay.op import OpPattern
from tvm.target.codegen import target_has_features

from workbench import ops, wording
from workbench.engine import wire, worker
from workbench.engine.relay import folding, loops, our_templates, templates
from workbench.engine.relay.our_templates import fused_calls
from workbench.errors import EngineError, InputError
from workbench.ops.fused import Fused
from workbench.ops.layer import Layer
from workbench.ops.registry import Packed
from workbench.templates import OFFERS

EXTRACT_SECONDS = 60


def relay_module(op: ops.Op) -> tvm.IRModule:
    inputs = [relay.var(name, shape=dims, dtype=dtype) for name, (dims, dtype) in op.inputs.items()]
    body = fused_calls.call(op, inputs) if isinstance(op, Fused) else op.in_relay(relay, *inputs)
    return tvm.IRModule.from_expr(relay.Function(inputs, body))


def layout_passes_to_skip(op: ops.Op, target: tvm.target.Target) -> list[str]:
    """Tasks are of the layouts as given, unless every build would replace their template."""
    is_replaced = (op.name, op.dtype, target.kind.name) == ("dense", "int8", "llvm")
    is_replaced = is_replaced and target_has_features(["avx512bw", "avx512f"], target)
    return [] if is_replaced else ["AlterOpLayout"]


class Offered(TypedDict):
    name: str
    template: str | None
    default: bool
    task: loops.Explained | None
    problem: str | None


def extract(op: Packed, target: str) -> list[Offered]:
    """Each implementation that Relay has for the op, with its task if it has a template."""
    whole = ops.unpack(op)
    autotvm.DispatchContext.current.memory.clear()  # The untuned configs of earlier ops.
    with worker.work_limit(EXTRACT_SECONDS):
        if isinstance(whole, Fused):
            return [_described(offer, target) for offer in _fused_offers(whole, target)]
        try:
            module = relay.transform.InferType()(relay_module(whole))
        except Exception as error:
            raise InputError("op", f"Relay rejects {whole.name}. {wire.cause(error)}") from None
        _check_output(whole, module["main"].body.checked_type)
        offers, failure = _offers(whole, module, tvm.target.Target(target))
        if isinstance(whole, Layer):
            offers = [one for one in offers if one.name not in OFFERS]
            offers += _our_offers(whole, module, tvm.target.Target(target))
        found = [_described(offer, target) for offer in offers]
    # Some templates fail on their fallback config alone, and can still be tuned.
    if failure and not any(one["task"] for one in found):
        raise EngineError(failure)
    return [one | {"problem": failure} if failure and one["default"] else one for one in found]


def _check_output(op: ops.Op, found: Any) -> None:
    if not isinstance(found, relay.TensorType):
        raise InputError("op", f"{op.name} must give one tensor in Relay")
    shape, dtype = op.tensors["output"]
    if (templates.plain(found.shape), found.dtype) != (shape, dtype):
        raise InputError(
            "op",
            f"in Relay, {op.name} gives {wording.shape(found.shape)} {found.dtype}, "
            f"but its output_shape and output_dtype say {wording.shape(shape)} {dtype}",
        )


class _Offer(NamedTuple):
    name: str
    workload: tuple[Any, ...] | None
    default: bool


def _offer(implementation: Any, call: tuple[Any, ...], default: bool) -> _Offer:
    """A template announces its workload before it runs, so one that fails untuned is found too."""
    with (tracing := autotvm.task.TaskExtractEnv.get()), contextlib.suppress(Exception):
        implementation.compute(*call[1:4])
    asked = [(name, *templates.plain(args)) for name, args in tracing.get_tasks()]
    return _Offer(implementation.name, asked[0] if asked else None, default)


def _offers(
    op: ops.Op, module: tvm.IRModule, target: tvm.target.Target
) -> tuple[list[_Offer], str | None]:
    """Lowers the module as `extract_from_program` does, but in this thread, where errors show."""
    calls: list[tuple[int, list[_Offer]]] = []
    select, failure = te_compiler.select_implementation, None

    def note_and_select(*call: Any, **options: Any) -> Any:
        valid = te_compiler.get_valid_implementations(*call)
        default = max(valid, key=lambda one: one.plevel)
        found = [_offer(one, call, one is default) for one in valid]
        calls.append((int(call[0].get_attr("TOpPattern")), found))
        return select(*call, **options)

    # Unrolling an untuned kernel can take seconds, to no purpose.
    skipped = [*layout_passes_to_skip(op, target), "tir.UnrollLoop"]
    with (
        mock.patch.object(te_compiler, "select_implementation", note_and_select),
        tvm.transform.PassContext(3, disabled_pass=skipped, instruments=folding.shortcuts()),
    ):
        try:
            relay.vm.VMCompiler().lower(module, target)
        except Exception as error:
            failure = wire.cause(error)
    # Transposes, casts and the like are no implementations of an op that has a heavier part.
    heaviest = min(max((pattern for pattern, _ in calls), default=0), OpPattern.COMM_REDUCE)
    heavy = [found for pattern, found in calls if pattern >= heaviest]
    main = [found for _, found in sorted(calls, key=lambda call: call[0])[-1:]]
    tunable = [found for found in heavy if any(offer.workload for offer in found)]
    return list(dict.fromkeys(one for found in tunable or main for one in found)), failure


def _our_offers(op: Layer, module: tvm.IRModule, target: tvm.target.Target) -> list[_Offer]:
    """For the op as it is given. Relay may pad it for TVM's templates, and ours take any shape."""
    wanted = relay.op.get(f"nn.{op.name}")
    call = next(one for one in folding.calls_in(module["main"]) if one.op == wanted)
    inputs = [te.placeholder(templates.plain(t.shape), t.dtype) for t in call.type_args]
    with our_templates.allowing_tf32(op.allows_tf32):
        ours = our_templates.implementations(op.name, call.attrs, inputs, op.sum_dtype, target)
    return [_Offer(one.name, templates.plain(one.workload), False) for one in ours]


def _fused_offers(op: Fused, target: str) -> list[_Offer]:
    """TVM's own steps, which have no knobs, and then our templates."""
    ours = fused_calls.offers(op, tvm.target.Target(target))
    steps = _Offer(f"{op.name}_in_steps.relay", None, True)
    return [steps, *(_Offer(one.name, (one.name, *op.workload), False) for one in ours)]


def _described(offer: _Offer, target: str) -> Offered:
    template = offer.workload[0] if offer.workload else None
    found = Offered(
        name=offer.name, template=template, default=offer.default, task=None, problem=None
    )
    if offer.workload is None:
        return found
    try:
        task = autotvm.task.create(template, offer.workload[1:], target)
    except Exception as error:
        return found | {"problem": wire.cause(error)}
    if not task.config_space.space_map:
        return found
    return {**found, "task": loops.explained(task)}
