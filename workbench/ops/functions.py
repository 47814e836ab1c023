"""A user's own kernel: an AutoTVM template, or a TE function that returns its tensors."""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import json
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypedDict

from workbench import wording
from workbench.errors import InputError
from workbench.ops import user_code
from workbench.space.knob import frozen

REFERENCE = "_workbench_reference"  # The attribute in which `wb.template` leaves one.


@dataclass(frozen=True)
class Code:
    """What a run keeps of a function. `digest` changes with whatever changes its kernels."""

    source: str
    digest: str
    reference: bool = False  # Whether it came with one.


@dataclass(frozen=True, repr=False)
class Function:
    name: str  # As TVM's logs call it.
    args: tuple[Any, ...]
    code: Code
    packed: str
    reference: str | None  # A numpy function of the inputs, packed.

    def for_engine(self) -> "FunctionSpec":
        return FunctionSpec(
            name=self.name, args=self.args, packed=self.packed, reference=self.reference
        )

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.args))})"


class FunctionSpec(TypedDict):
    name: str
    args: tuple[Any, ...]
    packed: str
    reference: str | None


def is_function(given: object) -> bool:
    return isinstance(given, Function) or (callable(given) and not isinstance(given, type))


def adopt(
    given: Any, args: Any = None, reference: Any = None, *, name: str | None = None
) -> Function:
    """`given` may be decorated as a template or as an Ansor workload, and may be a partial."""
    if isinstance(given, Function):
        return given
    if not is_function(given):
        raise InputError("function", f"needs a TE function, not {wording.quoted(given)}")
    args = _as_tuple(args)
    named: dict[str, Any] = {}
    while isinstance(given, functools.partial):
        args, named, given = (*given.args, *args), given.keywords | named, given.func
    reference = getattr(given, REFERENCE, None) if reference is None else reference
    if not (reference is None or callable(reference)):
        wanted = "a function that takes the inputs as numpy arrays"
        raise InputError("reference", f"needs {wanted}, not {wording.quoted(reference)}")
    registered, function = _undecorated(bare(given))
    name = name or registered
    args = _positional(function, name, args, named)
    packed = user_code.pack(function, "function", name)
    if reference is not None:
        reference = user_code.pack(reference, "reference", "the reference")
    code = dataclasses.replace(code_of(function), reference=reference is not None)
    return Function(name, args, code, packed, reference)


def bare(given: Any) -> Any:
    while isinstance(given, functools.partial):
        given = given.func
    # Written with no name, `@autotvm.template` takes the function for one, and decorates nothing.
    name = _held_by_template(given).get("task_name")
    return name if callable(name) else given


def name_of(given: Any) -> str:
    return given.name if isinstance(given, Function) else _undecorated(bare(given))[0]


def _as_tuple(args: Any) -> tuple[Any, ...]:
    return () if args is None else tuple(args) if isinstance(args, list | tuple) else (args,)


def _held_by_template(given: Any) -> Mapping[str, Any]:
    """`@autotvm.template` keeps the name, and the function itself, in its wrapper's closure."""
    is_wrapper = isinstance(given, FunctionType) and "task_name" in given.__code__.co_freevars
    if is_wrapper and not user_code.is_users(given.__code__.co_filename):
        return inspect.getclosurevars(given).nonlocals
    return {}


def _undecorated(given: Any) -> tuple[str, Callable[..., Any]]:
    if held := _held_by_template(given):
        if "f" not in held:
            decorator = f"autotvm.template({held['task_name']!r})"
            raise InputError("function", f"{decorator} is a decorator; put it above a function")
        return str(held["task_name"] or held["f"].__name__), held["f"]
    workloads = sys.modules.get("tvm.auto_scheduler.workload_registry")
    for name, known in getattr(workloads, "WORKLOAD_FUNC_REGISTRY", {}).items():
        if known is given:
            return name, given
    name = getattr(given, "__name__", type(given).__name__)
    return name.strip("<>"), given


