"""From what a user types for a target to one that TVM builds what they meant for."""

import dataclasses
import re
from functools import cache

from workbench import notices, wording
from workbench.cuda import cards, toolkit
from workbench.engine import client
from workbench.errors import InputError
from workbench.targets import Target, host, named, presets

MAX_TEXT = 2000
_GIB = 2**30


def default_target() -> str:
    return "gpu" if cards.installed().cards else "cpu"


def resolve(target: object) -> Target:
    """`target` is "cpu", "gpu", a preset, a TVM target or its string, or None for the default."""
    if isinstance(target, Target):
        return target
    client.start()  # It loads while the driver is being asked about its cards.
    text = " ".join(str(default_target() if target is None else target).split())
    if not text or len(text) > MAX_TEXT:
        raise InputError("target", "is empty" if not text else f"longer than {MAX_TEXT} characters")
    name = re.sub(r"^nvidia|[ _-]", "", text.lower())
    if name == "cpu":
        return _this_cpu()
    if name == "gpu":
        return _this_gpu()
    if name in presets.PRESETS:
        preset = presets.PRESETS[name]
        return _parsed(f"cuda -arch={preset.arch}", preset.label, preset.memory_gib * _GIB)
    if known := named.find(text):
        entry = named.NAMED[known]
        return _parsed(entry.tvm, entry.label, entry.memory_gib and entry.memory_gib * _GIB)
    return _from_tvm_string(text)


def name_of(target: Target) -> str:
    """What a user would type for this target."""
    names = {preset.label: name for name, preset in presets.PRESETS.items()}
    names |= {entry.label: name for name, entry in named.NAMED.items()}
    names |= {card.name: "gpu" for card in cards.installed().cards[:1]} | {host.processor(): "cpu"}
    return names.get(target.label, target.tvm)


def _parsed(text: str, label: str | None = None, memory_bytes: int | None = None) -> Target:
    return dataclasses.replace(_parse(text), label=label or text, memory_bytes=memory_bytes)


@cache
def _parse(text: str) -> Target:
    try:
        reply = client.call("parse_target", text=text)
    except client.WorkerDiedError:
        raise InputError("target", f"LLVM does not know the machine in {text!r}") from None
    return Target(reply["tvm"], reply["kind"], text, None, tuple(reply["features"]))


@cache
def _this_cpu() -> Target:
    found = client.call("this_processor")
    triple = "" if found["triple"].startswith("x86_64") else f" -mtriple={found['triple']}"
    # A virtual machine can hide instruction sets that its processor's model has.
    for mcpu in (found["mcpu"], "haswell", "x86-64"):
        target = _parsed(f"llvm{triple} -mcpu={mcpu}", host.processor(), host.memory_bytes())
        if not host.lacking(target.features):
            break
    return target


def _this_gpu() -> Target:
    driver = cards.installed()
    if not driver.cards:
        raise InputError(
            "target",
            f'"gpu" means the card in this machine, and {driver.problem or "none was found"}. '
            f"To explore CUDA without one, name a card: {', '.join(presets.PRESETS)}.",
        )
    card = driver.cards[0]
    return _parsed(f"cuda -arch=sm_{card.capability}", card.name, card.memory_bytes)


def _from_tvm_string(text: str) -> Target:
    kind = text.split()[0]
    if not kind.startswith("{") and kind not in _tvm_names():
        ours = ["cpu", "gpu", *named.NAMED, *presets.PRESETS, "llvm", "cuda"]
        example = ' A TVM target string works too, such as "cuda -arch=sm_90".'
        raise InputError("target", wording.unknown("target", kind, ours) + example)
    if kind == "cuda" and "-arch=" not in text:
        arch = resolve("gpu" if cards.installed().cards else presets.STAND_IN).arch
        notices.notify(f'With no -arch, TVM would build for sm_50. Using "{text} -arch={arch}".')
        text = f"{text} -arch={arch}"
    if "-mcpu=native" in text:
        text = text.replace("-mcpu=native", f"-mcpu={_this_cpu().option('mcpu')}")
        notices.notify(f'TVM takes -mcpu=native for generic code. Using "{text}".')
    return _with_local_memory(_parsed(text))


@cache
def _tvm_names() -> list[str]:
    return list(client.call("target_names"))


def _with_local_memory(target: Target) -> Target:
    memory = host.memory_bytes() if target.kind == "llvm" else None
    if target.kind == "cuda":
        try:
            capability = toolkit.capability_of(target.arch or "")
        except ValueError as error:
            raise InputError("target", str(error)) from None
        if not 50 <= capability < 200:
            raise InputError("target", f"no CUDA card is {target.arch}; an H100, say, is sm_90")
        fitting = (card.memory_bytes for card in cards.installed().cards if card.runs(capability))
        memory = next(fitting, None)
    return dataclasses.replace(target, memory_bytes=memory)


def fit_for(target: Target, dtype: str) -> Target:
    """`target` without the instructions that this TVM cannot compile for `dtype`. Call it always."""
    return without_vnni(target) if dtype == "int8" else target


def without_vnni(target: Target) -> Target:
    """TVM 0.19 asks LLVM 22 for a VNNI instruction in a form that makes it abort."""
    vnni = [feature for feature in target.features if feature in ("avx512vnni", "avxvnni")]
    if not vnni:
        return target
    attributes = ",".join(filter(None, [target.option("mattr"), *(f"-{name}" for name in vnni)]))
    text = re.sub(r" -mattr=\S+", "", target.tvm) + f" -mattr={attributes}"
    notices.notify("This TVM cannot compile VNNI instructions, so int8 is built without them.")
    return _parsed(text, target.label, target.memory_bytes)
