"""Eight puzzles that are graded with no GPU. notebooks/puzzles.ipynb sets them."""

from workbench.course.puzzles.addresses import Banks, Coalesce, Widen
from workbench.course.puzzles.resources import Occupancy, Spill, Waves
from workbench.course.puzzles.speed import Bound, Search

coalesce = Coalesce()
widen = Widen()
occupancy = Occupancy()
spill = Spill()
waves = Waves()
banks = Banks()
bound = Bound()
search = Search()

__all__ = ["banks", "bound", "coalesce", "occupancy", "search", "spill", "waves", "widen"]
