"""Lets a kernel or a matrix stand to the right of one of AutoGrad's values.

NumPy's operators give way to an operand whose `__array_ufunc__` is None. AutoGrad's pass it
to a ufunc, which can only raise. Importing this module makes them give way too.
"""

from typing import Any

from autograd.numpy.numpy_boxes import ArrayBox


def _give_way(name: str) -> None:
    original = getattr(ArrayBox, name)

    def operator(self: Any, other: Any) -> Any:
        kind = type(other)
        if getattr(kind, "__array_ufunc__", True) is None or kind.__module__ == "mercer.matrix":
            return NotImplemented
        return original(self, other)

    setattr(ArrayBox, name, operator)


for _name in ("__add__", "__sub__", "__mul__", "__truediv__", "__matmul__"):
    _give_way(_name)
