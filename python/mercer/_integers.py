"""Integers that float64 cannot hold."""

import numpy as np

from mercer._typing import Array


class InexactError(ValueError):
    """Integers are too large for float64, which would round their differences."""


def check_exact(array: Array, name: str) -> None:
    """Refuse integers that float64 cannot hold, such as times in nanoseconds."""
    if array.dtype.kind not in "iu" or array.itemsize < 8 or not array.size:
        return
    if (largest := max(int(array.max()), -int(array.min()))) > 2**53:
        with np.errstate(invalid="ignore"):
            exact = (array.astype(np.float64).astype(array.dtype) == array).all()
        if not exact:
            raise InexactError(
                f"{name} must hold integers that float64 can, got some as large as {largest}: "
                "subtract an origin, or convert them to floats if rounding does no harm"
            )
