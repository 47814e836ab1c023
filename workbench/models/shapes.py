"""Gives every dimension of a model's inputs a size."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from workbench import wording
from workbench.engine.wire import Message
from workbench.errors import InputError
from workbench.ops import fields
from workbench.tasks.extraction import MAX_ELEMENTS

Shapes = dict[str, tuple[int, ...]]


def _key(one: Message, axis: int) -> str:
    """A dimension goes by its own name, or else by its place."""
    return str(one["dims"][axis] or f"{one['name']}[{axis}]")


def _open_axes(one: Message) -> list[int]:
    return [axis for axis, size in enumerate(one["dims"] or ()) if not isinstance(size, int)]


def unknowns(inputs: Sequence[Message]) -> dict[str, list[str]]:
    """What a user has to give, and where each is used. An input of no known rank is given whole."""
    found: dict[str, list[str]] = {}
    for one in inputs:
        if one["dims"] is None:
            found[one["name"]] = [f"the whole shape of {one['name']}"]
        for axis in _open_axes(one):
            found.setdefault(_key(one, axis), []).append(f"dimension {axis} of {one['name']}")
    return found


def spelled(one: Message) -> str:
    return "?" if one["dims"] is None else "×".join(str(size or "?") for size in one["dims"])


def _sizes(key: str, value: Any) -> tuple[int, ...]:
    try:
        return fields.integers(value, least=1)
    except ValueError as error:
        raise InputError("shapes", f"{key} {error}") from None


def resolve(inputs: Sequence[Message], given: object) -> Shapes:
    """`given` maps an input's name to its shape, or a dimension's name to its size."""
    if not isinstance(given, Mapping | None):
        raise InputError("shapes", f"needs a dict, not {wording.quoted(given)}")
    by_name, wanted = {one["name"]: one for one in inputs}, unknowns(inputs)
    sizes: dict[str, int] = {}
    whole: Shapes = {}

    def settle(key: str, size: int) -> None:
        if sizes.setdefault(key, size) != size:
            raise InputError("shapes", f"{key} is given as both {sizes[key]} and {size}")

    for key, value in (given or {}).items():
        if key not in by_name and key not in wanted:
            names = dict.fromkeys([*wanted, *by_name])
            raise InputError("shapes", wording.unknown("input or dimension", key, names))
        numbers = _sizes(key, value)
        if key in by_name:
            whole[key] = _fitting(by_name[key], numbers)
            for axis in _open_axes(by_name[key]):
                settle(_key(by_name[key], axis), numbers[axis])
        elif len(numbers) > 1:
            raise InputError("shapes", f"{key} is one dimension, and takes one number")
        else:
            settle(key, numbers[0])
    if missing := {key: at for key, at in wanted.items() if key not in sizes and key not in whole}:
        raise InputError("shapes", _asking(missing, by_name))
    for one in (one for one in inputs if one["name"] not in whole):
        axes = enumerate(one["dims"])
        whole[one["name"]] = tuple(
            n if isinstance(n, int) else sizes[_key(one, i)] for i, n in axes
        )
    for name, shape in whole.items():
        if math.prod(shape) > MAX_ELEMENTS:
            problem = f"has {math.prod(shape):,} elements, and TVM indexes {MAX_ELEMENTS:,} at most"
            raise InputError("shapes", f"{name} {problem}")
    return {name: whole[name] for name in by_name}


def _fitting(one: Message, shape: tuple[int, ...]) -> tuple[int, ...]:
    dims = shape if one["dims"] is None else one["dims"]
    fixed = (a == b for a, b in zip(dims, shape, strict=False) if isinstance(a, int))
    if len(dims) != len(shape) or not all(fixed):
        problem = (
            f"{one['name']} is {spelled(one)} in the model, which {wording.shape(shape)} is not"
        )
        raise InputError("shapes", problem)
    return shape


def _asking(missing: Mapping[str, list[str]], inputs: Mapping[str, Message]) -> str:
    named = "; ".join(f"{key} ({', '.join(places)})" for key, places in missing.items())
    example = {key: (1, 3, 224, 224) if key in inputs else 1 for key in missing}
    return f"the model leaves open {named}. Give each a value, as in shapes={example}"
