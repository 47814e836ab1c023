"""What the tasks of Ansor and MetaSchedule share."""

from dataclasses import dataclass
from typing import ClassVar

from workbench import markup, wording
from workbench.space.sketch_space import SketchSpace
from workbench.tasks.task import Task


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SketchedTask(Task):
    """One with no template. A searcher sketches its schedules, and samples their decisions."""

    schedule_languages: ClassVar[tuple[str, ...]] = ("python",)
    stands_for_op = True
    config_noun = "schedule"

    space: SketchSpace

    @property
    def sketches(self) -> tuple[str, ...]:
        return tuple(sketch.text for sketch in self.space.sketches)

    @property
    def on_tensor_cores(self) -> bool:
        return any("wmma" in sketch for sketch in self.sketches)

    def _repr_html_(self) -> str:
        nests = (markup.tag("pre", f"Sketch {i}\n{text}") for i, text in enumerate(self.sketches))
        count = markup.tag("summary", f"Sketches: {len(self.sketches)}")
        return markup.join(markup.Html(super()._repr_html_()), markup.tag("details", count, *nests))

    def __repr__(self) -> str:
        knobs = wording.count(len(self.space.knobs), "knob")
        return f"<Task {self.label}: {self.backend.title}, {knobs}>"
