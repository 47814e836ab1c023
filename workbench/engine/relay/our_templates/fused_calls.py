"""Relay ops for attention and the row ops.

A build keeps such a call, and so uses our kernel, only where its log has a record for it.
Otherwise it is replaced by the steps of TVM's own ops.
"""

import contextlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import tvm
from tvm import relay

from workbench import ops, templates
from workbench.engine.relay.our_templates import tasks
from workbench.ops.fused import FUSED, Fused

_MOST_INPUTS = 4
_kept: ContextVar[bool] = ContextVar("kept", default=False)


@contextlib.contextmanager
def kept(wanted: bool = True) -> Iterator[None]:
    """Within this block, a call stays wherever a template of ours fits it, record or not."""
    token = _kept.set(wanted)
    try:
        yield
    finally:
        _kept.reset(token)


def _name(kind: str, inputs: int) -> str:
    """A Relay op has a fixed number of inputs."""
    return f"workbench.{'masked_' * (inputs == _MOST_INPUTS)}{kind}"


def call(op: Fused, inputs: Sequence[Any]) -> Any:
    attrs = tvm.ir.make_node("DictAttrs", op=json.dumps(op.to_dict()))
    return relay.Call(relay.op.get(_name(op.name, len(inputs))), inputs, attrs)


def _op(attrs: Any) -> Fused:
    op = ops.from_dict(json.loads(str(attrs["op"])))
    assert isinstance(op, Fused)
    return op


def _type(_inputs: Any, attrs: Any) -> Any:
    return relay.TensorType(*_op(attrs).tensors["output"])


def op_of(node: Any) -> Fused | None:
    return _op(node.attrs) if isinstance(node.attrs, tvm.ir.DictAttrs) else None


def offers(op: Fused, target: tvm.target.Target) -> list[templates.Offer]:
    ours = tasks.target_of(target)
    return [one for one in templates.offers(op.name, ours) if not one.unfit(op, ours)]


def register(
    registered: Mapping[str, tasks.Registered], cost: Callable[[Any, tvm.target.Target], float]
) -> None:
    def strategy(attrs: Any, _inputs: Any, _result: Any, target: tvm.target.Target) -> Any:
        op, made = _op(attrs), relay.op.OpStrategy()
        for rank, offer in enumerate(offers(op, target)):
            compute, schedule = registered[offer.name]

            def computed(_: Any, inputs: Any, _result: Any, compute: Any = compute) -> Any:
                return [compute(*inputs, *op.workload[len(inputs) :])]

            scheduled = relay.op.strategy.wrap_topi_schedule(schedule)
            made.add_implementation(computed, scheduled, offer.name, plevel=10 - rank)
        return made

    def steps_unless_tuned(attrs: Any, inputs: Any, _types: Any) -> Any:
        op, target = _op(attrs), tvm.target.Target.current()
        for offer in offers(op, target) if target else ():
            if _kept.get() or cost((offer.name, *op.workload), target) < math.inf:
                return None
        return op.in_relay(relay, *inputs)

    counts = [(kind, len(op.example().inputs)) for kind, op in FUSED.items()]
    for kind, count in (*counts, ("attention", _MOST_INPUTS)):
        name = _name(kind, count)
        declared = tasks.declare_op(name, count, relay.op.OpPattern.OPAQUE, _type, strategy)
        declared.set_attrs_type_key("DictAttrs")
        relay.op.register_legalize(name, steps_unless_tuned)
