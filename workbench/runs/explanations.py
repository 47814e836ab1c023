"""What a kernel makes of its device, in sentences."""

import math
from typing import NamedTuple

from workbench import markup, wording
from workbench.kernels import Kernel, Launch, assembly
from workbench.kernels.occupancy import waves
from workbench.runs.trial import Trial
from workbench.targets.architectures import WARP
from workbench.targets.specs import Roofline, Spec, roofline, spec_for
from workbench.tasks import Task
from workbench.templates import anatomy
from workbench.templates.plan import Plan


class Fact(NamedTuple):
    topic: str
    figure: str
    text: str
    costly: bool = False  # Whether it is a likely reason for being slow.


def card_of(task: Task, trial: Trial | None) -> Spec | None:
    """The card that the trial ran on, which need not be the one that its target names."""
    return spec_for(task.target, trial.timing.device if trial and trial.timing else None)


def roof_of(task: Task, card: Spec | None, trial: Trial | None = None) -> Roofline | None:
    """With the bytes that the trial was counted to move, where it has been profiled."""
    if card is None or task.op is None:
        return None
    op, moved = task.op, sum(task.op.tensor_bytes.values())
    if trial and trial.counters:
        moved = round(trial.counters.get("dram_bytes", 0)) or moved
    dtype = "tf32" if getattr(op, "precision", None) == "tf32" else op.dtype
    return roofline(card, task.flop, moved, dtype, task.on_tensor_cores, op.sum_dtype)


def facts(task: Task, kernel: Kernel, trial: Trial | None = None) -> list[Fact]:
    if (launch := kernel.main_launch) is None:
        return _on_a_cpu(kernel) if task.target.kind == "llvm" else []
    card = card_of(task, trial)
    plan = kernel.tiling.plan if isinstance(kernel.tiling, anatomy.PlannedTiling) else None
    found = [
        _block(launch, plan) if launch.kind == "cuda" else None,
        _tiles(plan) if plan else None,
        _sums(plan) if plan else _work(kernel, launch),
        _pipeline(plan, launch) if plan else _memory(kernel, launch),
        _registers(launch),
        _occupancy(launch, plan),
        _rounds(plan) if plan and plan.persistent else _waves(launch, card),
        _roofline(task, trial, card),
    ]
    return [fact for fact in found if fact]


def table(found: list[Fact]) -> markup.Html:
    def figure(fact: Fact) -> markup.Html:
        warning = {"cls": "wb-costly", "title": "A likely reason for being slow"}
        return markup.tag("b", "⚠ " * fact.costly, fact.figure, **(warning if fact.costly else {}))

    return markup.table((fact.topic, figure(fact), fact.text) for fact in found)


def _block(launch: Launch, plan: Plan | None) -> Fact:
    warps = math.ceil(launch.threads / WARP)
    idle = 1 - launch.threads / (warps * WARP)
    text = f"Threads run in warps of {WARP}. This block takes {wording.count(warps, 'warp')}"
    text += f", with {idle:.0%} of the lanes idle." if idle else ", all full."
    if plan and plan.tma:
        text = f"{plan.workers // WARP} warps multiply, and one more only orders the copies."
    return Fact("Block", wording.count(launch.threads, "thread"), text, idle > 0.2)


def _tiles(plan: Plan) -> Fact:
    tiles, shape = plan.jobs // plan.split, (plan.block_m, plan.block_n)
    wasted = 1 - math.prod(plan.given.sizes[:3]) / (tiles * math.prod(shape))
    text = f"{wasted:.1%} of their area lies beyond the output." if wasted else "They fit exactly."
    steps = f"{wording.count(plan.steps, 'step')} of {plan.block_k} terms"
    text += f" A sum takes {steps}" + f", shared by {plan.split} blocks" * (plan.split > 1) + "."
    # Thin products wait for memory, and no tile is as thin as they are.
    costly = wasted > 0.3 and plan.given.rows >= 16
    return Fact("Tiles", f"{tiles:,} of {wording.shape(shape)}", text, costly)


def _sums(plan: Plan) -> Fact:
    held = plan.block_m * plan.block_n // plan.workers
    text = f"A tile's sums stay in registers. {anatomy.multiplying(plan)}"
    return Fact("Work", f"{wording.count(held, 'sum')} a thread", text, held == 1)


def _pipeline(plan: Plan, launch: Launch) -> Fact:
    text = f"It holds {plan.stages} steps, so that loading goes on while one is multiplied."
    if plan.stages == 1:
        text = "It holds one step, so filling it and multiplying take turns."
    collides = not (plan.swizzle or plan.padding)
    text += " Its rows are neither swizzled nor padded, so reads conflict in its banks." * collides
    return Fact("Shared", wording.size(launch.shared_bytes or plan.shared_bytes), text, collides)


def _rounds(plan: Plan) -> Fact:
    count = plan.jobs / plan.blocks
    text = (
        f"{plan.blocks} persistent blocks take one tile after another, and the last round is "
        f"{count - math.ceil(count) + 1:.0%} full."
    )
    return Fact("Waves", f"{count:,.2f}", text)


def _work(kernel: Kernel, launch: Launch) -> Fact | None:
    if (tiling := kernel.tiling) is None:
        return None
    if (sharing := tiling.sharing_a_sum("thread")) > 1:
        text = "They each add up a part, then combine the parts."
        return Fact("Work", f"{sharing:,} threads to a sum", text)
    each = math.prod(tiling.shape) / (launch.blocks * launch.threads)
    text = (
        "A thread keeps its sums in registers, so each value that it loads can serve several."
        if each > 1
        else "With one sum to a thread, each value that it loads is used only once."
    )
    figure = f"{each:,.3g}" if each < 100 else f"{each:,.0f}"
    return Fact("Work", f"{figure} output{'s' * (each != 1)} a thread", text, each <= 1)


