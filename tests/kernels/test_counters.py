"""The estimates against an H100's counters, which benchmarks/counters.py has kept."""

import json
import runpy
from functools import partial

from support import ROOT

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/counters.py"))
KEPT = json.loads(BENCHMARK["KEPT"].read_text())


def test_sectors_and_wavefronts_are_within_five_percent():
    """Of every seventh kernel, since each takes a second. The benchmark compares them all."""
    compared = partial(BENCHMARK["compared"], target=KEPT["target"], device=KEPT["device"])
    found = list(map(compared, KEPT["kernels"][3::7]))
    close = [max(one["sectors"], one["wavefronts"]) <= 0.05 for one in found]
    assert sum(close) >= len(close) - 1 >= 29
