"""Gives every dimension of a model's inputs a size."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from workbench import wording
from workbench.engine.agreement import Fed
from workbench.errors import InputError
from workbench.ops import fields
from workbench.tasks.fit import MAX_ELEMENTS

Shapes = dict[str, tuple[int, ...]]


class MissingSizesError(InputError):
    """The panel and the command line each ask for them in their own way."""

    def __init__(self, missing: Mapping[str, str], whole: Sequence[str]) -> None:
        named = " and ".join(f"{key} ({places})" for key, places in missing.items())
        self.what = f"the model needs a size for {named}"
        self.example = {key: (1, 3, 224, 224) if key in whole else (1,) for key in missing}
        super().__init__("shapes", f"{self.what}. Give it as in shapes={brief(self.example)}")


def brief(sizes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    return {key: size[0] if len(size) == 1 else size for key, size in sizes.items()}


def _key(one: Fed, axis: int) -> str:
    """A dimension goes by its own name, or else by its place."""
    return str(one["dims"][axis] or f"{one['name']}[{axis}]")


def _open_axes(one: Fed) -> list[int]:
    return [axis for axis, size in enumerate(one["dims"] or ()) if not isinstance(size, int)]


def unknowns(inputs: Sequence[Fed]) -> dict[str, str]:
    """What a user has to give, and where each is used. An input of no known rank is given whole."""
    whole = {
        one["name"]: f"the whole shape of {one['name']}" for one in inputs if one["dims"] is None
    }
    users: dict[str, dict[int, list[str]]] = {}
    for one in inputs:
        for axis in _open_axes(one):
            users.setdefault(_key(one, axis), {}).setdefault(axis, []).append(one["name"])
    return whole | {
        key: "; ".join(f"dimension {axis} of {', '.join(names)}" for axis, names in axes.items())
        for key, axes in users.items()
    }


def _sizes(key: str, value: Any) -> tuple[int, ...]:
    try:
        return fields.integers(value, least=1)
    except ValueError as error:
        raise InputError("shapes", f"{key}: {error}") from None


def known(inputs: Sequence[Fed], given: object) -> Shapes:
    """The unknowns that `given` settles. It maps inputs to shapes, and dimensions to sizes."""
    if not isinstance(given, Mapping | None):
        raise InputError("shapes", f"needs a dict, not {wording.quoted(given)}")
    by_name, wanted = {one["name"]: one for one in inputs}, unknowns(inputs)
    found: Shapes = {}

    def settle(key: str, size: int) -> None:
        if found.setdefault(key, (size,)) != (size,):
            raise InputError("shapes", f"{key} is given as both {found[key][0]} and {size}")

    for key, value in (given or {}).items():
        if key not in by_name and key not in wanted:
            names = dict.fromkeys([*wanted, *by_name])
            raise InputError("shapes", wording.unknown("input or dimension", key, names))
        numbers, one = _sizes(key, value), by_name.get(key)
        if one and one["dims"] is None:
            found[key] = numbers
        elif key in wanted and len(numbers) == 1:
            settle(key, numbers[0])
        elif one:
            _check_fit(one, numbers)
            for axis in _open_axes(one):
                settle(_key(one, axis), numbers[axis])
        else:
            raise InputError("shapes", f"{key} is one dimension, and takes one number")
    return found


def resolve(inputs: Sequence[Fed], given: object) -> Shapes:
    """Each input's shape."""
    sizes = known(inputs, given)
    if missing := {key: at for key, at in unknowns(inputs).items() if key not in sizes}:
        raise MissingSizesError(missing, [one["name"] for one in inputs if one["dims"] is None])
    shapes = {}
    for one in inputs:
        axes = enumerate(one["dims"] or ())
        shape = tuple(n if isinstance(n, int) else sizes[_key(one, axis)][0] for axis, n in axes)
        shape = shapes[one["name"]] = sizes[one["name"]] if one["dims"] is None else shape
        if math.prod(shape) > MAX_ELEMENTS:
            problem = f"has {math.prod(shape):,} elements, and TVM indexes {MAX_ELEMENTS:,} at most"
            raise InputError("shapes", f"{one['name']} {problem}")
    return shapes


def _check_fit(one: Fed, shape: tuple[int, ...]) -> None:
    fixed = (a == b for a, b in zip(one["dims"], shape, strict=False) if isinstance(a, int))
    if len(one["dims"]) != len(shape) or not all(fixed):
        declared = "×".join(str(size or "?") for size in one["dims"])
        problem = f"{one['name']} is {declared} in the model, which {wording.shape(shape)} is not"
        raise InputError("shapes", problem)
