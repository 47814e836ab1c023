"""Why TVM ignores a tuning log."""

from workbench.ignoring.explaining import why_ignored
from workbench.ignoring.verdict import Entry, Finding, Verdict

__all__ = ["Entry", "Finding", "Verdict", "why_ignored"]
