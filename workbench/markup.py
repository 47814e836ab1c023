"""HTML for notebook displays. Plain strings are always escaped; only `Html` passes as it is."""

import html
from collections.abc import Iterable, Sequence


class Html(str):
    """Markup that is already safe."""


def join(*parts: object) -> Html:
    return Html(
        "".join(p if isinstance(p, Html) else html.escape(str(p)) for p in parts if p is not None)
    )


def tag(name: str, *children: object, cls: str | None = None, **attributes: object) -> Html:
    named = {"class": cls} | {key.replace("_", "-"): value for key, value in attributes.items()}
    text = "".join(f' {k}="{html.escape(str(v))}"' for k, v in named.items() if v is not None)
    return Html(f"<{name}{text}>{join(*children)}</{name}>")


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> Html:
    def row(cell: str, values: Sequence[object]) -> Html:
        return tag("tr", *(tag(cell, value, style="text-align:left") for value in values))

    head = tag("thead", row("th", header)) if header else None
    return tag("table", head, tag("tbody", *(row("td", r) for r in rows)), cls="wb-table")
