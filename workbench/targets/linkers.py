"""Finds a program that links a shared library for a target's processor."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from workbench.errors import UnavailableError
from workbench.targets.target import Target

# A program's name comes from here, and never from a target's own text.
_GNU_MACHINES = ("aarch64", "x86_64", "i686", "riscv64", "powerpc64le", "s390x", "loongarch64")
_GNU_PREFIXES = {machine: f"{machine}-linux-gnu" for machine in _GNU_MACHINES}

# For this machine's trials. A kernel needs no C++ library, and reading that is half of a link.
C_ONLY = ["-nodefaultlibs", "-lm", "-lc", "-lgcc"] if sys.platform == "linux" else []


def compiler() -> list[str] | None:
    for command in (os.environ.get("CXX", ""), "g++", "c++"):
        if (words := shlex.split(command)) and shutil.which(words[0]):
            return words
    return None


def command(target: Target) -> list[str]:
    """To be followed by `-o library object`."""
    prefix = _gnu_prefix(target)
    programs = [[f"{prefix}-g++"], [f"{prefix}-gcc"]] if prefix else []
    apple = "apple" in (target.triple or "")
    if target.is_native:
        programs = [compiler() or [], *programs]
    programs += [["ld.lld"]] * _suits_lld(target)
    for words in programs:
        if words and shutil.which(words[0]):
            return [*words, "-shared", *(["-undefined", "dynamic_lookup"] if apple else [])]
    raise UnavailableError(
        f"Nothing here links a .so for {target.triple or 'this machine'}. {remedy(target)}; or "
        "write a .tar or .o, which needs no linker here: TVM links it on the device as it loads it."
    )


def remedy(target: Target) -> str:
    prefix, lld = _gnu_prefix(target), _suits_lld(target)
    if target.is_native:
        return "Install g++"
    if prefix:
        return f"Install g++-{prefix.replace('_', '-')} (Debian's name)" + " or lld" * lld
    return "Install lld" if lld else "Link a .o with that system's own tools"


def link(linker: list[str], code: Path, library: Path) -> None:
    done = subprocess.run([*linker, "-o", library, code], capture_output=True, text=True)
    if done.returncode:
        said = done.stderr.strip()[-400:]
        raise UnavailableError(f"{linker[0]} could not link {library.name}: {said}")


def _suits_lld(target: Target) -> bool:
    """lld links for any processor, but 32-bit code calls helpers from a compiler's own library."""
    return "64" in target.machine and not re.search("apple|windows", target.triple or "")


def _gnu_prefix(target: Target) -> str | None:
    triple = target.triple or ""
    if "linux" not in triple or re.search("android|musl", triple):
        return None
    if re.match("arm|thumb", target.machine):
        return "arm-linux-gnueabihf" if triple.endswith("hf") else "arm-linux-gnueabi"
    return _GNU_PREFIXES.get(target.machine)
