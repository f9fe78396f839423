"""Writing arguments into the text and the LaTeX that Go lays out."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from mercer._backends import is_tensor
from mercer._kernels.node import Listing, Node, by_identity
from mercer._kernels.params import Pinned
from mercer._kernels.stack import Stack
from mercer._kernels.tokens import value_of

Formatter = Callable[[Any], object]

# Notebooks typeset slowly, so longer expressions are shown as text.
_MOST_LATEX = 4000
_MOST_ENTRIES = 6


def unformatted(value: object) -> object:
    """Return `value`, as the default formatter."""
    return value


def _filled(root: Node, layout: str, write: Callable[[object], str]) -> str:
    listing = Listing(root)
    objects, parts = by_identity(listing.nodes), listing.ask(layout).split("`")
    for k in range(1, len(parts), 2):
        value = value_of(parts[k], objects)
        parts[k] = write(value.value if type(value) is Pinned else value)
    return "".join(parts)


def _text(value: object, formatter: Formatter) -> str:
    if isinstance(value, Node) and value._is_custom:
        return value.render(formatter)  # type: ignore[attr-defined]
    if type(value) is Stack:
        return f"[{', '.join(str(formatter(item)) for item in value.items)}]"
    if callable(value) and not is_tensor(value):
        return getattr(value, "__name__", type(value).__name__)
    return str(formatter(value))


def as_text(root: Node, formatter: Formatter) -> str:
    """Write an expression as text."""
    return _filled(root, "text", lambda value: _text(value, formatter))


def _number(value: float) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", f"{value:.4g}")


def _latex(value: object) -> str:
    if type(value) is int or type(value) is float:
        return _number(value)
    if type(value) is np.ndarray:
        more = [r"\ldots"] if len(value) > _MOST_ENTRIES else []
        return f"[{', '.join([*map(_number, value[:_MOST_ENTRIES]), *more])}]"
    # Whatever could mean something to TeX, Markdown or HTML goes by its code point.
    safe = re.sub(
        r"[^A-Za-z0-9 .,()=+-]",
        lambda found: rf"}}\unicode{{x{ord(found[0]):X}}}\text{{",
        _text(value, unformatted),
    )
    return rf"\text{{{safe}}}"


def as_latex(root: Node) -> str | None:
    """Write an expression as mathematics, unless it is too long."""
    latex = _filled(root, "latex", _latex)
    return f"${latex}$" if len(latex) <= _MOST_LATEX else None
