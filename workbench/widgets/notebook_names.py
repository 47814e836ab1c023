"""What the user's notebook calls one of their functions, for the Python view."""

import ast
import linecache
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

from workbench.ops import functions, user_code
from workbench.tuning.options import is_autotvm_tuner


def _in_notebook() -> Iterator[tuple[str, object]]:
    """Its variables, and then what is in those of its modules that are the user's own."""
    public = [pair for pair in list(vars(sys.modules["__main__"]).items()) if pair[0][0] != "_"]
    yield from public
    for name, module in public:
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if file and user_code.is_users(file):
            yield from ((f"{name}.{key}", value) for key, value in list(vars(module).items()))


def _fingerprint(code: CodeType) -> tuple[object, ...]:
    """From what is surest to be the same wherever it is compiled, to what is least."""
    values = [_fingerprint(one) if isinstance(one, CodeType) else one for one in code.co_consts]
    return code.co_varnames, {*code.co_names, *code.co_freevars}, values, code.co_code


def _compiled(text: str) -> CodeType:
    constants = compile(text, "", "eval").co_consts
    return next(one for one in reversed(constants) if isinstance(one, CodeType))


def _source_of(code: CodeType) -> str | None:
    """Several lambdas may start on its line."""
    try:
        nodes = ast.walk(ast.parse("".join(linecache.getlines(code.co_filename))))
    except SyntaxError:
        return None
    lambdas = (node for node in nodes if isinstance(node, ast.Lambda))
    texts = {ast.unparse(node) for node in lambdas if node.lineno == code.co_firstlineno}
    for place, mark in enumerate(_fingerprint(code)):
        if len(texts) > 1:
            texts = {text for text in texts if _fingerprint(_compiled(text))[place] == mark}
    return texts.pop() if len(texts) == 1 else None


def _lambda(given: object) -> str | None:
    """Its text, provided that it means the same in another cell of the notebook."""
    if not isinstance(given, FunctionType) or given.__name__ != "<lambda>":
        return None
    code, cells = given.__code__, given.__closure__ or ()
    held = {name: cell.cell_contents for name, cell in zip(code.co_freevars, cells, strict=True)}
    if (code.co_names and given.__module__ != "__main__") or not is_plain(tuple(held.values())):
        return None
    if (text := _source_of(code)) and held:
        return f"(lambda {', '.join(held)}: {text})({', '.join(map(repr, held.values()))})"
    return text


def is_plain(value: object) -> bool:
    """Whether it can be typed as it is printed."""
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, int | float | str)


def binding(variable: str, given: object, optional: bool = False) -> str:
    """A line that sets `variable`. Where `given` has no name, a comment asks for it."""
    names = [name for name, value in _in_notebook() if value is given]
    if others := [name for name in names if name != variable]:
        return f"{variable} = {others[0]}"
    if not names and (text := _lambda(given)):
        return f"{variable} = {text}"
    if optional and not names:
        return f"{variable} = None  # put here the one that you gave to wb.Workbench"
    return f"# {variable} is what you gave to wb.Workbench"


def of_task(name: str) -> str | None:
    """The function that TVM's logs call `name`. All lambdas have the same one."""
    found = (pair for pair in _in_notebook() if isinstance(pair[1], FunctionType))
    known = [known for known, value in found if functions.name_of(value) == name]
    return known[0] if known and name != "lambda" else None


def searchers() -> list[type]:
    """Its classes that have `ask` and `tell`, or are AutoTVM tuners."""
    classes = (one for _, one in _in_notebook() if isinstance(one, type))
    own = (one for one in classes if one.__module__ == "__main__")
    found = (one for one in own if is_autotvm_tuner(one) or {"ask", "tell"} <= {*dir(one)})
    return list(dict.fromkeys(found))
