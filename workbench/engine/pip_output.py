"""Reads what pip prints: how far it is, and why it failed."""

import os
import re
from pathlib import Path

from workbench import wording
from workbench.engine import pins

_FETCHING = re.compile(r"^\s*(?:Downloading|Using cached|Processing) (\S+\.whl)\b(?!\.)", re.M)
_UNPACKING = "Installing collected packages"
_NO_NETWORK = "pip cannot reach its package index. Check the network, and pip's index and proxy"
# The first that pip's output matches is the cause. A lost network also ends in "No matching".
_CAUSES = {
    r"No space left|quota exceeded": "the disk is full",
    r"DO NOT MATCH THE HASHES": "a download is not the file that was pinned, and was refused",
    r"CERTIFICATE_VERIFY_FAILED": "pip does not trust its index. See its `cert` option",
    r"ConnectionError|ProxyError|Timeout|timed out|connection broken": _NO_NETWORK,
    r"No matching distribution": "pip's package index lacks a pinned wheel, or was not reached",
    r"ensurepip": "this Python has neither pip nor ensurepip. On Debian or Ubuntu, run "
    "`apt install python3-venv`; with conda, `conda install pip`",
    r"No module named '?venv": "this Python has no venv. On Debian, run `apt install python3-venv`",
}


def _bytes_under(folder: Path, suffix: str = "") -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += os.lstat(f"{parent}/{name}").st_size if name.endswith(suffix) else 0
            except OSError:  # pip has just moved it.
                continue
    return total


def progress(output: str, downloads: Path, packages: Path) -> tuple[str, float]:
    """Older pips print no counts into a file, so the bytes are counted where they land."""
    if _UNPACKING in output:
        done = min(_bytes_under(packages), pins.DISK_BYTES)
        return f"Unpacking: {wording.size(done)}", 0.7 + 0.3 * done / pins.DISK_BYTES
    if not (wheels := _FETCHING.findall(output)):
        return "Waiting for the package index" if "Retrying" in output else "Finding packages", 0.0
    name = wheels[-1].rpartition("/")[2].partition("-")[0].replace("_", "-")
    done = min(_bytes_under(downloads, ".whl"), pins.DOWNLOAD_BYTES)
    text = f"Downloading {name}: {wording.size(done)} of {wording.size(pins.DOWNLOAD_BYTES)} in all"
    return text, 0.7 * done / pins.DOWNLOAD_BYTES


def cause(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()] or ["no output"]
    errors = [line for line in lines if line.upper().startswith("ERROR")]
    said = (errors or lines)[-1][:300].rstrip(".")
    known = next((text for sign, text in _CAUSES.items() if re.search(sign, output)), None)
    return f"{known} ({said})" if known else said
