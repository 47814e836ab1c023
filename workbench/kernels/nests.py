"""One of Ansor's loop nests, short enough to take in at a glance."""

import re

_LOOP = re.compile(r"for ([^\s,]+?(\.\d+)?)(?: \(\w+,\w+\))?")


def folded(text: str) -> str:
    """Loops of one level of tiling go on one line, where each holds nothing but the next."""
    lines = [
        (len(one) - len(one.lstrip()), one.strip()) for one in text.splitlines() if one.strip()
    ]
    shown: list[str] = []
    around: list[int] = []  # The indents, in `text`, of the shown lines that are still open.
    for place, (indent, line) in enumerate(lines):
        if place and _continues(lines, place):
            shown[-1] += f", {line.removeprefix('for ')}"
            continue
        around = [one for one in around if one < indent]
        shown.append("  " * len(around) + line)
        around.append(indent)
    return "\n".join(shown)


def _continues(lines: list[tuple[int, str]], place: int) -> bool:
    (outer_indent, outer), (indent, inner) = lines[place - 1 : place + 1]
    above, below = _LOOP.fullmatch(outer), _LOOP.fullmatch(inner)
    after = next((depth for depth, _ in lines[place + 1 :] if depth <= indent), -1)
    return bool(above and below and above[2] == below[2]) and after <= outer_indent < indent
