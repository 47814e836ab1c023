"""Puts a template's CUDA into a TVM build.

TVM is given a stand-in kernel with the right launch and tensors, which carries the real text.
When TVM has written its CUDA, `spliced` puts the real kernel in the stand-in's place.
"""

import json
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from tvm import te, tir, topi

from workbench.engine.relay.our_templates import epilogues
from workbench.templates import source
from workbench.templates.fused_cuda import Written
from workbench.templates.template import Values
from workbench.templates.tiled import Tiled

_CARRIED = re.compile(r"^//\[ (\w+) (.*?)\n(.*?)^//\]\n", re.S | re.M)
_STAND_IN = re.compile(
    r'^extern "C" __global__ void[^\n]*? (\w+)\(([^\n()]*)\) \{\n'
    r"(?:  [^\n]*\n)*?  (workbench_\w+)\(([^\n]*)\);\n\}\n",
    re.M,
)
_INCLUDE = re.compile(r"^#include .*\n", re.M)
_ELEMENTWISE_THREADS = 256


def _buffer(tensor: te.Tensor) -> tir.Buffer:
    return tir.decl_buffer(tensor.shape, tensor.dtype, tensor.op.name)


def _thread(builder: Any, tag: str, extent: int) -> Any:
    axis = te.thread_axis(tag)
    builder.scope_attr(axis, "thread_extent", extent)
    return axis.var


def _stand_in(launch: source.Launch, buffers: Mapping[str, tir.Buffer]) -> tir.Stmt:
    builder = tir.ir_builder.create()
    _thread(builder, "blockIdx.x", launch.blocks)
    thread = _thread(builder, "threadIdx.x", launch.threads)
    name = f"workbench_{zlib.crc32(launch.source.encode()):08x}"
    carried = f"\n//[ {name} {json.dumps(launch.tensors)}\n{launch.source}//]\n"
    builder.scope_attr(thread, "pragma_import_c", tir.StringImm(carried))
    pointers = [buffers[tensor.name].data for tensor in launch.tensors]
    if launch.shared_bytes:
        shared = builder.allocate("uint8", (launch.shared_bytes,), "shared", scope="shared.dyn")
        pointers.append(tir.call_intrin("handle", "tir.address_of", shared[0]))
    builder.emit(tir.call_extern("int32", name, *pointers))
    return builder.get()


def _elementwise(
    output: te.Tensor, written: tir.Buffer, sums: te.Tensor, stored: tir.Buffer
) -> tir.Stmt:
    builder, shape = tir.ir_builder.create(), [int(size) for size in output.shape]
    block = _thread(builder, "blockIdx.x", -(-math.prod(shape) // _ELEMENTWISE_THREADS))
    flat = block * _ELEMENTWISE_THREADS + _thread(builder, "threadIdx.x", _ELEMENTWISE_THREADS)
    index = topi.utils.unravel_index(flat, shape)
    with builder.if_scope(flat < math.prod(shape)):
        builder.emit(
            tir.BufferStore(written, epilogues.inlined(output, index, sums, stored), index)
        )
    return builder.get()


def schedule(template: Tiled, config: Values, sums: te.Tensor, output: te.Tensor) -> te.Schedule:
    """It has none of the stages that lead to `output`, but one that writes `output` itself."""
    plan = template.plan(config)
    scratch: dict[str, tuple[Any, str]] = {k: ((n,), kind) for k, (n, kind) in plan.scratch.items()}
    try:
        epilogue, read = epilogues.in_c(plan.product, sums, output)
    except epilogues.UnfusableError:
        epilogue, read = source.Epilogue(sums.dtype), []
        scratch["output"] = sums.shape, sums.dtype
    factors = list(sums.op.input_tensors)
    names = "data", "weight", *(tensor.name for tensor in epilogue.tensors)
    named = dict(zip(names, (factors[0], factors[-1], *read), strict=True))
    buffers = {tensor.op: _buffer(tensor) for tensor in named.values()}
    made = {name: tir.decl_buffer(*kind, name) for name, kind in scratch.items()}
    written = _buffer(output)
    by_name = {"output": written} | {name: buffers[one.op] for name, one in named.items()} | made
    kernels = [_stand_in(launch, by_name) for launch in source.launches(plan, epilogue)]
    if "output" in made:
        kernels.append(_elementwise(output, written, sums, made["output"]))
    whole = tir.call_intrin(
        "handle", "tir.tvm_tuple", *(x for n in output.shape for x in (0 * n, n))
    )
    body = tir.AttrStmt([written, output], "buffer_bind_scope", whole, tir.stmt_seq(*kernels))
    results = [*made.values()] or [tir.decl_buffer((1,), "uint8", "unused")]
    inputs = [op.output(0) for op in buffers]
    op = te._ffi_api.ExternOp("product", "", {}, inputs, [*buffers.values()], results, body)
    stages = te.create_schedule(op)
    if isinstance(factors[-1].op, te.ComputeOp):  # A weight that the build has not reordered.
        topi.cuda.injective.schedule_injective_from_existing(stages, factors[-1])
    return stages


def of_fused(template: Written[Any], config: Values, buffers: Mapping[str, tir.Buffer]) -> tir.Stmt:
    builder, every = tir.ir_builder.create(), dict(buffers)
    if floats := template.scratch(config):
        every["parts"] = builder.allocate("float32", (floats,), "parts", scope="global").asobject()
    for launch in template.launches(config):
        builder.emit(_stand_in(launch, every))
    return builder.get()


def _real_kernel(stand_in: re.Match[str], text: str, tensors: Sequence[source.Tensor]) -> str:
    """TVM chose the kernel's name and the order of its parameters. One may serve twice."""
    name, parameters, _, passed = stand_in.groups()
    roles: dict[str, list[source.Tensor]] = {one.split()[-1]: [] for one in parameters.split(", ")}
    for tensor, argument in zip(tensors, passed.split(", "), strict=False):
        roles[next(word for word in re.findall(r"\w+", argument) if word in roles)].append(tensor)
    return source.declared(text, name, list(roles.values()))


def spliced(cuda: str) -> str:
    """TVM's CUDA for a build, with each stand-in replaced."""
    carried = {
        name: (text, [source.Tensor(*tensor) for tensor in json.loads(tensors)])
        for name, tensors, text in _CARRIED.findall(cuda)
    }
    if not carried:
        return cuda
    cuda = _CARRIED.sub("", cuda)
    real = {one[1]: _real_kernel(one, *carried[one[3]]) for one in _STAND_IN.finditer(cuda)}
    cuda = re.sub(rf'^extern "C" .* ({"|".join(real)})\(.*\);\n', "", cuda, flags=re.M)
    if "__global__" not in (others := _STAND_IN.sub("", cuda)):
        if len(real) == 1:
            return next(iter(real.values()))
        others = ""  # TVM's preamble serves only its own kernels.
    includes = dict.fromkeys(_INCLUDE.findall("".join(real.values())))
    apart = (
        f"namespace {name}_parts {{\n{_INCLUDE.sub('', text)}}}\nusing {name}_parts::{name};\n"
        for name, text in real.items()
    )
    return "\n".join(filter(None, (others, "".join(includes), *apart)))
