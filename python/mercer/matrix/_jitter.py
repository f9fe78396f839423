"""Reporting jitter, and LAB's settings for it. The policy is in core/internal/linalg."""

from __future__ import annotations

import inspect
import sys
import warnings

_LAB_DEFAULTS = 1e-12, 1.0
# Once PyTorch's compiler is imported, its frames stand between ours.
_INNER = "mercer.", "torch."


class JitterWarning(RuntimeWarning):
    """A matrix could be factorised only with an addition to its diagonal.

    >>> import numpy as np, warnings
    >>> from mercer.matrix import logdet
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always")
    ...     _ = logdet(np.ones((2, 2)))
    >>> caught[0].category.__name__
    'JitterWarning'
    """


def warn_of_jitter(jitter: float, unit: str = "") -> None:
    """Report a jitter, unless it is zero, at the line that called into Mercer."""
    if not jitter:
        return
    frame, level = inspect.currentframe(), 1
    while frame and f"{frame.f_globals.get('__name__')}.".startswith(_INNER):
        frame, level = frame.f_back, level + 1
    message = f"the matrix is singular to rounding: {jitter:.3g}{unit} was added to its diagonal"
    warnings.warn(message, JitterWarning, level)


def chosen_jitter() -> tuple[float, float]:
    """Return `B.epsilon` and `B.cholesky_retry_factor`, or zeros unless the user has set them."""
    lab = sys.modules.get("lab")
    epsilon, growth = _LAB_DEFAULTS
    chosen = getattr(lab, "epsilon", epsilon), getattr(lab, "cholesky_retry_factor", growth)
    return (0.0, 0.0) if chosen == _LAB_DEFAULTS else (float(chosen[0]), float(chosen[1]))
