"""Showing a GP: with a few digits, and in Jupyter as a table of its parameters."""

from __future__ import annotations

import html
import itertools
import math
from typing import TYPE_CHECKING

import numpy as np
import numpy.typing as npt

if TYPE_CHECKING:
    from mercer._kernels.params import Param
    from mercer.gp._prior import GP

_MOST_ROWS, _MOST_VALUES, _MOST_TEXT = 60, 12, 600


def render(title: str, gp: GP, facts: dict[str, str]) -> str:
    """Return HTML in which all text is escaped."""
    names = gp.names
    entries = ((param, k) for param in gp.params for k in range(len(param.values)))
    rows = [
        [name, rounded(param.values[k]), _constraint(param), _prior(param, k)]
        for name, (param, k) in zip(names, itertools.islice(entries, _MOST_ROWS), strict=False)
    ]
    if len(names) > _MOST_ROWS:
        rows.append(["…", f"{len(names) - _MOST_ROWS} more", "", ""])
    if np.ndim(gp.noise):
        rows.append(["noise for each point", rounded(gp.noise), "fixed", ""])

    if gp.likelihood is not None:
        facts = {"likelihood": type(gp.likelihood).__name__, **facts}
    if gp.scales is not None and gp.offsets is not None:
        facts = {"offsets": rounded(gp.offsets), "scales": rounded(gp.scales), **facts}
    facts = {"kernel": gp.kernel.display(rounded), "mean": gp.mean.display(rounded), **facts}
    summary = "".join(f"<br>{name}: <code>{_text(fact)}</code>" for name, fact in facts.items())
    lines = [_line("th", ["parameter", "value", "constraint", "prior"])]
    lines += [_line("td", row) for row in rows]
    # The classes keep MathJax from reading dollar signs in users' names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_text(title)}</b>{summary}</p>'
        f"<table>{''.join(lines)}</table></div>"
    )


def rounded(value: npt.ArrayLike) -> str:
    """Return a number, or the start of a vector, with four digits."""
    values = np.ravel(value)
    shown = ", ".join(f"{each:.4g}" for each in values[:_MOST_VALUES])
    return f"[{shown}{', …' * (len(values) > _MOST_VALUES)}]" if np.ndim(value) else shown


def _constraint(param: Param) -> str:
    lower, upper = param.bounds
    if param.fixed:
        return "fixed"
    if lower > (0 if param.positive else -math.inf) or upper < math.inf:
        return f"{lower:g} to {upper:g}"
    return "positive" if param.positive else ""


def _prior(param: Param, k: int) -> str:
    if param.prior is None:
        return ""
    arguments = (
        f"{name}={rounded(np.broadcast_to(np.asarray(value), param.values.shape)[k])}"
        for name, value in param.prior.parameters.items()
    )
    return f"{type(param.prior).__name__}({', '.join(arguments)})"


def _line(tag: str, cells: list[str]) -> str:
    opening = f'<{tag} style="text-align: left">'
    return "<tr>" + "".join(f"{opening}{_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _text(text: str) -> str:
    return html.escape(text[:_MOST_TEXT] + "…" * (len(text) > _MOST_TEXT))
