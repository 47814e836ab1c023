"""What every template of the workbench's own has, whatever it is for."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from workbench.ops.fused import Fused
from workbench.space import Knob
from workbench.targets import Target
from workbench.templates.products import Product

Values = Mapping[str, Any]  # A value for each knob.
Kind = TypeVar("Kind", bound=Fused)


def option(name: str, choices: Sequence[Any], help: str) -> Knob:
    return Knob(name, "option", tuple(choices), help=help)


def up_to(size: int, choices: Sequence[int]) -> list[int]:
    """As far as the first that covers `size`."""
    return list(choices[: sum(choice < size for choice in choices) + 1])


class Template(ABC):
    """One way to compute one op on one target. It knows nothing of TVM.

    The engine asks `unmet` whether to offer it, declares its `knobs` to AutoTVM, and asks
    `objection` before it lowers a config. The fast tuner opens with its `suggestions`.
    """

    name: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]]  # The ops that it serves.
    families: ClassVar[tuple[str, ...]]  # The values of `Target.family` that it is for.
    has_tf32: ClassVar[bool] = False  # Whether it has a second form, for precision="tf32".

    target: Target

    @classmethod
    @abstractmethod
    def unmet(cls, dtype: str, target: Target) -> str | None:
        """Why it does not apply, as the end of a sentence that starts with its name."""

    @property
    @abstractmethod
    def knobs(self) -> tuple[Knob, ...]:
        """The first two say what a block or a thread takes on."""

    @property
    @abstractmethod
    def flop(self) -> int: ...

    @abstractmethod
    def objection(self, config: Values) -> str | None:
        """Why this config cannot be built, or would be pointless."""

    @abstractmethod
    def candidates(self) -> Iterable[Values]:
        """Configs that the hardware's rules suggest. A knob left out takes its first choice."""

    @abstractmethod
    def guess(self, config: Values) -> float:
        """A rough cost by those rules. It only orders configs, and is never shown."""

    @cached_property
    def suggestions(self) -> list[Values]:
        """The valid candidates, the most promising first. The first is the untuned config."""
        usual = {knob.name: knob.choices[0] for knob in self.knobs}
        whole = (usual | dict(candidate) for candidate in self.candidates())
        ranked = sorted((one for one in whole if self.objection(one) is None), key=self.guess)
        # A guess is rough, so no one tile may fill the head of the list.
        seen: Counter[tuple[Any, ...]] = Counter()

        def repeats(config: Values) -> int:
            seen[tile := tuple(config[knob.name] for knob in self.knobs[:2])] += 1
            return (seen[tile] - 1) // 3

        return sorted(ranked, key=lambda config: self.guess(config) * 1.5 ** repeats(config))


@dataclass(frozen=True)
class ProductTemplate(Template):
    """For a dense layer or a convolution, seen as a matrix product."""

    product: Product
    target: Target
    tf32: bool = False

    @property
    def flop(self) -> int:
        return self.product.flop


@dataclass(frozen=True)
class FusedTemplate(Template, Generic[Kind]):
    """For attention or a row op, as one kernel."""

    op: Kind
    target: Target

    @classmethod
    def unmet(cls, dtype: str, target: Target) -> str | None:
        return None

    @property
    def flop(self) -> int:
        return self.op.flop

    def objection(self, config: Values) -> str | None:
        return None

    def candidates(self) -> Iterable[Values]:
        """These spaces are small, so `guess` ranks them whole."""
        names = [knob.name for knob in self.knobs]
        for values in itertools.product(*(knob.choices for knob in self.knobs)):
            yield dict(zip(names, values, strict=True))
