"""Mends a TVM target string, so that TVM builds what its author meant."""

import re
from functools import cache
from typing import Any

from workbench import wording
from workbench.cuda import cards, toolkit
from workbench.engine import client
from workbench.errors import InputError
from workbench.targets import Target, host, named, old_options, presets, spelling
from workbench.targets.spelling import Spelling

_APPLE = "arm64-apple-darwin"
_OLDEST = 50  # Of the CUDA architectures.
# TVM has a function of each name, which makes an OpenCL target.
_OPENCL_DEVICES = {
    "adreno": "",
    "bifrost": "",
    "intel_graphics": " -thread_warp_size=16",
}


@cache
def _tvm() -> dict[str, Any]:
    return dict(client.relay.about_targets())


@cache
def parsed(text: str) -> Target:
    """`text` exactly as TVM reads it."""
    try:
        spelled, kind, features = client.relay.parse_target(text=text)
    except client.WorkerDiedError:
        machines = ", ".join(_tvm()["machines"])
        problem = f"LLVM does not know the machine in {text!r}. This build has {machines}."
        raise InputError("target", problem) from None
    return Target(spelled, kind, text, None, tuple(features))


@cache
def this_cpu() -> str:
    native = _tvm()["triple"]
    triple = "" if native.startswith("x86_64") else f" -mtriple={native}"
    # A virtual machine can hide instruction sets that its processor's model has.
    own = old_options.PROCESSOR_ALIASES.get(_tvm()["mcpu"], _tvm()["mcpu"])
    texts = [f"llvm{triple} -mcpu={mcpu}" for mcpu in (own, "haswell", "x86-64")]
    return next((text for text in texts if not host.lacking(parsed(text).features)), texts[-1])


def mended(text: str) -> tuple[Spelling, list[str]]:
    """The target to give TVM, and the reasons why it differs from `text`."""
    target = _expanded(spelling.parse(_tag_of_card(text) or text))  # A card's name has spaces.
    reasons = old_options.modernise(target)
    _check_names(target)
    if target.kind == "llvm":
        reasons += _native(target) + _triple(target) + old_options.float_abi(target)
    if target.kind in ("cuda", "nvptx"):
        reasons += _arch(target)
    return target, reasons + _libraries(target) + _host(target)


def _expanded(given: Spelling) -> Spelling:
    """Spells out a name or a tag, and puts the options that follow it over its own."""
    name, tvm = given.kind, _tvm()
    if name in tvm["options"]:
        return given
    if name in tvm["tags"]:
        text = parsed(name).tvm
    elif (device := name.replace("-", "_")) in _OPENCL_DEVICES:
        text = f"opencl -device={device}{_OPENCL_DEVICES[device]}"
    elif card := presets.find(name):
        text = f"cuda -arch={presets.PRESETS[card].arch}"
    elif known := named.find(name):
        text = named.NAMED[known].tvm
    elif tag := _tag_of_card(name):
        text = parsed(tag).tvm
    elif name == "cpu":
        text = this_cpu()
    elif "/" in name:
        raise InputError("target", _guess("TVM tag", name, tvm["tags"]))
    else:
        ours = ["cpu", "gpu", *named.NAMED, *presets.PRESETS, "llvm", "cuda"]
        example = ' A TVM target string works too, such as "cuda -arch=sm_90".'
        raise InputError("target", wording.unknown("target", name, ours) + example)
    base = spelling.parse(text)
    return Spelling(base.kind, base.options | given.options)


def _tag_of_card(name: str) -> str | None:
    """TVM's tags know the architectures of many more cards than the presets."""
    if "/" in name:  # A tag already.
        return None
    tags = (tag for tag in _tvm()["tags"] if tag.startswith("nvidia/"))
    fitting = (tag for tag in tags if presets.bare(tag.split("/")[1]) == presets.bare(name))
    return min(fitting, key=lambda tag: (len(tag), tag), default=None)