def _memory(kernel: Kernel, launch: Launch) -> Fact | None:
    if launch.shared_bytes is None:
        return None
    text = "A block fetches this much of the inputs together, and its threads share it."
    if kernel.tiling is None:  # Nothing says what it holds.
        text = "A block's threads pass values to each other through this."
    elif kernel.tiling.sharing_a_sum("thread") > 1:
        text = "The threads combine their parts of the sum here."
    none = "Each thread reads its inputs from the device's memory."
    return Fact("Shared", wording.size(launch.shared_bytes), text if launch.shared_bytes else none)


def _registers(launch: Launch) -> Fact | None:
    if launch.registers is None:
        return None
    spills = launch.spill_bytes or 0
    text = f"They are too few: {wording.size(spills)} a thread spill into slow local memory."
    figure = f"{launch.registers} a thread"
    return Fact("Registers", figure, text if spills else "Nothing spills.", spills > 0)


def _occupancy(launch: Launch, plan: Plan | None) -> Fact | None:
    if (fill := launch.occupancy) is None:
        return None
    if plan and plan.stages > 1 and "gatherer" not in plan.loaders:
        text = f"{fill.explain(fill.limited_by[0])}. Copies run ahead, so few warps are enough."
        return Fact("Occupancy", fill.summary, text)
    text = (
        f"{fill.explain(fill.limited_by[0])}. That is up to {fill.warps} of {fill.most_warps} "
        "warps to switch between while others wait for memory."
    )
    return Fact("Occupancy", fill.summary, text, fill.share < 0.125)


def _waves(launch: Launch, card: Spec | None) -> Fact | None:
    if (fill := launch.occupancy) is None or not fill.blocks:
        return None
    if card is None:
        return Fact("Waves", "unknown", "They depend on the card; choose one by name.")
    count, sms = waves(launch.blocks, fill, card), card.multiprocessors
    text = f"{wording.count(launch.blocks, 'block')} on the {card.name}'s {sms} SMs"
    if launch.blocks < sms:
        text += f" leave {sms - launch.blocks} with nothing to do."
    elif count <= 1:
        text += f" run at once: {launch.blocks / sms:.1f} on each, where {fill.blocks} fit."
    else:
        last = count - math.ceil(count) + 1
        text += f" run {fill.blocks * sms:,} at a time, and the last wave is {last:.0%} full."
    return Fact("Waves", f"{count:,.2f}", text, launch.blocks < 0.7 * sms)


def _roofline(task: Task, trial: Trial | None, card: Spec | None) -> Fact | None:
    if (roof := roof_of(task, card, trial)) is None:
        return None
    arithmetic = "tensor-core rate" if task.on_tensor_cores else "arithmetic"
    whose = (
        "of DRAM that was counted in its main launch"
        if trial and trial.counters
        else "of its tensors"
    )
    limit = "memory bandwidth" if roof.bound == "memory" else arithmetic
    text = (
        f"The op does {roof.intensity:,.1f} FLOP for each byte {whose}, so the card's "
        f"{limit} caps it at {wording.flop(roof.ceiling)}/s."
    )
    if "winograd" in task.name:
        text += " FLOPs are the direct algorithm's; Winograd does fewer, and can pass the roof."
    reached = f"{trial.flops / roof.ceiling:.0%} of the roof" if trial and trial.flops else None
    return Fact("Roofline", reached or f"{roof.bound}-bound", text)


def _inner_loop(kernel: Kernel) -> list[Fact]:
    if (loop := assembly.inner_loop(kernel.texts.get("asm", ""))) is None:
        return []
    width = f"{loop.vector_bits} bits" if loop.vector_bits else "scalar"
    where = f"The assembly's inner loop, lines {loop.rows[0] + 1:,} to {loop.rows[-1] + 1:,},"
    counts = (
        f"{wording.count(loop.multiplies, 'multiply-add')} to {wording.count(loop.loads, 'load')}"
    )
    reuse = "A core does about as many of each in a cycle, so values that stay in registers help."
    spills = (
        "Its sums do not fit the registers, and go to the stack."
        if loop.spills
        else "Nothing goes to the stack."
    )
    return [
        Fact(
            "Width", width, f"{where} has {loop.instructions:,} instructions.", not loop.vector_bits
        ),
        Fact("Inner loop", counts, reuse, loop.loads > loop.multiplies),
        Fact("Spills", f"{loop.spills:,} in that loop", spills, loop.spills > 0),
    ]


def _on_a_cpu(kernel: Kernel) -> list[Fact]:
    if (tiling := kernel.tiling) is None:
        return _inner_loop(kernel)
    pieces, lanes = tiling.count("parallel"), tiling.lanes
    shared = "The cores share these out." if pieces > 1 else "One core writes the whole output."
    wide = "One vector instruction works on several; the best width is a multiple of the CPU's."
    return [
        Fact("Parallel", wording.count(pieces, "piece"), shared, pieces == 1),
        Fact(
            "Vectors",
            wording.count(lanes, "sum") + " at once",
            wide if lanes > 1 else "TVM does not vectorise the sums, though LLVM may.",
        ),
        *_inner_loop(kernel),
    ]
