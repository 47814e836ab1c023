"""Source code of any length: coloured, searchable, and marked where it differs from another."""

import itertools
import re
from typing import Any

import anywidget
import traitlets

from workbench.engine.launches import launch_order
from workbench.kernels import Kernel, diff, opcodes, outline
from workbench.widgets import parts

_SCRIPTS = ("_syntax", "_listing", "_line", "_sheet", "_selection", "")


class CodeView(anywidget.AnyWidget):
    """All that it shows is widget state, and so outlives a page reload.

    Comparing two huge texts takes a moment. `diff.aligned` remembers its last answers, so a
    caller can have that done beforehand, outside any lock.
    """

    _esm = parts.module(*(f"code_view{name}" for name in _SCRIPTS))
    _css = parts.static("code_view.css")
    # One trait, so that the browser never has one text with another's marks.
    content = traitlets.Dict().tag(sync=True)
    marks = traitlets.Dict(help="Warnings in the gutter, by line from 1.").tag(sync=True)
    stale = traitlets.Bool(False, help="Dims the text until a newer one is shown.").tag(sync=True)

    def show(
        self,
        text: str,
        language: str,
        *,
        filename: str,
        before: str | None = None,
        main: int = 0,
        for_reading: bool = False,
    ) -> None:
        """Opens at the launch in place `main`, and marks what differs from `before`.

        `for_reading` folds unrolled lines, and opens on that launch's main loop.
        """
        content = _content(text, language, before, main) | {"filename": filename}
        self._replace(content | (_for_reading(content) if for_reading else {}))

    def link(self, source: str, kernel: Kernel) -> None:
        """Shows the source beside its PTX and SASS, where a click on a line finds its like."""
        panes = [_content(source, "cuda", None, kernel.main or 0)]
        panes[0] |= _for_reading(panes[0]) | {"title": "CUDA"}
        for language in ("ptx", "sass"):
            listing = kernel.listing(language)
            text = re.sub(r"(?m)^[ \t]+(/\*\w+\*/ *)?", "  ", listing.text).replace(" \t", " ")
            pane = _content(text, language, None, kernel.main or 0)
            panes.append(pane | {"origins": listing.origins, "title": language.upper()})
        self._replace({"panes": panes})

    def compare(
        self, left: str, right: str, language: str, *, titles: tuple[str, str], main: int = 0
    ) -> None:
        """Shows both texts side by side."""
        content = _content(right, language, left, main) | {
            "titles": list(titles),
            "before_preamble": outline.preamble_lines(left, language),
        }
        self._replace(content)

    def clear(self) -> None:
        self._replace({})

    def _replace(self, content: dict[str, Any]) -> None:
        with self.hold_sync():
            self.content, self.marks, self.stale = content, {}, False


def _content(text: str, language: str, before: str | None, main: int) -> dict[str, Any]:
    kernels = outline.definitions(text, language)
    launched = sorted(kernels, key=lambda kernel: launch_order(kernel.name))
    content = {
        "tuned": kernels.index(launched[main]) if 0 < main < len(kernels) else 0,
        "text": text,
        "language": language,
        "preamble": outline.preamble_lines(text, language),
        "kernels": [list(found) for found in kernels],
        "glossary": opcodes.glossary(text, language),
    }
    if before is None:
        return content
    runs = itertools.groupby(map(_kind, diff.aligned(before, text)))
    return content | {"before": before, "runs": [[kind, len(list(run))] for kind, run in runs]}


def _for_reading(content: dict[str, Any]) -> dict[str, Any]:
    text, kernels = content["text"], content["kernels"]
    tuned = outline.Definition(*kernels[content["tuned"]]) if kernels else None
    return {"folds": outline.repeats(text), "loop": tuned and outline.main_loop(text, tuned)}


def _kind(row: diff.Row) -> str:
    if not row.changed:
        return "same"
    return "added" if row.left is None else "removed" if row.right is None else "changed"
