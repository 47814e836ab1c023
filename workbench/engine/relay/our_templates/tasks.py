"""Each offer as a compute and a schedule that AutoTVM knows by name."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import tvm
from tvm import autotvm, relay, te, tir
from tvm.autotvm.task.space import ConfigEntity, InstantiationError, OtherOptionEntity
from tvm.relay.op import op as registry

from workbench import templates
from workbench.engine.relay import tvm_targets
from workbench.engine.relay.our_templates import cpu_kernels, cuda_kernels, fused_loops
from workbench.targets import Target
from workbench.templates import convolutions, products
from workbench.templates.fused_cpu import VectorAttention, VectorRows
from workbench.templates.packed import Packed
from workbench.templates.template import FusedTemplate, ProductTemplate, Template, Values


class Registered(NamedTuple):
    compute: Callable[..., te.Tensor]  # Takes a workload's arguments.
    schedule: Callable[[Sequence[te.Tensor]], te.Schedule]


def target_of(target: tvm.target.Target) -> Target:
    return _target(str(target), target.kind.name)


@cache
def _target(text: str, kind: str) -> Target:
    features = tvm_targets.features(tvm.target.Target(text)) if kind == "llvm" else ()
    return Target(text, kind, "", features=features)


def template_of(task: autotvm.task.Task) -> Template | None:
    """None where the task is not one of ours."""
    return templates.of(task.name, task.args, target_of(task.target))


def _sums_within(tensor: te.Tensor) -> te.Tensor | None:
    if "workload" in tensor.op.attrs:
        return tensor
    return next((s for s in map(_sums_within, tensor.op.input_tensors) if s is not None), None)


def _values(template: Template, config: Any) -> Values:
    """The first suggestion where AutoTVM has no record, or is only collecting the knobs."""
    if not isinstance(config, ConfigEntity):
        return template.suggestions[0]
    values = {knob.name: config[knob.name].val for knob in template.knobs}
    if objection := template.objection(values):
        raise InstantiationError(objection)
    return values


def register(offer: templates.Offer) -> Registered:
    def bound(arguments: Sequence[Any]) -> Template:
        return offer.bound(arguments, target_of(tvm.target.Target.current()))

    def compute(config: Any, *arguments: Any) -> te.Tensor:
        template = bound(autotvm.task.args_to_workload(arguments))
        for knob in template.knobs:
            config.define_knob(knob.name, list(knob.choices))
        config.add_flop(template.flop)
        if isinstance(template, FusedTemplate):
            return _written_out(template, _values(template, config), arguments)
        assert isinstance(template, ProductTemplate)
        data, weight, *_, dtype = arguments
        if isinstance(template, Packed):
            return cpu_kernels.define(template, _values(template, config), data, weight, dtype)
        return define_compute(template.product, data, weight, dtype)

    def schedule(config: Any, outputs: Sequence[te.Tensor]) -> te.Schedule:
        output = outputs[0]
        if not (config.is_fallback or isinstance(config, ConfigEntity)):
            return te.create_schedule(output.op)
        template: Any = bound(autotvm.task.get_workload(outputs)[1:])
        values = _values(template, config)
        for name, value in values.items() if config.is_fallback else ():
            config[name] = OtherOptionEntity(value)
        if isinstance(template, FusedTemplate):
            return te.create_schedule(output.op)
        kernels = cpu_kernels if isinstance(template, Packed) else cuda_kernels
        return kernels.schedule(template, values, _sums_within(output), output)

    return Registered(
        autotvm.register_topi_compute(offer.name)(compute),
        autotvm.register_topi_schedule(offer.name)(schedule),
    )


def for_any_target(name: str, strategy: Callable[..., Any]) -> Any:
    """Relay takes a strategy only as a generic function."""
    generic = tvm.target.get_native_generic_func(name)
    generic.set_default(strategy)
    return generic


def declare_op(
    name: str, inputs: int, pattern: int, type_of: Callable[..., Any], strategy: Callable[..., Any]
) -> Any:
    """A new Relay op. `pattern` says what it may be fused with."""
    registry.register(name)
    op = relay.op.get(name)
    op.set_num_inputs(inputs)
    op.add_type_rel(name, type_of)
    registry.register_pattern(name, pattern)
    registry.register_stateful(name, False)
    registry.register_strategy(name, for_any_target(f"{name}_strategy", strategy))
    return op


def _written_out(template: Any, values: Values, arguments: Sequence[Any]) -> te.Tensor:
    """Its loops are given as statements, which leaves a schedule nothing to do."""
    op = template.op
    write: Any = cuda_kernels.of_fused
    if isinstance(template, VectorRows | VectorAttention):
        write = fused_loops.rows if isinstance(template, VectorRows) else fused_loops.attention
    inputs = list(arguments[: len(op.inputs)])
    tensors = zip(op.tensors, (*inputs, inputs[0]), strict=True)
    buffers = {name: tir.decl_buffer(one.shape, one.dtype, name) for name, one in tensors}
    *read, written = buffers.values()
    return te.extern(
        inputs[0].shape,
        inputs,
        lambda *_: write(template, values, buffers),
        op.name,
        in_buffers=read,
        out_buffers=[written],
    )


# What each product is, as a tensor expression. A schedule may compute it in any way.


def define_compute(
    product: products.Product, data: te.Tensor, weight: te.Tensor, dtype: str
) -> te.Tensor:
    def sum_of(left: Any, right: Any, axes: list[Any]) -> Any:
        return te.sum(left.astype(dtype) * right.astype(dtype), axis=axes)

    if isinstance(product, products.Matrices):
        k = te.reduce_axis((0, product.depth), "k")

        def factor(tensor: te.Tensor, batch: list[Any], line: Any, depth_first: bool) -> Any:
            shared = [0] * len(batch) if tensor.shape[0] == 1 else batch
            return tensor(*shared, *((k, line) if depth_first else (line, k)))

        def matrices(*index: Any) -> Any:
            *batch, row, column = index
            left = factor(data, batch, row, product.transpose_a)
            return sum_of(left, factor(weight, batch, column, not product.transpose_b), [k])

        return te.compute(product.output.shape, matrices, "sums")

    assert isinstance(product, convolutions.Windows)
    names = "tap_y", "tap_x", "channel"
    taps = [te.reduce_axis((0, n), name) for n, name in zip(weight.shape[1:], names, strict=True)]

    def windows(*index: Any) -> Any:
        at, tests = dict(zip(product.layout, index, strict=True)), []
        at["C"], column = taps[2], at["C"]
        for axis, letter in enumerate("HW"):
            stride, pad = product.strides[axis], product.padding[axis]
            if isinstance(product, convolutions.Convolution):
                at[letter] = at[letter] * stride + taps[axis] * product.dilation[axis] - pad
            else:
                spread = at[letter] + pad - taps[axis]
                at[letter] = spread // stride
                tests.append(spread % stride == 0)
            tests += [at[letter] >= 0, at[letter] < product.image[axis]]
        read = data(*map(at.get, product.layout))
        value = tir.if_then_else(tir.all(*tests), read, tir.const(0, data.dtype))
        return sum_of(value, weight(column, *taps), taps)

    return te.compute(product.output_shape, windows, "sums")