def _positional(
    function: Callable[..., Any], name: str, args: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Any, ...]:
    """TVM's logs name a workload by its positional arguments, so those must be plain values."""
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args, **named)
    except TypeError as error:
        raise InputError("args", f"{name}{signature} cannot be called so: {error}") from None
    if bound.kwargs:
        bound.apply_defaults()
    if named.keys() & bound.kwargs.keys():
        raise InputError("args", f"TVM passes no keyword-only arguments, as {name} needs")
    try:
        plain: tuple[Any, ...] = frozen(json.loads(json.dumps(bound.args, default=_plain)))
        hash(plain)
    except (TypeError, ValueError):
        wanted = "numbers, strings and tuples of them, which a log can hold"
        raise InputError("args", f"must be {wanted}, not {wording.quoted(args)}") from None
    return plain


def _plain(value: Any) -> Any:
    if type(value).__name__ == "Tensor" and hasattr(value, "op"):  # As AutoTVM writes one.
        return "TENSOR", [int(size) for size in value.shape], str(value.dtype)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError


def code_of(function: Any) -> Code:
    """Takes in the helpers that it calls and the constants that they read, but no line numbers."""
    reached = user_code.reach(function)[1]
    facts: list[Any] = [(_instructions(one.__code__), _constants(one)) for one in reached]
    facts += sorted({text for one in reached for text in _imported_inside(one.__code__)})
    # A lambda's source is the whole statement around it.
    named = [one for one in reached if one.__name__ != "<lambda>"] or reached
    source = "\n\n".join(dict.fromkeys(filter(None, map(_source, named))))
    return Code(source, hashlib.sha256(repr(facts).encode()).hexdigest()[:16])


def _imported_inside(code: CodeType) -> Iterator[str]:
    """The text of each of the user's modules that it imports, since a worker reads those afresh."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _imported_inside(inner)
    for name in (one.argval for one in dis.get_instructions(code) if one.opname == "IMPORT_NAME"):
        spec = PathFinder.find_spec(name.partition(".")[0])
        if spec and spec.origin and spec.origin.endswith(".py") and user_code.is_users(spec.origin):
            package = spec.submodule_search_locations
            files = Path(package[0]).rglob("*.py") if package else [Path(spec.origin)]
            yield from (file.read_text(errors="replace") for file in files)


def _source(function: FunctionType) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function.__code__))
    except (OSError, SyntaxError):
        return ""


def _instructions(code: CodeType) -> tuple[Any, ...]:
    inner = (_instructions(c) if isinstance(c, CodeType) else _shown(c) for c in code.co_consts)
    return code.co_code, code.co_names, tuple(inner)


def _names(code: CodeType) -> set[str]:
    inner = (_names(one) for one in code.co_consts if isinstance(one, CodeType))
    return set(code.co_names).union(*inner)


def _constants(function: FunctionType) -> list[Any]:
    names = _names(function.__code__)
    read = sorted(names & function.__globals__.keys())
    held = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # A variable that is yet to be assigned.
            held.append(cell.cell_contents)
    values = [*(function.__globals__[name] for name in read), *held, function.__defaults__]
    for value in values:  # It grows by what is read from the user's modules, as in `sizes.TILE`.
        if user_code.is_users_module(value):
            inner = (vars(value)[name] for name in sorted(names & vars(value).keys()))
            values += [one for one in inner if not any(one is known for known in values)]
    return list(map(_shown, values))


def _shown(value: Any) -> Any:
    """The same in every process: no addresses, and no order of a set."""
    if isinstance(value, dict):
        return _shown(list(value.items()))
    if isinstance(value, list | tuple):
        return list(map(_shown, value))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if hasattr(value, "tobytes") and hasattr(value, "shape") and not isinstance(value, type):
        return hashlib.sha256(value.tobytes()).hexdigest()
    return value if isinstance(value, int | float | str | bytes | range | None) else None
