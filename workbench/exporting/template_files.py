"""The files in templates/, with each @name@ filled in."""

import re
from pathlib import Path

import numpy as np

from workbench.exporting.library import Library, Tensor

_TEMPLATES = Path(__file__).parent / "templates"


def filled(template: str, **values: object) -> str:
    """In one pass, so that a value is never read as a template."""
    text = (_TEMPLATES / template).read_text("utf-8")
    return re.sub(r"@(\w+)@", lambda found: str(values[found[1]]), text)


def filled_for(library: Library, template: str, **values: object) -> str:
    """A library of Relax's has its own form of some templates."""
    own = f"relax/{template}"
    has_own = library.form == "machine" and (_TEMPLATES / own).exists()
    return filled(own if has_own else template, **values)


def c_string(text: str) -> str:
    def spelled(byte: int) -> str:
        return chr(byte) if re.match(r"[\w .<|-]", chr(byte), re.ASCII) else f"\\{byte:03o}"

    return f'"{"".join(map(spelled, text.encode()))}"'


def _row(tensor: Tensor) -> str:
    texts = map(c_string, (tensor.name, tensor.file, tensor.dtype, np.dtype(tensor.dtype).str))
    shape = ", ".join(map(str, tensor.shape))
    return f"    {{{', '.join(texts)}, {{{shape}}}, {str(tensor.role == 'output').lower()}}},"


def checking_code(library: Library) -> str:
    return filled(
        "check.h",
        tensors="\n".join(map(_row, library.arguments)),
        tolerance=f"{library.tolerance:.6g}",
        relative=library.relative,
        reference=library.reference,
        gpu=filled("check_cuda.h") if library.cuda else "",
    )
