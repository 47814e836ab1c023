"""Source as highlighted HTML, in the colours of JupyterLab's current theme."""

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from workbench import markup, wording
from workbench.kernels import outline

MAX_LINES = 1500
MAX_CHARACTERS = 300_000

_LEXERS = {
    "tir": "python",
    "loops": "python",
    "sass": "ptx",
    "asm": "gas",
    "opencl": "c",
    "metal": "cpp",
    "spirv": "text",
}
_COLOURS = {
    ".k,.kn,.kd,.kr,.kc,.ow": ("keyword", "#008000"),
    ".kt,.nb,.nv": ("variable-2", "#0055aa"),
    ".nf,.nl,.nc,.nd": ("def", "#0000ff"),
    ".mi,.mf,.mh,.m": ("number", "#008800"),
    ".s,.s1,.s2,.sc": ("string", "#ba2121"),
    ".c,.c1,.cm": ("comment", "#408080"),
    ".cp,.cpf,.na": ("meta", "#aa22ff"),
    ".gi": ("number", "#008800"),  # A diff's lines, added and removed.
    ".gd": ("string", "#ba2121"),
}
_STYLE = markup.Html(
    ".wb-code pre{margin:0;white-space:pre;line-height:1.45;background:none;"
    "font-family:var(--jp-code-font-family,monospace);font-size:12px}"
    ".wb-code{overflow:auto;max-height:32em}"
    ".wb-code .linenos{opacity:.5;margin-right:1em;user-select:none}"
    + "".join(
        f".wb-code :is({classes}){{color:var(--jp-mirror-editor-{name}-color,{fallback})}}"
        for classes, (name, fallback) in _COLOURS.items()
    )
)


def _block(text: str, language: str, first_line: int = 1) -> markup.Html:
    lexer = get_lexer_by_name(_LEXERS.get(language, language), stripnl=False)
    numbers = False if language in ("python", "diff") else "inline"
    formatter = HtmlFormatter(linenos=numbers, linenostart=first_line, cssclass="wb-lines")
    return markup.Html(pygments.highlight(text, lexer, formatter))


def listing(text: str, language: str) -> markup.Html:
    """Folds the preamble that TVM puts before GPU kernels, and cuts very long listings."""
    lines, folded = outline.lines(text), outline.preamble_lines(text, language)
    preamble, body = "\n".join(lines[:folded]), lines[folded:]
    shown = outline.lines("".join(f"{line}\n" for line in body[:MAX_LINES])[:MAX_CHARACTERS])
    parts = [_block("\n".join(shown), language, folded + 1)]
    if folded:
        summary = markup.tag("summary", f"TVM's preamble, {wording.count(folded, 'line')}")
        parts.insert(0, markup.tag("details", summary, _block(preamble, language)))
    if hidden := len(body) - len(shown):
        more = wording.count(hidden, "more line")
        parts.append(markup.tag("p", f'… {more}; kernel.text("{language}") has them all.'))
    return markup.join(markup.tag("style", _STYLE), markup.tag("div", *parts, cls="wb-code"))
