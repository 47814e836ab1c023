"""Opens a `.pt2` file and executes nothing of it.

`torch.export.load` would unpickle some of its parts, load its libraries, evaluate its expressions,
and make Python of its names. So it is given a copy that holds only what has been checked here.
"""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

from workbench import wording
from workbench.errors import InputError
from workbench.models import pytorch

_MOST_BYTES = 2**31
_KEPT = re.compile(
    r"archive_format|archive_version|byteorder|\.data/\w+|models/model\.json"
    r"|data/weights/(weight_\d+|model_weights_config\.json)"
    r"|data/constants/(tensor_\d+|model_constants_config\.json)"
)
_ARITHMETIC = "add|sub|mul|truediv|floordiv|mod|neg|getitem|eq|ne|lt|le|gt|ge"
_FUNCTIONS = (
    "Add|Mul|Pow|Mod|PythonMod|FloorDiv|Max|Min|Equality|Unequality|(Strict)?(Less|Greater)Than"
)
_WORD = r"[\w.]*"
# What a text may be, by its key. Any other is a name.
_FORMS = {
    "target": r"torch\.ops\.aten\.(?!from_file|save|warn|_print|__class)\w+\.[a-zA-Z]\w*"
    rf"|_operator\.({_ARITHMETIC})"
    r"|torch\.ops\.higher_order\.wrap_with_(set_grad_enabled|autocast)",
    "expr_str": rf"(Symbol\('\w+'(, \w+=(True|False))*\)|Integer\(-?\d+\)"
    rf"|({_FUNCTIONS})\(|true|false|[), ])*",
    "as_string": r"[\w .,:<>=+*/-]*",
    "as_float": "-?Infinity|NaN",
    "path_name": r"(weight|tensor)_\d+",
}
_CONTAINERS = (None, "builtins.tuple", "builtins.list", "builtins.dict")
_LEFT_OUT: dict[str, Any] = {"metadata": {}, "guards_code": [], "torch_version": "0"}


class _RefusedError(Exception):
    pass


def load(path: Path) -> Any:
    """Its ExportedProgram."""
    try:
        copy = _checked_copy(path)
        return pytorch.imported().export.load(copy)
    except _RefusedError as error:
        advice = "If you trust it, open it with torch.export.load and give the result"
        raise InputError("model", f"{path.name} holds {error}. {advice}") from None
    except (OSError, zipfile.BadZipFile, ValueError, LookupError, TypeError, RuntimeError) as error:
        problem = "is damaged, or was not written by torch.export.save of PyTorch 2.9 or later"
        raise InputError("model", f"{path.name} {problem}") from error


def _checked_copy(path: Path) -> io.BytesIO:
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as given, zipfile.ZipFile(copy, "w") as kept:
        if sum(one.file_size for one in given.infolist()) > _MOST_BYTES:
            raise InputError("model", f"{path.name} holds over {wording.size(_MOST_BYTES)}")
        parts = {name.partition("/")[2]: name for name in given.namelist()}
        given.getinfo(parts["data/weights/model_weights_config.json"])  # Older ones have pickles.
        for part in filter(_KEPT.fullmatch, parts):
            data = given.read(parts[part])
            if part.endswith(".json"):
                data = json.dumps(_checked("", json.loads(data))).encode()
            kept.writestr(f"model/{part}", data)
        kept.writestr("model/data/sample_inputs/model.pt", b"")
    copy.seek(0)
    return copy


def _checked(key: str, value: Any) -> Any:
    if key in _LEFT_OUT:
        return _LEFT_OUT[key]
    if key in ("in_spec", "out_spec"):
        version, tree = json.loads(value)
        return json.dumps([version, _plain_tree(tree)])
    if isinstance(value, dict):
        return {_checked("key", name): _checked(name, one) for name, one in value.items()}
    if isinstance(value, list):
        return [_checked(key, one) for one in value]
    if key == "use_pickle" and value:
        raise _RefusedError("a pickle, which is never opened")
    if isinstance(value, str) and not re.fullmatch(_FORMS.get(key, _WORD), value, re.ASCII):
        raise _RefusedError(f"{wording.quoted(value)}, which could run code")
    return value


def _plain_tree(tree: dict[str, Any]) -> dict[str, Any]:
    """Another class, such as the output of a Hugging Face model, becomes a dict or a tuple."""
    children = list(map(_plain_tree, tree["children_spec"]))
    kind, context = tree["type"], tree["context"]
    keys = json.loads(context) if str(context).startswith("[") else None
    if kind not in _CONTAINERS:
        kind = "builtins.dict" if keys else "builtins.tuple"
    is_dict = kind == "builtins.dict"
    context = json.dumps([_checked("key", str(key)) for key in keys or ()] if is_dict else None)
    return {"type": kind, "context": kind and context, "children_spec": children}
