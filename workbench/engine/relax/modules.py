"""An op as a Relax module, with its weights as constants or as inputs."""

from typing import Any

import tvm
from tvm import relax
from tvm.s_tir import meta_schedule as ms

from workbench import ops, wording
from workbench.engine import wire
from workbench.errors import InputError
from workbench.ops import comparison

_NEVER_FUSED = 8  # OpPatternKind::kOpaque


def module_of(op: ops.Op) -> tvm.IRModule:
    inputs = [relax.Var(name, relax.TensorType(*tensor)) for name, tensor in op.inputs.items()]
    builder = relax.BlockBuilder()
    try:
        with builder.function("main", inputs):
            with builder.dataflow():
                output = builder.emit_output(op.in_relax(relax, *inputs))
            builder.emit_func_output(output)
    except NotImplementedError as error:
        raise InputError("engine", f"{error}; give it an in_relax method") from None
    except Exception as error:
        raise InputError("op", f"Relax rejects {op.name}. {wire.cause(error)}") from None
    _check_output(op, output.ty)
    _refuse_attention(op, module := builder.get())
    return module


def _refuse_attention(op: ops.Op, module: tvm.IRModule) -> None:
    """Relax makes one function of its dozen steps, on which MetaSchedule fails or never ends."""
    for binding in (one for block in module["main"].body.blocks for one in block.bindings):
        if getattr(getattr(binding.value, "op", None), "name", "").startswith("relax.nn.attention"):
            raise InputError(
                "op",
                f"{op.name} uses relax.op.nn.attention, which MetaSchedule cannot schedule. "
                "wb.ops.attention tunes attention as one kernel, on the default engine",
            )


def _check_output(op: ops.Op, made: Any) -> None:
    if not isinstance(made, relax.TensorType) or made.shape is None:
        raise InputError("op", f"in_relax of {op.name} must return one tensor of a fixed shape")
    given, declared = (
        f"{wording.shape(tuple(map(int, shape)))} {dtype}"
        for shape, dtype in ((made.shape, made.dtype), op.tensors["output"])
    )
    if given != declared:
        raise InputError("op", f"in_relax of {op.name} gives {given}, and it declares {declared}")


def with_constant_weights(op: ops.Op) -> tvm.IRModule:
    """With the values that a check gives every input but the first, which `main` still takes."""
    values = list(zip(op.inputs, comparison.sample_inputs(op), strict=True))
    constants = {name: tvm.runtime.tensor(value) for name, value in values[1:]}
    return relax.transform.BindParams("main", constants)(module_of(op))


def with_weights_as_inputs(op: ops.Op) -> tvm.IRModule:
    """What constants would fold away is kept from fusing, so the tuned function stays the same.

    `main` does all. `prepare` does that part alone, and `compute` the rest, given its results.
    """
    module = relax.transform.LegalizeOps()(module_of(op))
    main = module["main"]
    varying = {main.params[0]}
    for binding in (one for block in main.body.blocks for one in block.bindings):
        if varying.intersection(relax.analysis.free_vars(binding.value)):
            varying.add(binding.var)
        elif called := function_called(binding.value):
            module[called] = module[called].with_attr("op_pattern", _NEVER_FUSED)
    copy = relax.utils.copy_with_new_vars(main)
    module["compute"] = copy.with_attrs({"global_symbol": "compute", "num_input": 1})
    module = relax.transform.LiftTransformParams()(module)
    module["prepare"] = module["compute_transform_params"].with_attr("global_symbol", "prepare")
    del module["compute_transform_params"]
    return module


def function_called(value: Any) -> tvm.ir.GlobalVar | None:
    is_call = getattr(getattr(value, "op", None), "name", None) == "relax.call_tir"
    return value.args[0] if is_call else None


def tasks_in(module: tvm.IRModule, target: tvm.target.Target) -> list[ms.ExtractedTask]:
    """After the very passes that `compile_relax` runs before it looks in a database."""
    passes = relax.transform
    prepare = [
        passes.LegalizeOps(),
        passes.AnnotateTIROpPattern(),
        passes.FoldConstant(),
        passes.FuseOps(),
        passes.FuseTIR(),
    ]
    with target, tvm.transform.PassContext(opt_level=3):
        fused = tvm.transform.Sequential(prepare)(module)
    return list(ms.relax_integration.extract_tasks(fused, target))
