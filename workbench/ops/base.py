"""What every op declares. The panel's form and the command line's flags are derived from it."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from workbench import markup, wording
from workbench.errors import InputError
from workbench.ops import fields

if TYPE_CHECKING:
    import numpy as np

Shape = tuple[int, ...]

ITEM_BYTES = {"float32": 4, "float16": 2, "int8": 1, "int32": 4}
DTYPES = ("float32", "float16", "int8")


@dataclass(frozen=True)
class Field:
    name: str
    parse: Callable[[Any], Any]
    help: str
    default: Any
    options: tuple[str, ...] = ()

    @property
    def required(self) -> bool:
        return self.default is MISSING

    def read(self, value: Any) -> Any:
        try:
            return self.parse(value)
        except ValueError as error:
            raise InputError(self.name, str(error)) from None

    def shortest(self, value: Any) -> Any:
        """The briefest way to write `value`: strides (2, 2) are 2."""
        if self.required or not isinstance(value, tuple):
            return value
        if len(set(value)) == 1:
            return value[0]
        return value[:2] if value[:2] == value[2:] else value


def declare(parse: Callable[[Any], Any], help: str, default: Any = MISSING) -> Any:
    return dataclasses.field(default=default, metadata={"parse": parse, "help": help})


def declare_choice(options: tuple[str, ...], help: str) -> Any:
    metadata = {"parse": fields.one_of(options), "help": help, "options": options}
    return dataclasses.field(default=options[0], metadata=metadata)


def declare_dtype() -> Any:
    return declare_choice(DTYPES, "type of the data and the weight; int8 sums into int32")


class Op(ABC):
    """One operator with fixed shapes. Each is a frozen dataclass, checked when it is made."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    name: ClassVar[str]
    data: Shape
    weight: Shape
    dtype: str

    def __post_init__(self) -> None:
        for field in self.fields():
            object.__setattr__(self, field.name, field.read(getattr(self, field.name)))
        self._check()

    @classmethod
    def fields(cls) -> list[Field]:
        return [Field(f.name, default=f.default, **f.metadata) for f in dataclasses.fields(cls)]

    @abstractmethod
    def _check(self) -> None:
        """Raises InputError where the fields disagree with each other."""

    @property
    @abstractmethod
    def output_shape(self) -> Shape: ...

    @property
    @abstractmethod
    def sum_length(self) -> int:
        """How many products make one output."""

    @abstractmethod
    def relay_call(self) -> tuple[str, dict[str, Any]]:
        """The name of the function in `relay.nn`, and its keyword arguments."""

    @abstractmethod
    def reference(self, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The result in float64, by numpy alone."""

    @property
    def output_dtype(self) -> str:
        return "int32" if self.dtype == "int8" else self.dtype

    @property
    def flop(self) -> int:
        return 2 * math.prod(self.output_shape) * self.sum_length

    @property
    def tensors(self) -> dict[str, tuple[Shape, str]]:
        return {
            "data": (self.data, self.dtype),
            "weight": (self.weight, self.dtype),
            "output": (self.output_shape, self.output_dtype),
        }

    @property
    def tensor_bytes(self) -> dict[str, int]:
        return {name: math.prod(s) * ITEM_BYTES[t] for name, (s, t) in self.tensors.items()}

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, **dataclasses.asdict(self)}

    def _given(self) -> dict[str, Any]:
        values = {field: field.shortest(getattr(self, field.name)) for field in self.fields()}
        return {field.name: value for field, value in values.items() if value != field.default}

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v!r}' for k, v in self._given().items())})"

    def __str__(self) -> str:
        extras = [f"{k} {v}" for k, v in self._given().items() if k not in ("data", "weight")]
        shapes = f"{self.name} {wording.shape(self.data)} by {wording.shape(self.weight)}"
        return ", ".join([shapes, *extras])

    def _repr_html_(self) -> str:
        rows = [(name, wording.shape(dims), dtype) for name, (dims, dtype) in self.tensors.items()]
        title = markup.tag("p", markup.tag("b", self), f" · {wording.flop(self.flop)}")
        return markup.join(title, markup.table(rows))
