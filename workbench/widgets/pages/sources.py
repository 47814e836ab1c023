"""What the Kernel and Diff tabs share: the choice of language, and the text to show for it."""

from functools import lru_cache

from workbench.kernels.kernel import LANGUAGES
from workbench.kernels.readable import readable
from workbench.markup import Html, join
from workbench.widgets import controls
from workbench.widgets.kernel_feed import Arrival

_EXPECTED = {
    "cuda": ["cuda", "tir", "ptx", "sass"],
    "llvm": ["tir", "asm", "llvm"],
    "opencl": ["opencl", "tir"],
}
# What the Kernel tab offers beside the languages.
LINKED, ACCESSES, STAGES, EDIT = "linked", "accesses", "stages", "edit"
_VIEWS = {LINKED: "Linked", ACCESSES: "Accesses", STAGES: "Stages", EDIT: "Edit this"}
_readable = lru_cache(maxsize=8)(readable)


def _is_tvms(arrival: Arrival) -> bool:
    return arrival.task.is_generated and not arrival.task.is_ours


class Choice:
    def __init__(self, with_views: bool = False) -> None:
        self._with_views = with_views
        self._language: str | None = None
        self.exact = False

    def languages(self, arrival: Arrival) -> list[str]:
        task, kernel = arrival.task, arrival.kernel
        expected = [*_EXPECTED.get(task.target.kind, ["tir"]), *task.schedule_languages]
        if not task.is_generated:
            expected.remove("tir")
        languages = kernel.languages if kernel else expected
        is_cuda = task.target.kind == "cuda"  # They stay on offer while a knob passes a bad value.
        offered = {LINKED: is_cuda, ACCESSES: is_cuda, STAGES: "tir" in expected}
        offered[EDIT] = is_cuda and task.is_generated
        return languages + [view for view in _VIEWS if self._with_views and offered[view]]

    def language(self, arrival: Arrival) -> str:
        offered = self.languages(arrival)
        return self._language if self._language in offered else offered[0]

    def tidies(self, arrival: Arrival) -> bool:
        return not self.exact and self._is_untidy(arrival)

    def _is_untidy(self, arrival: Arrival) -> bool:
        return self.language(arrival) in ("cuda", "opencl") and _is_tvms(arrival)

    def html(self, arrival: Arrival) -> Html:
        names = {one: (LANGUAGES | _VIEWS)[one] for one in self.languages(arrival)}
        modes = {"": "Readable", "yes": "Exact"}
        mode = controls.toggles("exact", modes, "yes" if self.exact else "")
        languages = controls.toggles("language", names, self.language(arrival))
        return join(languages, mode if self._is_untidy(arrival) else None)

    def take(self, key: str, value: str | None) -> bool:
        """Whether this was one of the controls of `html`."""
        if key == "language":
            self._language = value
        elif key == "exact":
            self.exact = bool(value)
        return key in ("language", "exact")


def text(arrival: Arrival, language: str, tidy: bool) -> str:
    """This can take a second, so it is called outside the widgets' lock."""
    exact = arrival.text(language)
    return _readable(exact) if tidy and _is_tvms(arrival) else exact
