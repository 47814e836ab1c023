"""A library's CUDA kernels as one source file, with the launches that TVM's host code makes."""

import dataclasses
import hashlib
import math
import re
import textwrap

import numpy as np

from workbench.engine.messages import CudaParts
from workbench.exporting.library import Call, Library, Tensor, unique_word
from workbench.exporting.template_files import checking_code, filled
from workbench.kernels import Launch

_ALIGNMENT = 256  # As cudaMalloc's. Vector loads and tensor cores count on it.
_END_OF_KERNELS = "// ---- Their launch ----\n"
_C_TYPES = {"float16": "half", "float32": "float", "float64": "double", "int8": "signed char"}
_C_TYPES |= {"uint8": "unsigned char", "int16": "short", "int32": "int", "bfloat16": "nv_bfloat16"}


class _Launcher:
    """The bodies of `prepare` and `compute`. Every intermediate gets a part of one workspace."""

    def __init__(self, arguments: list[Tensor], cuda: CudaParts) -> None:
        self.constants: list[str] = []
        self.uploads: list[str] = []
        self.workspace_bytes = 0
        self._cuda = cuda
        self._launches = {one.name: one for one in cuda["launches"]}
        for kernel in (one for host in cuda["hosts"].values() for one in host["kernels"]):
            if (size := kernel.get("dynamic_shared_bytes")) is not None:
                launch = self._launches[kernel["name"]]
                self._launches[launch.name] = dataclasses.replace(launch, dynamic_shared_bytes=size)
        self._types = {f"d_{one.word}": _pointer_to(one) for one in arguments}
        self._declarations: dict[str, str] = {}
        self._by_storage = {one.storage: f"d_{one.word}" for one in arguments}

    def body(self, calls: list[Call]) -> str:
        lines, used = [], []
        for function, tensors in calls:
            host = self._cuda["hosts"][function]
            variables = [self._variable(tensor) for tensor in tensors]
            variables += [self._allocate(*one) for one in host["allocations"]]
            for kernel in host["kernels"]:
                used += (given := [variables[place] for place in kernel["buffers"]])
                lines.append(self._launch(self._launches[kernel["name"]], given))
        declared = (text for variable, text in self._declarations.items() if variable in used)
        return "".join([*declared, *lines])

    def allowances(self) -> str:
        """A kernel gets more than 48 KiB of shared memory only where it asks."""
        return "".join(
            f"  Ok(cudaFuncSetAttribute({name},\n"
            f"      cudaFuncAttributeMaxDynamicSharedMemorySize, {size}));\n"
            for name, launch in self._launches.items()
            if (size := launch.dynamic_shared_bytes)
        )

    def _declare(self, name: str) -> str:
        variable = unique_word(f"d_{name}", self._types)
        self._types[variable] = "void*"
        return variable

    def _allocate(self, name: str, size: int) -> str:
        variable = self._declare(name)
        place = f"workspace + {self.workspace_bytes}"
        self._declarations[variable] = f"  void* {variable} = {place};  // {size:,} bytes\n"
        self.workspace_bytes += -(-size // _ALIGNMENT) * _ALIGNMENT
        return variable

    def _embed(self, tensor: Tensor) -> str:
        """In the host's memory, since the tuned machine code has no room for it."""
        place = self.workspace_bytes
        variable = self._allocate(tensor.word, len(tensor.value))
        name, values = f"bytes_of_{variable}", textwrap.fill(", ".join(map(str, tensor.value)), 100)
        self.constants.append(f"static const unsigned char {name}[] = {{{values}}};\n")
        copying = f"workspace + {place}, {name}, sizeof {name}, cudaMemcpyHostToDevice, stream"
        self.uploads.append(f"  Ok(cudaMemcpyAsync(\n      {copying}));\n")
        return variable

    def _variable(self, tensor: Tensor) -> str:
        if tensor.storage not in self._by_storage:
            size = math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize
            variable = self._embed(tensor) if tensor.value else self._allocate(tensor.word, size)
            self._by_storage[tensor.storage] = variable
        return self._by_storage[tensor.storage]

    def _launch(self, launch: Launch, variables: list[str]) -> str:
        name, shared = launch.name, launch.dynamic_shared_bytes
        grid, block = (", ".join(map(str, part)) for part in (launch.grid, launch.block))
        types = _parameters(name, self._cuda["source"])
        arguments = ", ".join(
            variable if self._types[variable] == wanted else f"({wanted}){variable}"
            for variable, wanted in zip(variables, types, strict=True)
        )
        start = f"{name}<<<dim3({grid}), dim3({block}), {shared}, stream>>>"
        return f"  {start}(\n      {arguments});\n  Ok(cudaGetLastError());\n"


def _pointer_to(tensor: Tensor) -> str:
    return f"{_C_TYPES.get(tensor.dtype, 'void')}*"


def _parameters(kernel: str, code: str) -> list[str]:
    """Their types, which TVM may have widened to vectors."""
    declared = re.findall(rf"__global__ .*\b{kernel}\(([^)]*)\)", code)[0]
    return [one[: one.rindex("*") + 1].strip() for one in declared.split(",")]


def _for_both_passes(code: str) -> str:
    """TVM compiles for the device alone. In nvcc's host pass it would declare its own `half`."""
    return re.sub(
        r"(?m)^#if defined\(__CUDA_ARCH__\) && \(__CUDA_ARCH__ >= (530|610)\)$",
        r"#if !defined(__CUDA_ARCH__) || (__CUDA_ARCH__ >= \1)",
        code,
    )


def _listed(tensors: list[Tensor], typed: bool = False) -> str:
    return "".join(f"{_pointer_to(one) + ' ' if typed else ''}d_{one.word}, " for one in tensors)


def source(library: Library, cuda: CudaParts) -> str:
    launcher, arguments = _Launcher(library.arguments, cuda), library.arguments
    prepare, compute = launcher.body(library.preparing), launcher.body(library.computing)
    pointers = (
        f"  auto d_{one.word} = static_cast<{_pointer_to(one)}>(buffers[{place}]);"
        for place, one in enumerate(arguments)
    )
    return filled(
        "standalone.cu",
        checking=checking_code(library).strip(),
        kernels=_for_both_passes(cuda["source"]).strip(),
        constants="".join(launcher.constants),
        workspace_bytes=launcher.workspace_bytes,
        signature="\n".join(f"//   d_{one}" for one in arguments),
        weights=_listed(library.weights, typed=True),
        weight_names=_listed(library.weights),
        parameters=_listed(arguments, typed=True),
        names=_listed(arguments),
        prepare="".join([launcher.allowances(), *launcher.uploads, prepare]),
        compute=compute,
        pointers="\n".join(pointers),
    )


def rules(text: str, cuda: CudaParts, arch: str) -> str:
    """The Makefile's part for `text`, which `source` gave."""
    kernels = "".join(text.partition(_END_OF_KERNELS)[:2]).encode("utf-8", "surrogateescape")
    return filled(
        "Makefile.cuda",
        arch=arch,
        release=cuda["compiled"].release if cuda["compiled"] else "",
        digest=hashlib.sha256(kernels).hexdigest()[:16],
    )
