from collections.abc import Iterator, Mapping
from typing import Any

from workbench import markup
from workbench.space.knob import frozen, spelled


class Config(Mapping[str, Any]):
    """One value for each knob, read like a dict. `index` is its place in its space, if known."""

    __slots__ = ("_values", "index", "payload")

    def __init__(self, values: Mapping[str, Any], index: int | None = None, payload: Any = None):
        self._values = {name: frozen(value) for name, value in values.items()}
        self.index = index
        self.payload = payload  # Whatever else an engine needs to rebuild the kernel.

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def to_dict(self) -> dict[str, Any]:
        payload = {} if self.payload is None else {"payload": self.payload}
        return {"index": self.index, "knobs": dict(self._values), **payload}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Config":
        return cls(stored["knobs"], stored["index"], stored.get("payload"))

    def __str__(self) -> str:
        return ", ".join(f"{name}={spelled(value)}" for name, value in self.items())

    def __repr__(self) -> str:
        return f"<Config {self.index}: {self}>"

    def _repr_html_(self) -> str:
        return markup.table([(name, spelled(v)) for name, v in self.items()], ("knob", "value"))
