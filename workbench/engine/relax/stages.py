"""Reads from scheduled TIR what became of each tensor, as `kernels.stages` takes it."""

import graphlib
import math
from collections.abc import Iterator
from typing import Any

import tvm
from tvm import tirx
from tvm.s_tir import transform

from workbench.engine.relax import blocks
from workbench.kernels.stages import Place, Stage

_Reads = dict[str, list[str]]


def read(plain: tvm.IRModule, scheduled: tvm.IRModule) -> list[Stage]:
    """The stages, each after those that it reads. `plain` still has the inlined ones."""
    before, after = _Graph(plain), _Graph(scheduled)
    # A sum is never inlined. Where its tensor is gone, a cache has taken its place.
    inlined = {name for name in before.reads if name not in after.buffers} - before.sums
    reads, tiles = _through_inlined(before.reads, after.reads, inlined), _tiles(scheduled)
    arguments = [str(one.name) for one in blocks.function_of(scheduled).params]
    found = []
    place: Place
    for name in graphlib.TopologicalSorter(reads).static_order():
        buffer = (before.buffers | after.buffers)[name]
        whole, at = _bytes(buffer), after.attachment(name)
        if name in inlined:
            place, taken = "inlined", 0
        elif name in arguments:
            place, taken, at = "output" if name in reads else "input", whole, None
        else:
            place, taken = ("attached", tiles.get(name, whole)) if at else ("stored", whole)
        scope = str(buffer.scope()).partition(".")[0]
        scope, sources = {"wmma": "warp"}.get(scope, scope), tuple(reads.get(name, ()))
        found.append(Stage(name, place, at, scope, taken, whole, sources))
    return found


class _Graph:
    """Its tensors by their names."""

    def __init__(self, module: tvm.IRModule) -> None:
        self.buffers: dict[str, Any] = {}
        self.reads: _Reads = {}
        self.sums: set[str] = set()
        self._uses: list[tuple[str, set[str], blocks.Placed]] = []
        for placed in blocks.innermost(blocks.function_of(module)):
            sources = [self._name(region) for region in placed.block.reads]
            for name in map(self._name, placed.block.writes):
                others = (one for one in (*self.reads.get(name, ()), *sources) if one != name)
                self.reads[name] = list(dict.fromkeys(others))
                self.sums |= {name} if placed.sums else set()
                self._uses.append((name, {name, *sources}, placed))

    def _name(self, region: Any) -> str:
        self.buffers[name := str(region.source.name)] = region.source
        return name

    def attachment(self, name: str) -> tuple[str, str] | None:
        """Its last reader, and the innermost loop that holds all who write or read it."""
        users = [(user, placed.loops) for user, used, placed in self._uses if name in used]
        levels = zip(*(loops for _, loops in users), strict=False)
        shared = [level[0] for level in levels if all(one.same_as(level[0]) for one in level)]
        return (users[-1][0], str(shared[-1].loop_var.name)) if shared else None


def _through_inlined(before: _Reads, after: _Reads, inlined: set[str]) -> _Reads:
    """`after`, with the inlined tensors put back between their sources and their readers."""
    originals = {*before, *(one for sources in before.values() for one in sources)}
    found: _Reads = {}

    def origin(name: str) -> str | None:
        """A cache is named after its tensor."""
        stems = (one for one in originals if f"{name}_".startswith(f"{one}_"))
        return max(stems, key=len, default=None)

    def resolved(wanted: list[str], given: list[str], used: set[str]) -> Iterator[str]:
        for name in wanted:
            if held := [one for one in given if origin(one) == name]:
                used.update(held)
                yield from held
            elif name in inlined:
                sources = [*found.get(name, ()), *resolved(before[name], given, used)]
                found[name] = list(dict.fromkeys(sources))
                yield name

    for name, given in after.items():
        own, used = origin(name) or "", set[str]()
        is_copy = own in inlined or own in map(origin, given)
        sources = list(resolved([own] if is_copy else before.get(own, []), given, used))
        found[name] = sources + [one for one in given if one not in used]
    return found


def _tiles(module: tvm.IRModule) -> dict[str, int]:
    """Each intermediate's bytes, once TVM has cut it down to what its place needs."""
    # A pipeline keeps several tiles at once.
    for step in (*blocks.sizing_passes(), transform.InjectSoftwarePipeline()):
        module = step(module)
    found = {}
    for placed in blocks.every(blocks.function_of(module).body):
        virtual = (loop for loop in placed.loops if blocks.role(loop) == "virtual thread")
        copies = math.prod(int(loop.extent) for loop in virtual)  # A thread holds them all.
        for buffer in placed.block.alloc_buffers:
            found[str(buffer.name)] = _bytes(buffer) * (copies if buffer.scope() == "local" else 1)
    return found


def _bytes(buffer: Any) -> int:
    lengths = (int(one) if isinstance(one, tirx.IntImm) else 1 for one in buffer.shape)
    return math.prod(lengths) * int(tvm.DataType(str(buffer.dtype)).itemsize)
