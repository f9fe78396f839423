"""Showing a GP in Jupyter, as a table of its parameters."""

from __future__ import annotations

import html
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from mercer.gp._prior import GP

_MOST_ROWS, _MOST_VALUES, _MOST_TEXT = 60, 12, 600


def render(title: str, gp: GP, facts: dict[str, str], columns: Sequence[str] = ()) -> str:
    """Return HTML in which all text is escaped."""
    params = _by_term(gp.kernel)
    params += [("mean", param) for param in gp.mean.params]
    rows = [_row(part, param, columns) for part, param in params[:_MOST_ROWS]]
    if len(params) > _MOST_ROWS:
        rows.append(["…", f"{len(params) - _MOST_ROWS} more", "", ""])
    if np.ndim(gp.noise):
        rows.append(["noise", "variance per point", _values(gp.noise, ()), "fixed"])
    else:
        rows.append(["noise", "variance", *_row("noise", gp.params[-1], ())[2:]])

    facts = {"kernel": gp.kernel.display(_rounded), "mean": gp.mean.display(_rounded), **facts}
    summary = "".join(f"<br>{name}: <code>{_text(fact)}</code>" for name, fact in facts.items())
    lines = [_line("th", ["part", "parameter", "value", "constraint"])]
    lines += [_line("td", row) for row in rows]
    # The classes keep MathJax from reading dollar signs in users' names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_text(title)}</b>{summary}</p>'
        f"<table>{''.join(lines)}</table></div>"
    )


def _by_term(kernel: Any) -> list[tuple[str, Any]]:
    """Label each parameter with its term of a sum, unless terms share parameters."""
    params, count = kernel.params, kernel.num_terms
    terms = range(count) if 1 < count <= _MOST_ROWS else ()
    labelled = [(f"kernel.term({i})", param) for i in terms for param in kernel.term(i).params]
    return labelled if len(labelled) == len(params) else [("kernel", param) for param in params]


def _rounded(value: Any) -> str:
    return f"[{_values(np.ravel(value), ())}]" if np.ndim(value) else f"{value:.4g}"


def _row(part: str, param: Any, columns: Sequence[str]) -> list[str]:
    lower, upper = param.bounds
    if param.fixed:
        constraint = "fixed"
    elif lower > (0 if param.positive else -math.inf) or upper < math.inf:
        constraint = f"{lower:g} to {upper:g}"
    else:
        constraint = "positive" if param.positive else ""
    return [part, param.name, _values(param.values, columns), constraint]


def _values(values: Any, columns: Sequence[str]) -> str:
    shown = [f"{value:.4g}" for value in values[:_MOST_VALUES]]
    if len(values) == len(columns) > 1:
        shown = [f"{name}: {value}" for name, value in zip(columns, shown, strict=False)]
    return ", ".join(shown) + ", …" * (len(values) > _MOST_VALUES)


def _line(tag: str, cells: list[str]) -> str:
    opening = f'<{tag} style="text-align: left">'
    return "<tr>" + "".join(f"{opening}{_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _text(text: str) -> str:
    return html.escape(text[:_MOST_TEXT] + "…" * (len(text) > _MOST_TEXT))