def _guess(noun: str, given: str, known: list[str]) -> str:
    return wording.unknown(noun, given, known).split(" Choose from")[0]


def _check_names(target: Spelling) -> None:
    """TVM has hyphens in some options and underscores in others. Either will do here."""
    known = {name.replace("_", "-"): name for name in sorted(_tvm()["options"][target.kind])}
    given, target.options = target.options, {}
    for name, value in given.items():
        if (proper := known.get(name.replace("_", "-"))) is None:
            problem = wording.unknown(f"{target.kind} option", name, known.values())
            raise InputError("target", problem)
        target.add(proper, value)


def _native(target: Spelling) -> list[str]:
    if target.options.get("mcpu") not in ("native", "host"):
        return []
    here, wanted = parsed(this_cpu()), Target(str(target), "llvm", "").machine
    if wanted != here.machine:
        problem = (
            f"-mcpu=native means this {here.machine} processor, and the triple is for {wanted}"
        )
        raise InputError("target", f"{problem}; name the processor that will run the code")
    target.options["mcpu"] = here.option("mcpu") or ""
    return ["TVM takes -mcpu=native for generic code."]


def _triple(target: Spelling) -> list[str]:
    """With no triple, TVM builds for this machine, and ignores what is meant for another."""
    if "mtriple" in target.options:
        return []
    mcpu, processors = target.options.get("mcpu"), _tvm()["processors"]
    fitting = [triple for triple, names in processors.items() if mcpu in names]
    if not mcpu and {"+neon", "+dotprod", "+sve"} & {*target.listed("mattr")}:
        fitting = [named.ARM64]
    machine = _tvm()["triple"].split("-")[0].replace("arm64", "aarch64")
    if not fitting or any(triple.startswith(machine) for triple in fitting):
        return []
    target.options["mtriple"] = _APPLE if (mcpu or "").startswith("apple-") else fitting[0]
    return [f"With no -mtriple, TVM would build for this {machine} machine."]


def _arch(target: Spelling) -> list[str]:
    option = "arch" if target.kind == "cuda" else "mcpu"
    if target.options.get(option, "native").lower() != "native":
        return []
    model, local = target.options.get("model", "unknown"), cards.installed().cards
    reasons = [f"With no sm_ number in -{option}, TVM would build for sm_50."]
    if card := presets.find(model):
        arch = presets.PRESETS[card].arch
    elif tag := _tag_of_card(model):
        arch = parsed(tag).arch or ""
        if toolkit.capability_of(arch) < _OLDEST:
            reasons, arch = [f"NVRTC no longer compiles for the {model}'s {arch}."], f"sm_{_OLDEST}"
    else:
        arch = f"sm_{local[0].capability}" if local else presets.PRESETS[presets.STAND_IN].arch
        if model != "unknown":  # TVM's own word for none.
            reasons.append(f"No card is known as {model}.")
    target.options[option] = arch
    return reasons


def _libraries(target: Spelling) -> list[str]:
    """TVM would offer a library's implementation, and only miss the library when running."""
    given = [name.lower() for name in target.listed("libs")]
    if not (missing := [name for name in given if name not in _tvm()["libraries"]]):
        return []
    del target.options["libs"]
    for name in given:
        if name not in missing:
            target.add("libs", name)
    return [f"This TVM was built without {' or '.join(missing)}, so its own templates are used."]


def _host(target: Spelling) -> list[str]:
    text = target.options.pop("host", "llvm")
    if text == "llvm" or target.kind == "llvm":  # A processor is its own host.
        return []
    if re.match(r"(c|stackvm)\b", text):
        return [f"The workbench builds host code with LLVM, not {text.split()[0]}."]
    processor, reasons = mended(text)
    if processor.kind != "llvm":
        raise InputError("target", f"-host must be a processor, not {processor.kind}")
    parsed(str(processor))  # Raises where LLVM does not know it.
    target.options["host"] = str(processor)
    return reasons
