"""What every op has, whether it is built in or a user's own."""

from __future__ import annotations

import copy
import dataclasses
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from workbench import markup, wording
from workbench.errors import InputError
from workbench.ops.fields import Field

if TYPE_CHECKING:
    import numpy as np

Shape = tuple[int, ...]
Self = TypeVar("Self", bound="Op")

DTYPES = ("float32", "float16", "bfloat16", "int8")


def item_bytes(dtype: str) -> int:
    bits = re.search(r"\d+", dtype)
    return int(bits[0]) // 8 if bits else 1


class Op(ABC):
    """One operator with fixed shapes. Each is a frozen dataclass, checked when it is made."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    name: ClassVar[str]
    dtype: str = "float32"

    def __new__(cls: type[Self], *_: Any, **named: Any) -> Self:
        for name in named.keys() - cls.__dataclass_fields__.keys():
            known = wording.unknown("field", name, (field.name for field in cls.fields()))
            raise TypeError(f"{cls.name}() got an {known}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in self.fields():
            object.__setattr__(self, field.name, field.read(getattr(self, field.name)))
        try:
            self.check()
        except InputError as error:
            raise self._with_hint(error) from None

    @classmethod
    def fields(cls) -> list[Field]:
        return [Field(f.name, default=f.default, **f.metadata) for f in dataclasses.fields(cls)]

    @classmethod
    def example(cls: type[Self]) -> Self:
        return cls(**{field.name: field.example for field in cls.fields() if field.example})

    @property
    @abstractmethod
    def output_shape(self) -> Shape: ...

    @abstractmethod
    def in_relay(self, relay: Any, *inputs: Any) -> Any:
        """The output, given the module `tvm.relay` and a variable for each input."""

    @abstractmethod
    def reference(self, *inputs: Any) -> np.ndarray:
        """The output by numpy alone."""

    def in_relax(self, relax: Any, *inputs: Any) -> Any:
        """The output, given the module `tvm.relax` and a variable for each input."""
        raise NotImplementedError(f"{self.name} does not say how Relax computes it")

    def in_torch(self, torch: Any, *inputs: Any) -> Callable[[], Any]:
        """A function that computes the output. Work on constants is done before it is returned."""
        raise NotImplementedError(f"{self.name} does not say how PyTorch computes it")

    def check(self) -> None:  # noqa: B027 - an op of one input may have nothing to check.
        """Raises InputError where the fields disagree with each other."""

    @property
    def sum_length(self) -> int:
        """How many products make one output."""
        return 1

    @property
    def output_dtype(self) -> str:
        return "int32" if self.dtype == "int8" else self.dtype

    @property
    def sum_dtype(self) -> str:
        """The type in which products are added up."""
        return self.output_dtype

    @property
    def allows_tf32(self) -> bool:
        return getattr(self, "precision", None) == "tf32"

    @property
    def flop(self) -> int:
        return 2 * math.prod(self.output_shape) * self.sum_length

    @property
    def inputs(self) -> dict[str, tuple[Shape, str]]:
        """Each one's shape and type. All but the first are constants, as weights are."""
        return {f.name: (getattr(self, f.name), self.dtype) for f in self.fields() if f.example}

    @property
    def tensors(self) -> dict[str, tuple[Shape, str]]:
        return self.inputs | {"output": (tuple(self.output_shape), self.output_dtype)}

    @property
    def tensor_bytes(self) -> dict[str, int]:
        return {name: math.prod(s) * item_bytes(t) for name, (s, t) in self.tensors.items()}

    @property
    def sizes(self) -> dict[str, int]:
        """What a sweep can vary, with its present value."""
        shaped = (field.name for field in self.fields() if field.example)
        axes = {f"{n}[{i}]": size for n in shaped for i, size in enumerate(getattr(self, n))}
        return axes | self._numbers()

    def resized(self: Self, size: str, value: int) -> Self:
        """This op with one of its `sizes` changed."""
        if size not in self.sizes:
            raise InputError("field", wording.unknown("size", size, self.sizes))
        return dataclasses.replace(self, **self._resizing(size, value))

    def _resizing(self, size: str, value: int) -> dict[str, Any]:
        name, _, axis = size.removesuffix("]").partition("[")
        return {name: changed(getattr(self, name), {int(axis): value}) if axis else value}

    def _numbers(self) -> dict[str, int]:
        values = {f.name: f.shortest(getattr(self, f.name)) for f in self.fields()}
        return {name: value for name, value in values.items() if type(value) is int}

    @property
    def _epilogue(self) -> dict[str, Any] | None:
        """What follows a template's output in its kernel."""
        return None

    @property
    def _letters(self) -> dict[str, str]:
        """For a matrix product, its tensors and its `sizes` in terms of M, N and K."""
        return {}

    @property
    def _streams(self) -> bool:
        """Whether it does so little with each byte that its speed is told in bytes a second."""
        return False

    def _with_hint(self, error: InputError) -> InputError:
        return error

    def _doubt(self) -> str | None:
        """For fields that fit together, but probably not as they were meant."""
        return None

    def _variant(self: Self, **changes: Any) -> Self | None:
        """This op with some fields changed, if that makes sense."""
        other = copy.copy(self)
        vars(other).update(changes)
        try:
            other.check()
        except InputError:
            return None
        return dataclasses.replace(self, **changes)

    def _relatives(self) -> dict[str, Op]:
        """The same computation in other forms, which may have a template where this has none."""
        return {}

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, **dataclasses.asdict(self)}

    def _given(self) -> dict[str, Any]:
        values = {field: field.shortest(getattr(self, field.name)) for field in self.fields()}
        return {field.name: value for field, value in values.items() if value != field.default}

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self._given().items())})"

    def __str__(self) -> str:
        given = self._given()
        shapes = [wording.shape(given.pop(f.name)) for f in self.fields() if f.example]
        extras = [wording.setting(name, value) for name, value in given.items()]
        return ", ".join([f"{self.name} {' by '.join(shapes)}", *extras])

    def _repr_html_(self) -> str:
        rows = [(name, wording.shape(dims), dtype) for name, (dims, dtype) in self.tensors.items()]
        title = markup.tag("p", markup.tag("b", self), f" · {wording.flop(self.flop)}")
        return markup.join(title, markup.table(rows))


def changed(shape: Shape, sizes: dict[int, int]) -> Shape:
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


# An op's own methods start with an underscore, which leaves every plain name to users' fields.
# Other packages ask through these.


def epilogue(op: Op) -> dict[str, Any] | None:
    return op._epilogue


def letters(op: Op) -> dict[str, str]:
    return op._letters


def streamed_bytes(op: Op) -> int | None:
    return sum(op.tensor_bytes.values()) if op._streams else None


def doubt(op: Op) -> str | None:
    return op._doubt()


def relatives(op: Op) -> dict[str, Op]:
    return op._relatives()


def given_fields(op: Op) -> dict[str, Any]:
    """Those that differ from their defaults, each in its shortest form."""
    return op._given()
