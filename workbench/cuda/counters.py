"""Hardware counters, read by NVIDIA's Nsight Compute."""

import csv
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workbench import markup
from workbench.errors import EngineError, UnavailableError

_OF_PEAK = "avg.pct_of_peak_sustained_elapsed"
_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_"
# Each is the sum of these of ncu's.
SOURCES = {
    "dram_bytes": ["dram__bytes.sum"],
    "l2_bytes": ["lts__t_bytes.sum"],
    "global_sectors": [f"{_SECTORS}{kind}.sum" for kind in ("ld", "st", "red", "atom")],
    "shared_wavefronts": ["memory_l1_wavefronts_shared"],
    "bank_conflicts": ["l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"],
    "instructions_executed": ["smsp__inst_executed.sum"],
    "achieved_occupancy": ["sm__warps_active.avg.pct_of_peak_sustained_active"],
    "tensor_use": [f"sm__pipe_tensor_cycles_active.{_OF_PEAK}"],
    "fma_use": [f"sm__pipe_fma_cycles_active.{_OF_PEAK}"],
    "issue_use": [f"sm__issue_active.{_OF_PEAK}"],
    "shared_use": [f"l1tex__data_pipe_lsu_wavefronts_mem_shared.{_OF_PEAK}"],
    "l1_use": [f"l1tex__throughput.{_OF_PEAK}"],
    "l2_use": [f"lts__throughput.{_OF_PEAK}"],
    "dram_use": [f"gpu__dram_throughput.{_OF_PEAK}"],
}
STALLS = {
    "long_sb": "waiting for global memory",
    "short_sb": "waiting for shared memory",
    "mio": "queueing for shared memory",
    "lg": "queueing for global memory",
    "barrier": "waiting at a barrier",
    "math": "queueing for an arithmetic unit",
    "wait": "waiting for an earlier result",
    "gmma": "waiting for tensor cores",
    "not_selected": "ready, while another warp ran",
    "no_inst": "waiting for its next instruction",
    "imc": "waiting for a constant",
    "drain": "waiting for its stores to end",
    "branch_resolving": "waiting for a branch",
}
_MISSING = (
    "Counters are read by Nsight Compute, and its ncu is not on PATH. It comes with the CUDA "
    "Toolkit, or run: conda install -c conda-forge nsight-compute"
)
_REFUSED = (
    "The driver lets only administrators read counters (ERR_NVGPUCTRPERM). To allow everyone, put "
    '"options nvidia NVreg_RestrictProfilingToAdminUsers=0" in a file in /etc/modprobe.d '
    "and reboot. In a container, add --cap-add=SYS_ADMIN."
)


class Stall(NamedTuple):
    line: int | None  # In the kernel's source.
    reason: str
    share: float  # Of the moments at which a warp was looked at.


@dataclass(frozen=True, eq=False)
class Counters(Mapping[str, float]):
    """Read like a dict. They are of one launch with empty caches, apart from any timing."""

    counts: Mapping[str, float]
    stalls: tuple[Stall, ...]  # The commonest first.
    device: str

    def __getitem__(self, name: str) -> float:
        return self.counts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def _repr_html_(self) -> str:
        rows = [(name, f"{value:,.4g}") for name, value in self.items()]
        return markup.table(rows, ("counter", self.device))


class Reading(NamedTuple):
    """Of one launch, in ncu's own words."""

    metrics: dict[str, str]
    instructions: list[dict[str, str]]

    @property
    def counts(self) -> dict[str, float]:
        """Less any that this card lacks."""
        found = {
            name: [self.metrics.get(one, "n/a") for one in parts] for name, parts in SOURCES.items()
        }
        return {
            name: sum(map(number, parts)) for name, parts in found.items() if "n/a" not in parts
        }


def number(text: str) -> float:
    return float(text.replace(",", "") or 0)


def program() -> str:
    folders = os.environ.get("PATH", ""), f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"
    if (found := shutil.which("ncu", path=os.pathsep.join(folders))) is None:
        raise UnavailableError(_MISSING)
    return found


def read(command: Sequence[str], environment: Mapping[str, str], seconds: float) -> list[Reading]:
    """For each launch that the command makes. The card's clocks are left as they are."""
    ncu, metrics = program(), [one for parts in SOURCES.values() for one in parts]
    asked = "--clock-control", "none", "--section", "SourceCounters", "--metrics"
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.ncu-rep")

        def run(*arguments: object) -> str:
            words = [ncu, "--config-file", "off", *map(str, arguments)]
            try:
                done = subprocess.run(
                    words, env=environment, capture_output=True, text=True, timeout=seconds
                )
            except subprocess.TimeoutExpired:
                raise EngineError(f"ncu did not end within {seconds:.0f} s.") from None
            if "ERR_NVGPUCTRPERM" in done.stdout:
                raise UnavailableError(_REFUSED)
            if done.returncode or not report.exists():
                lines = done.stdout.splitlines()
                errors = [line for line in lines if "==ERROR==" in line]
                said = [*done.stderr.splitlines()[-1:], *errors[:2]] or lines[-1:]
                raise EngineError(f"ncu read no counters. {' '.join(said)}")
            return done.stdout

        run(*asked, ",".join(metrics), "--export", report, *command)
        printing = "--import", report, "--csv", "--print-units", "base", "--page"
        return parse(run(*printing, "raw"), run(*printing, "source", "--print-source", "sass"))


def parse(raw: str, source: str) -> list[Reading]:
    _, *launches = csv.DictReader(raw.splitlines())  # The first row has the units.
    pages = (page.splitlines()[1:] for page in source.split('"Kernel Name",')[1:])
    return [
        Reading(one, list(csv.DictReader(page))) for one, page in zip(launches, pages, strict=True)
    ]
