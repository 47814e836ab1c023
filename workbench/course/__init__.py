"""What the course's notebooks use."""

from workbench.course.feedback import Feedback, grade, has_gpu, reveal
from workbench.course.ladder import Ladder
from workbench.course.rung_times import climb, recorded_climb
from workbench.engine.interpreters import is_ready as has_engine

__all__ = [
    "Feedback",
    "Ladder",
    "climb",
    "grade",
    "has_engine",
    "has_gpu",
    "recorded_climb",
    "reveal",
]
