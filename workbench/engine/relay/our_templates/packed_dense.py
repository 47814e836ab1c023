"""A Relay op for a dense layer whose weight is in panels. TVM's own has no ragged last panel."""

from typing import Any

from tvm import relay, te

from workbench.engine.relay.our_templates import cpu_kernels, tasks
from workbench.targets import Target
from workbench.templates import packed
from workbench.templates.products import ceil_div

TEMPLATE = "dense_packed.workbench"
_OP = "workbench.packed_dense"


def call(data: Any, weight: Any, weight_type: Any, dtype: str, target: Target) -> Any:
    (columns, depth), vectors = weight_type.concrete_shape, packed.vectors_of(target)
    assert vectors
    lanes, dot = vectors.lanes, packed.dot_of(weight_type.dtype, target)
    attrs = relay.nn.dense(data, weight, units=columns, out_dtype=dtype).attrs
    extra = -columns % lanes, -depth % dot.terms if dot else 0
    if any(extra):
        weight = relay.nn.pad(weight, [(0, more) for more in extra])
    words = _in_words(weight, dot) if dot else weight
    groups = relay.reshape(words, (1, ceil_div(columns, lanes), lanes, -1))
    return relay.Call(relay.op.get(_OP), [data, relay.transpose(groups, (0, 1, 3, 2))], attrs)


def _in_words(weight: Any, dot: packed.Dot) -> Any:
    terms = relay.cast(relay.reshape(weight, (-1, dot.terms)), "int32") + relay.const(dot.offset)
    fields = relay.bitwise_and(terms, relay.const(2**dot.bits - 1))
    return relay.sum(relay.left_shift(fields, relay.const(list(range(0, 32, dot.bits)))), axis=1)


def _type(types: Any, attrs: Any) -> Any:
    return relay.TensorType((types[0].shape[0], attrs.units), attrs.out_dtype)


def register(template: tasks.Registered) -> None:
    def compute(attrs: Any, inputs: Any, result: Any) -> list[te.Tensor]:
        data, panels = inputs
        weight = te.compute(  # Never read: it makes the workload that of the plain layer.
            (attrs.units, data.shape[1]),
            lambda *_: panels[0, 0, 0, 0].astype(data.dtype),
            tag=cpu_kernels.UNPACKED,
        )
        return [template.compute(data, weight, result.dtype)]

    def strategy(*_: Any) -> Any:
        made = relay.op.OpStrategy()
        made.add_implementation(
            compute, relay.op.strategy.wrap_topi_schedule(template.schedule), TEMPLATE
        )
        return made

    tasks.declare_op(_OP, 2, relay.op.OpPattern.OUT_ELEMWISE_FUSABLE, _type, strategy)
