"""What a GPU's fault means, beside the driver's name for it."""

import re

_MEANINGS = {
    r"MISALIGNED_ADDRESS|misaligned address": (
        "misaligned address: a vector load or store, such as of a float4, began at an address "
        "that is no multiple of its size"
    ),
    r"ILLEGAL_ADDRESS|INVALID_ADDRESS_SPACE|illegal memory access|global/shared address space": (
        "illegal address: the kernel read or wrote outside its buffers"
    ),
    r"ILLEGAL_INSTRUCTION|illegal instruction": "illegal instruction",
    r"LAUNCH_FAILED|unspecified launch failure": (
        "the kernel failed, most often by going outside its shared memory"
    ),
}


def explained(cause: str) -> str:
    for pattern, meaning in _MEANINGS.items():
        if re.search(pattern, cause):
            code = "".join(f" ({name})" for name in re.findall(r"CUDA_ERROR_\w+", cause)[:1])
            return f"GPU fault, {meaning}{code}. Later trials run in a fresh CUDA context"
    return cause
