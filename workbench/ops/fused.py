"""Attention, softmax and the norms: several steps to TVM, and one kernel to our templates."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from workbench import wording
from workbench.errors import InputError
from workbench.ops import fields
from workbench.ops.base import Op, Shape, changed

if TYPE_CHECKING:
    import numpy as np

FLOATS = ("float32", "float16", "bfloat16")
MASKS = ("none", "keys", "pairs", "heads")
_SCORES_AT_ONCE = 2**20  # In the reference, by each thread.
_FEW_QUERIES = 16  # For each key. With fewer, reading the keys takes longer than the arithmetic.

_DTYPE = fields.choice(FLOATS, "type of the tensors; the arithmetic is in float32")
_ROWS = fields.declare(
    fields.any_shape, "rows × columns; more sizes in front make more rows", example="128x768"
)
_EPSILON = fields.declare(fields.fraction, "added under the square root", 1e-5)


class Fused(Op):
    """Its output has the shape and the type of its first input."""

    settings: ClassVar[tuple[str, ...]] = ()  # The fields that its tensors do not tell.

    @property
    def workload(self) -> tuple[Any, ...]:
        """The arguments of its AutoTVM tasks: each input, and then each of the `settings`."""
        tensors = (("TENSOR", *tensor) for tensor in self.inputs.values())
        return *tensors, *(getattr(self, name) for name in self.settings)

    @classmethod
    def of_workload(cls, arguments: Sequence[Any]) -> Fused:
        shaped = [field.name for field in cls.fields() if field.example]
        given = {name: tensor[1] for name, tensor in zip(shaped, arguments, strict=False)}
        given |= zip(cls.settings[::-1], arguments[::-1], strict=False)
        return cls(**given | {"dtype": arguments[0][2]})

    @property
    def output_shape(self) -> Shape:
        return next(iter(self.inputs.values()))[0]

    def in_relay(self, relay: Any, *inputs: Any) -> Any:
        if self.dtype == "float32":
            return self._steps_in_relay(relay, *inputs)
        wide = (relay.cast(one, "float32") for one in inputs)
        return relay.cast(self._steps_in_relay(relay, *wide), self.dtype)

    @abstractmethod
    def _steps_in_relay(self, relay: Any, *inputs: Any) -> Any: ...

    def to_dict(self) -> dict[str, Any]:
        """A user's own op may have the same name."""
        return super().to_dict() | {"built_in": True}


def _softmax_in_relay(relay: Any, scores: Any) -> Any:
    """TVM's gives NaN for a row of -inf. Its OpenCL cannot spell -inf, hence the halving."""
    is_masked = relay.less(scores * relay.const(0.5), relay.const(-3e38))
    shares = relay.annotation.stop_fusion(relay.nn.softmax(scores))
    return relay.where(is_masked, relay.const(0.0), shares)


def _softmax(scores: np.ndarray) -> np.ndarray:
    import numpy as np

    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    return np.asarray(weights / np.maximum(weights.sum(-1, keepdims=True), 1))


