"""What Go says to do for an operation on matrices of given forms, and doing it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from numpy.linalg import LinAlgError

from mercer import _native

Step = dict[str, Any]

# Widths of a factor that say it is not there, or that it is a diagonal held as a vector.
NO_FACTOR, AS_VECTOR = -1, -2

# The fields of core/internal/structure's Form. Plain tuples are quicker to make.
Form = tuple[str, int, int, int, int, int]
_FIELDS = ("kind", "rows", "cols", "left", "middle", "right")

_FIRST_RANK = {"zero": 0, "constant": 0, "diagonal": 1, "woodbury": 1, "indices": 1}


def ranks_of(form: Form) -> list[int]:
    """Return how many dimensions of each of a matrix's arrays are not batch."""
    kind, _, _, *widths = form
    first = [] if kind == "low-rank" else [_FIRST_RANK.get(kind, 2)]
    return first + [1 if width == AS_VECTOR else 2 for width in widths if width != NO_FACTOR]


class RetryError(Exception):
    """A step failed, but the next attempt may succeed."""


class Recipe:
    """The steps of one operation."""

    def __init__(self, encoded: dict[str, Any], forms: Sequence[Form], blind: bool) -> None:
        self.steps: list[Step] = encoded["steps"]
        self.result: Form = tuple(encoded["result"][field] for field in _FIELDS)
        self.count = len(encoded["outputs"])
        # The form of a factor that is worth keeping, whose arrays follow the outputs.
        self.factor = encoded["factor"] and tuple(encoded["factor"].items())
        self.blind = blind
        self.can_fail = any(step["fault"] for step in self.steps)
        self.ranks = [rank for form in forms for rank in ranks_of(form)]
        self.total_rank = sum(self.ranks)
        # What a backend has made of this recipe.
        self.compiled: Any = None
        self._wanted: list[int] = encoded["outputs"] + (encoded["kept"] or [])
        self._retry: list[str] = encoded["retry"]
        self._bound: dict[Any, list[Any]] = {}

    def play(self, bind: Callable[[Step], Any], inputs: Sequence[Any]) -> list[Any]:
        """Return the outputs and the factor's arrays. `bind` gives each step's function."""
        steps = self._bound.get(bind)
        if steps is None:
            # A step with no operands is given the first input, to imitate.
            steps = self._bound[bind] = [
                (bind(step), *[*(step["args"] or [0]), None][:2], step["dead"])
                for step in self.steps
            ]
        values = list(inputs)
        append = values.append
        try:
            for function, a, b, dead in steps:
                append(function(values[a]) if b is None else function(values[a], values[b]))
                for number in dead:
                    values[number] = None
        except LinAlgError:
            fault = self.steps[len(values) - len(inputs)]["fault"]
            error = RetryError if fault in self._retry else LinAlgError
            raise error(f"the matrix {fault}") from None
        return [values[number] for number in self._wanted]


@lru_cache(maxsize=1024)
def recipe_for(
    operation: str,
    forms: tuple[Form, ...],
    number: float,
    single: bool,
    blind: bool,
    attempt: int = 0,
    jitter: tuple[float, float] = (0.0, 0.0),
    factor: Any = None,
) -> Recipe:
    """Ask Go for a recipe. The arguments are those of core/internal/structure's Request."""
    if any(size is None for form in forms for size in form):
        raise ValueError(
            f"{operation} needs matrices of known sizes, got {[form[1:3] for form in forms]}: "
            "B.dense(matrix) gives the tensor of a dense one"
        )
    request = {
        "operation": operation,
        "operands": [dict(zip(_FIELDS, form, strict=True)) for form in forms],
        "number": number,
        "single": single,
        "blind": blind,
        "attempt": attempt,
        "epsilon": jitter[0],
        "growth": jitter[1],
        "factor": factor and dict(factor),
    }
    return Recipe(json.loads(_native.go.MatrixRecipe(json.dumps(request))), forms, blind)
