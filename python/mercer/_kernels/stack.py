"""Lists with tensors in them, which NumPy would convert without their gradients."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from mercer._arrays import as_real
from mercer._backends import framework_of, is_tensor
from mercer._typing import ArrayLike, Tensor

# NumPy's limit on dimensions. A list that holds itself ends here too.
_DEEPEST = 64


@lru_cache(maxsize=1024)
def _is_sequence(kind: type) -> bool:
    """Return whether NumPy reads a type item by item. Frameworks have lists of their own."""
    if issubclass(kind, str | bytes | Mapping) or hasattr(kind, "shape"):
        return False
    return (
        hasattr(kind, "__len__") and hasattr(kind, "__getitem__") and not hasattr(kind, "__array__")
    )


def is_stack(value: Any) -> bool:
    """Return whether `value` is a sequence with a tensor in it, at any depth."""
    if not _is_sequence(type(value)):  # type: ignore[arg-type]
        return False
    level = [*value]
    for _ in range(_DEEPEST):
        examples = dict(zip(map(type, level), level, strict=True))
        if any(map(is_tensor, examples.values())):
            return True
        if not (kinds := {*filter(_is_sequence, examples)}):
            break
        nested = {id(item): item for item in level if type(item) in kinds}
        level = [*chain.from_iterable(nested.values())]
    return False


class Stack:
    """A list with tensors in it. They are joined at each call, so they stay trainable."""

    def __init__(self, items: Sequence[ArrayLike], name: str) -> None:
        # The tensors, numbers and arrays, in the order of their entries.
        self.items: list[Any] = []
        self.shape = self._add(items, name)
        self.tensors = [item for item in self.items if is_tensor(item)]

    def _add(self, value: Any, name: str) -> tuple[int, ...]:
        if not _is_sequence(type(value)):  # type: ignore[arg-type]
            if is_tensor(value):
                framework_of(value).precision(value, name)
            elif type(value) not in (float, int):
                value = as_real(value, name).copy()
            self.items.append(value)
            return tuple(getattr(value, "shape", ()))
        shapes = [self._add(item, name) for item in value] or [()]
        other = next((shape for shape in shapes if shape != shapes[0]), None)
        if other is None:
            return (len(value), *shapes[0])
        if any(math.prod(shape) != 1 for shape in shapes):
            raise ValueError(f"{name} must hold entries of one shape, got {shapes[0]} and {other}")
        return (len(value),)

    def __repr__(self) -> str:
        return repr(self.items)

    def joined(self) -> Tensor:
        """Return the current values, as one tensor."""
        framework = framework_of(*self.tensors)
        items, dtype = framework.convert({f"entry {k}": item for k, item in enumerate(self.items)})
        flat = framework.concat([framework.reshape(item, (-1,)) for item in items], 0)
        return framework.cast(framework.reshape(flat, self.shape), dtype)


def joined(value: Any, name: str) -> Any:
    """Return a list with tensors in it as one tensor, and anything else as it is."""
    return Stack(value, name).joined() if is_stack(value) else value