@dataclass(frozen=True, repr=False)
class Attention(Fused):
    """softmax(query × keyᵀ ÷ √depth) × value, for each head."""

    name = "attention"
    settings = ("causal", "mask")

    query: Shape = fields.tensor("1x12x128x64", "batch × heads × queries × depth")
    key: Shape = fields.tensor(
        "1x12x128x64", "batch × key heads × keys × depth; several heads may share a key head"
    )
    value: Shape = fields.tensor("1x12x128x64", "the same shape as the key")
    dtype: str = _DTYPE
    causal: bool = fields.flag(help="query i sees only the keys 0 to i")
    mask: str = fields.choice(
        MASKS, "an input that is added to the scores: one for each key, pair, or pair and head"
    )

    def check(self) -> None:
        for axis, size in ((0, "batch"), (3, "depth")):
            if self.key[axis] != self.query[axis]:
                problem = f"its {size} is {self.key[axis]}, and the query's is {self.query[axis]}"
                raise InputError("key", problem)
        if self.query[1] % self.key[1]:
            problem = f"its {self.key[1]} heads must divide the query's {self.query[1]}"
            raise InputError("key", problem)
        if self.value != self.key:
            raise InputError("value", f"needs the key's shape, {wording.shape(self.key)}")

    def _with_hint(self, error: InputError) -> InputError:
        meant = self._variant(value=self.key)
        return InputError(error.field, error.problem, meant) if meant else error

    @property
    def group(self) -> int:
        """The heads that share a key head."""
        return self.query[1] // self.key[1]

    @property
    def rows(self) -> int:
        """The queries that read one key head."""
        return self.group * self.query[2]

    @property
    def mask_shape(self) -> Shape:
        batch, heads, queries, _ = self.query
        between = {"keys": (1, 1), "pairs": (1, queries)}.get(self.mask, (heads, queries))
        return batch, *between, self.key[2]

    @property
    def inputs(self) -> dict[str, tuple[Shape, str]]:
        mask = {} if self.mask == "none" else {"mask": (self.mask_shape, self.dtype)}
        return super().inputs | mask

    @property
    def sum_length(self) -> int:
        return self.key[2]

    @property
    def flop(self) -> int:
        """Of the two products, for the pairs that count."""
        batch, heads, queries, depth = self.query
        short = min(queries, keys := self.key[2]) * self.causal
        return 4 * batch * heads * depth * ((queries - short) * keys + short * (short + 1) // 2)

    @property
    def _streams(self) -> bool:
        return not self.causal and self.rows <= _FEW_QUERIES

    @property
    def sizes(self) -> dict[str, int]:
        batch, _, queries, depth = self.query
        return {"batch": batch, "queries": queries, "keys": self.key[2], "depth": depth}

    def _resizing(self, size: str, value: int) -> dict[str, Any]:
        batch, queries, keys, depth = (self.sizes | {size: value}).values()
        key = changed(self.key, {0: batch, 2: keys, 3: depth})
        return {"query": (batch, self.query[1], queries, depth), "key": key, "value": key}

    def _hidden(self, queries: slice = slice(None)) -> np.ndarray:
        """What being causal adds to the scores."""
        import numpy as np

        is_later = np.arange(self.key[2]) > np.arange(self.query[2])[queries, None]
        return np.where(is_later, np.float32(-np.inf), np.float32(0))

    def _steps_in_relay(self, relay: Any, *inputs: Any) -> Any:
        query, key, value, *mask = inputs
        (batch, heads, keys, depth), stack = self.key, self.key[0] * self.key[1]
        key, value = (relay.reshape(one, (stack, keys, depth)) for one in (key, value))
        scores = relay.nn.batch_matmul(relay.reshape(query, (stack, -1, depth)), key)
        scores = relay.reshape(scores, (batch, heads * self.group, -1, keys))
        scores *= relay.const(depth**-0.5)
        for added in (*mask, *([relay.const(self._hidden())] if self.causal else ())):
            scores += added
        shares = relay.reshape(_softmax_in_relay(relay, scores), (stack, -1, keys))
        return relay.reshape(relay.nn.batch_matmul(shares, value, transpose_b=False), self.query)

    def reference(self, *inputs: np.ndarray) -> np.ndarray:
        return self.mixture(*inputs)[0]

    def mixture(self, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The output, and for each query the root of the sum of its squared shares."""
        import numpy as np

        from workbench.ops import blocks

        query, key, value, *mask = inputs
        output, spread = np.empty(self.query), np.empty((*self.query[:3], 1))
        added = [np.broadcast_to(one, (*self.query[:3], self.key[2])) for one in mask]
        step = max(_SCORES_AT_ONCE // self.key[2], 1)

        def fill(heads: slice) -> None:
            batch, head = divmod(heads.start, self.query[1])
            keys, values = (one[batch, head // self.group].astype(float) for one in (key, value))
            for first in range(0, self.query[2], step):
                at = batch, head, slice(first, first + step)
                scores = query[at].astype(float) @ keys.T / math.sqrt(self.query[3])
                scores += sum(one[at].astype(float) for one in added)
                shares = _softmax(scores + self._hidden(at[2]) if self.causal else scores)
                output[at], spread[at] = shares @ values, np.linalg.norm(shares, axis=1)[:, None]

        blocks.each(fill, self.query[0] * self.query[1], 1)
        return output, spread

    def in_torch(self, torch: Any, *inputs: Any) -> Callable[[], Any]:
        query, key, value, mask = (*inputs, None)[:4]
        if self.causal and mask is not None:  # PyTorch takes one or the other.
            mask = mask + torch.from_numpy(self._hidden()).to(mask)
        how = {"is_causal": self.causal and mask is None, "enable_gqa": self.group > 1}
        attend = torch.nn.functional.scaled_dot_product_attention
        return lambda: attend(query, key, value, mask, **how)


class RowOp(Fused):
    """It sums along the last axis of its data, and then scales each row."""

    data: Shape
    vectors: ClassVar[tuple[str, ...]] = ()  # Its inputs with a value for each column.
    _FLOP_EACH: ClassVar[int]
    _streams = True

    @property
    def rows(self) -> int:
        return math.prod(self.data[:-1])

    @property
    def sum_length(self) -> int:
        return self.data[-1]

    @property
    def inputs(self) -> dict[str, tuple[Shape, str]]:
        return super().inputs | dict.fromkeys(self.vectors, (self.data[-1:], self.dtype))

    @property
    def flop(self) -> int:
        return self._FLOP_EACH * math.prod(self.data)

    @property
    def sizes(self) -> dict[str, int]:
        return {"rows": self.rows, "columns": self.data[-1]}

    def _resizing(self, size: str, value: int) -> dict[str, Any]:
        return {"data": tuple((self.sizes | {size: value}).values())}


@dataclass(frozen=True, repr=False)
class Softmax(RowOp):
    """Each row as shares that add up to 1. A row that is all -inf gives zeros."""

    name = "softmax"
    _FLOP_EACH = 5

    data: Shape = _ROWS
    dtype: str = _DTYPE

    def _steps_in_relay(self, relay: Any, *inputs: Any) -> Any:
        return _softmax_in_relay(relay, *inputs)

    def reference(self, data: np.ndarray) -> np.ndarray:
        return _softmax(data.astype(float))

    def in_torch(self, torch: Any, data: Any) -> Callable[[], Any]:
        return lambda: torch.softmax(data, -1)


def _by_root_mean_square(rows: np.ndarray, weight: np.ndarray | None, epsilon: float) -> np.ndarray:
    scaled: np.ndarray = rows / ((rows * rows).mean(-1, keepdims=True) + epsilon) ** 0.5
    return scaled if weight is None else scaled * weight.astype(float)


@dataclass(frozen=True, repr=False)
class LayerNorm(RowOp):
    """Each row with a mean of 0 and a variance of 1, times a weight, plus a bias."""

    name = "layer_norm"
    settings = ("epsilon",)
    vectors = ("weight", "bias")
    _FLOP_EACH = 8

    data: Shape = _ROWS
    dtype: str = _DTYPE
    epsilon: float = _EPSILON

    def _steps_in_relay(self, relay: Any, *inputs: Any) -> Any:
        return relay.nn.layer_norm(*inputs, epsilon=self.epsilon)

    def reference(
        self, data: np.ndarray, weight: np.ndarray | None = None, bias: np.ndarray | None = None
    ) -> np.ndarray:
        rows = data.astype(float)
        scaled = _by_root_mean_square(rows - rows.mean(-1, keepdims=True), weight, self.epsilon)
        return scaled if bias is None else scaled + bias.astype(float)

    def in_torch(self, torch: Any, data: Any, weight: Any, bias: Any) -> Callable[[], Any]:
        norm = torch.nn.functional.layer_norm
        return lambda: norm(data, self.data[-1:], weight, bias, self.epsilon)


@dataclass(frozen=True, repr=False)
class RmsNorm(RowOp):
    """Each row divided by its root mean square, times a weight."""

    name = "rms_norm"
    settings = ("epsilon",)
    vectors = ("weight",)
    _FLOP_EACH = 4

    data: Shape = _ROWS
    dtype: str = _DTYPE
    epsilon: float = _EPSILON

    def _steps_in_relay(self, relay: Any, *inputs: Any) -> Any:
        data, weight = inputs
        mean_square = relay.mean(data * data, -1, keepdims=True)
        return data / relay.sqrt(mean_square + relay.const(self.epsilon)) * weight

    def reference(self, data: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
        return _by_root_mean_square(data.astype(float), weight, self.epsilon)

    def in_torch(self, torch: Any, data: Any, weight: Any) -> Callable[[], Any]:
        return lambda: torch.nn.functional.rms_norm(data, self.data[-1:], weight, self.epsilon)


FUSED: dict[str, type[Fused]] = {op.name: op for op in (Attention, Softmax, LayerNorm, RmsNorm)}
