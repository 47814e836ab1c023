"""The workbench's own templates: their knobs, their rules and their kernels, with no TVM.

`engine/relay/our_templates` offers them to Relay, after TVM's own.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.ops.fused import FUSED, Fused
from workbench.space.knob import frozen
from workbench.targets import Target
from workbench.templates.attention import FmaAttention, MmaAttention, WgmmaAttention
from workbench.templates.convolutions import Convolution, TransposedConvolution
from workbench.templates.fma import Fma
from workbench.templates.fused_cpu import VectorAttention, VectorRows
from workbench.templates.fused_cuda import Rows
from workbench.templates.mma import Mma
from workbench.templates.packed import Packed
from workbench.templates.products import Matrices, Product
from workbench.templates.template import Template
from workbench.templates.wgmma import Wgmma

ALL: tuple[type[Template], ...] = (
    *(Fma, Mma, Wgmma, Packed),
    *(Rows, WgmmaAttention, MmaAttention, FmaAttention, VectorRows, VectorAttention),
)
_BY_KIND: dict[str, Callable[..., Product]] = {
    "dense": Matrices,
    "batch_matmul": Matrices,
    "conv2d": Convolution,
    "conv2d_transpose": TransposedConvolution,
}


class Offer(NamedTuple):
    """A template for one kind of op, which AutoTVM knows as a task of this name."""

    kind: str
    template: type[Template]
    tf32: bool

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.template.name}{'_tf32' if self.tf32 else ''}.workbench"

    def unmet(self, dtype: str, target: Target) -> str | None:
        """Why it does not apply, as the end of a sentence that starts with its name."""
        if self.tf32 and dtype != "float32":
            return f"needs float32, not {dtype}"
        return self.template.unmet(dtype, target)

    def unfit(self, op: Fused, target: Target) -> str | None:
        """As `unmet`, but also where the op's sizes leave it no config."""
        if reason := self.unmet(op.dtype, target):
            return reason
        template = self.bound(op.workload, target)
        first = {knob.name: knob.choices[0] for knob in template.knobs}
        objection = None if template.suggestions else template.objection(first)
        return objection and ("needs " * (not objection.startswith("needs")) + objection)

    def bound(self, arguments: Sequence[Any], target: Target) -> Template:
        return _bound(self, frozen(arguments), target)


@lru_cache(maxsize=256)  # A template keeps what it has worked out.
def _bound(offer: Offer, arguments: tuple[Any, ...], target: Target) -> Template:
    make: Callable[..., Template] = offer.template
    if offer.kind in FUSED:
        return make(FUSED[offer.kind].of_workload(arguments), target)
    # A workload has the two tensors, the product's own fields, and the result's type.
    (_, data, dtype), (_, weight, _), *fields, _ = arguments
    return make(_BY_KIND[offer.kind](dtype, data, weight, *fields), target, offer.tf32)


def _offers() -> Iterator[Offer]:
    for template in ALL:
        for kind in template.kinds:
            yield Offer(kind, template, False)
            if template.has_tf32:
                yield Offer(kind, template, True)


OFFERS = {offer.name: offer for offer in _offers()}


def offers(kind: str, target: Target) -> list[Offer]:
    """Those for this kind of op on this family of targets."""
    family = target.family
    return [one for one in OFFERS.values() if one.kind == kind and family in one.template.families]


def of(name: str, arguments: Sequence[Any], target: Target) -> Template | None:
    """The template behind a task, or None if the task is not one of ours."""
    return OFFERS[name].bound(arguments, target) if name in OFFERS else None
