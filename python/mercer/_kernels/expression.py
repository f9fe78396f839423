"""What kernels and means have in common."""

# mypy would have the type of `self` be a base of its class, and `F` is one of two subclasses.
# mypy: disable-error-code="misc"

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsIndex, TypeVar, cast, overload

from mercer._arrays import as_real
from mercer._backends import is_tensor
from mercer._kernels import stored
from mercer._kernels.display import Formatter, as_latex, as_text, unformatted
from mercer._kernels.lowering import Tree
from mercer._kernels.node import (
    CLASSES,
    Listing,
    Node,
    ask,
    by_identity,
    make,
    operate,
    split,
    view_of,
)
from mercer._kernels.params import Param, param_of
from mercer._kernels.stack import is_stack
from mercer._kernels.tokens import (
    Argument,
    Hyperparameter,
    PointFunction,
    function,
    integer,
    integers,
    numeric,
    value_of,
)
from mercer._typing import ArrayLike

if TYPE_CHECKING:
    from mercer._kernels.kernel import Kernel
    from mercer._kernels.mean import Mean

# The method that answers each of a tensor's operators.
_REFLECTED = {name: f"__r{name}__" for name in ("add", "sub", "mul")} | {
    "radd": "__add__",
    "rsub": "__sub__",
    "rmul": "__mul__",
    "rdiv": "__truediv__",
    "rtruediv": "__truediv__",
}

# How each operation on inputs takes its arguments, and what messages call them.
_ARGUMENTS: dict[str, tuple[Callable[[Any, str], Argument], str]] = {
    "Shifted": (numeric, "shift"),
    "Stretched": (numeric, "stretch"),
    "Selected": (integers, "select"),
    "InputTransformed": (function, "transform"),
    "Derivative": (integer, "diff"),
}

E = TypeVar("E", bound="Expression")
# An operation on a kernel gives a kernel, and one on a mean gives a mean.
F = TypeVar("F", "Kernel", "Mean")


class _NoDerivativeError(ValueError, RuntimeError):
    """A bad value, which programs written for mlkernels catch as a RuntimeError."""


class Expression(Node):
    """An immutable kernel or mean."""

    # What a user's subclass of a built-in class would be without its own methods.
    _inherited: Any = None
    _cached_tree: Tree | None = None
    _cached_parts: dict[str, list[Any]] | None = None

    # These make arrays leave `array * kernel` to the kernel, and keep `kernel[0]` from
    # passing for a sequence.
    __array_ufunc__ = None
    __array_priority__ = 1000
    __iter__ = None

    def __init_subclass__(
        cls, kind: str | None = None, custom: bool = False, **options: object
    ) -> None:
        super().__init_subclass__(**options)
        if kind is not None:
            cls._kind = kind
            CLASSES[f"{kind} {'M' if cls._is_mean else 'K'}"] = cls
        elif custom or not cls.__module__.startswith("mercer."):
            cls._is_custom = True
            for name, member in _CUSTOM_MEMBERS.items():
                setattr(cls, name, member)
            if cls.__hash__ is None:
                cls.__hash__ = Expression.__hash__

    def __init__(self) -> None:
        if not self._is_custom:
            self.__class__ = _without_methods(type(self))  # type: ignore[arg-type]
        super().__init__()

    def _build(self, *arguments: Argument, kids: tuple[Expression, ...] = ()) -> None:
        """Become a node of this class's kind."""
        for kid in kids:
            expect(kid, self._is_mean, "an operand")
        args, tokens = split(arguments) if arguments else ((), "")
        view = view_of(self._kind, self._is_mean, kids, tokens)
        if self._is_custom:
            self._inherited = make(view, kids, args)
        else:
            self._view, self._kids, self._args = view, kids, args

    @property
    def _own(self) -> Self:
        """The node that holds what this class's constructor was given."""
        return self if self._inherited is None else self._inherited

    @property
    def _tree(self) -> Tree:
        if self._cached_tree is None:
            self._cached_tree = Tree(self)
        return self._cached_tree

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        if self._is_custom:
            return super().__reduce_ex__(protocol)
        return stored.restore, (self._is_mean, stored.flatten(self))

    def _leaf(self, kind: str, *arguments: Argument) -> Expression:
        leaf: Any = object.__new__(CLASSES[f"{kind} {'M' if self._is_mean else 'K'}"])
        leaf._build(*arguments)
        return leaf

    def _operand(self, other: object) -> Expression | None:
        """Return the other side of an operator as an expression, or None if it is a number."""
        if isinstance(other, Expression):
            return other
        if type(other) is float or type(other) is int:
            return None
        if isinstance(other, type):
            hint = f": write {other.__name__}()" if issubclass(other, Expression) else ""
            raise TypeError(f"an operand must be an instance, got the class {other.__name__}{hint}")
        if callable(other) and not is_tensor(other):
            return self._leaf("TensorProduct", function(other, "an operand"))
        return None

    def _term(self, other: object) -> Expression:
        if (operand := self._operand(other)) is not None:
            return operand
        return operate("Scaled", (self._leaf("One"),), numeric(other, "a constant"))

    def __add__(self: F, other: F | Hyperparameter | PointFunction) -> F:
        return operate("Sum", (self, self._term(other)))

    def __radd__(self: F, other: Hyperparameter | PointFunction) -> F:
        return operate("Sum", (self._term(other), self))

    def __sub__(self: F, other: F | Hyperparameter | PointFunction) -> F:
        return operate("subtract", (self, self._term(other)))

    def __rsub__(self: F, other: Hyperparameter | PointFunction) -> F:
        return operate("subtract", (self._term(other), self))

    def __mul__(self: F, other: F | Hyperparameter | PointFunction) -> F:
        if (operand := self._operand(other)) is not None:
            return operate("Product", (self, operand))
        return operate("Scaled", (self,), numeric(other, "scale"))

    def __rmul__(self: F, other: Hyperparameter | PointFunction) -> F:
        if (operand := self._operand(other)) is not None:
            return operate("Product", (operand, self))
        return operate("Scaled", (self,), numeric(other, "scale"))

    def __truediv__(self: F, divisor: Hyperparameter) -> F:
        return operate("Divided", (self,), numeric(divisor, "divisor"))

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., object],
        _: object,
        args: Sequence[object] = (),
        options: object = None,
    ) -> Expression:
        # PyTorch's operators would give way too, but only by a slow error that breaks a graph.
        name = _REFLECTED.get(function.__name__.strip("_"))
        if name is None or options or len(args) != 2 or not isinstance(args[1], Expression):
            return NotImplemented
        return getattr(args[1], name)(args[0])

    def __neg__(self: F) -> F:
        return self * -1

    def __pos__(self) -> Self:
        return self

    def __pow__(self: F, power: int) -> F:
        return operate("power", (self,), integer(power, "the power"))

    def _with(self: F, kind: str, values: Sequence[object]) -> F:
        """Apply an operation on inputs, with one argument for both or one for each."""
        take, name = _ARGUMENTS[kind]
        if len(values) == 1:
            return operate(kind, (self,), take(values[0], name))
        return operate(kind, (self,), *[take(value, name) for value in values])

    def _derivative(self: F, columns: Sequence[int | None]) -> F:
        if columns and all(column is None for column in columns):
            raise _NoDerivativeError("diff needs a column for at least one input, got only None")
        return self._with("Derivative", columns)

    def __getitem__(self: F, index: int) -> F:
        kids, index = self._own._kids, operator.index(index)
        if not -len(kids) <= index < len(kids):
            raise IndexError(f"{type(self).__name__} wraps {len(kids)} parts, got index {index}")
        return cast("F", kids[index])

    def _parts(self, question: str) -> list[Any]:
        if not self._kids:
            return [self]
        cached = self._cached_parts = self._cached_parts or {}
        if question not in cached:
            listing = Listing(self)
            values = by_identity(listing.nodes)
            found = [
                value_of(part, values) if type(part) is str else listing.nodes[part]
                for part in listing.ask(question)
            ]
            # A node that held itself would keep its tensors until a collection.
            cached[question] = found if len(found) > 1 else []
        return cached[question] or [self]

    def _part(self, question: str, i: int) -> Any:
        parts = self._parts(question)
        if not -len(parts) <= i < len(parts):
            raise IndexError(f"there are {len(parts)} {question}, got index {i}")
        return parts[i]

    @property
    def num_terms(self) -> int:
        """The number of terms of a sum, and otherwise 1.

        >>> from mercer import EQ, Linear
        >>> (EQ() + 2 * Linear() + 1).num_terms
        3
        """
        return len(self._parts("terms"))

    def term(self: F, i: int) -> F:
        """Return term `i` of a sum.

        >>> from mercer import EQ, Linear
        >>> (EQ() + 2 * Linear()).term(1)
        2 * Linear()
        """
        return self._part("terms", i)

    @property
    def num_factors(self) -> int:
        """The number of factors of a product, scales included, and otherwise 1.

        >>> from mercer import EQ, Linear
        >>> (2 * EQ() * Linear()).num_factors
        3
        """
        return len(self._parts("factors"))

    def factor(self: F, i: int) -> F | Hyperparameter:
        """Return factor `i` of a product. A scale comes back as it was given.

        >>> from mercer import EQ
        >>> k = 2 * EQ()
        >>> k.factor(0), k.factor(1)
        (2, EQ())
        """
        return self._part("factors", i)

    @property
    def params(self) -> list[Param]:
        """The numbers and vectors that a fit can tune, from the inside out and left to right.

        >>> from mercer import RQ
        >>> [(p.name, p.values.tolist()) for p in (3 * RQ(2).stretch([4, 5])).params]
        [('alpha', [2.0]), ('stretch', [4.0, 5.0]), ('scale', [3.0])]
        """
        return [param_of(*fields) for fields in Listing(self).ask("params")["params"]]

    def with_values(self: F, values: ArrayLike) -> F:
        """Return a copy with other values for all of `params`, which come in one vector.

        >>> from mercer import EQ
        >>> (3 * EQ().stretch(2)).with_values([0.5, 7])
        7.0 * (EQ() > 0.5)
        """
        if is_tensor(values) or is_stack(values):
            raise TypeError("values must be plain numbers, got tensors: build a kernel of those")
        vector = as_real(values, "values").astype(float).reshape(-1)
        return operate("with_values", (self,), numeric(vector, "values"))

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Expression) or (self._is_custom and other._is_custom):
            return False
        return ask("equal", self, other)

    def __hash__(self) -> int:
        return ask("hash", self)

    def render(self, formatter: Formatter) -> str:
        """Write this as text. Classes of your own override it.

        >>> from mercer import RQ
        >>> RQ(0.5).render(lambda value: f"{value:.0%}")
        'RQ(50%)'
        """
        return f"{type(self).__name__}()" if self._is_custom else as_text(self, formatter)

    def display(self, formatter: Formatter = unformatted) -> str:
        """Write this as text, with `formatter` applied to each value.

        >>> from mercer import EQ
        >>> (EQ().stretch(1 / 3) / 7).display(lambda value: f"{value:.2f}")
        '0.14 * (EQ() > 0.33)'
        """
        return self.render(formatter)

    def __repr__(self) -> str:
        return self.display()

    def _repr_latex_(self) -> str | None:
        return as_latex(self)


def argument(position: int | slice) -> Any:
    """Return a property that reads some of a node's arguments."""
    return property(lambda self: self._own._args[position], doc="The value that was given.")


@overload
def expect(value: object, mean: Literal[False], name: str) -> Kernel: ...
@overload
def expect(value: object, mean: Literal[True], name: str) -> Mean: ...
@overload
def expect(value: object, mean: bool, name: str) -> Expression: ...
def expect(value: object, mean: bool, name: str) -> Expression:
    """Return `value`, after checking that it is a mean, or that it is a kernel."""
    if not isinstance(value, Expression) or value._is_mean != mean:
        got = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise TypeError(f"{name} must be a {'mean' if mean else 'kernel'}, got {got}")
    return value


@cache
def _without_methods(base: type[E]) -> type[E]:
    """Return the class of a bare `Kernel()` or `Mean()`: like a user's, with no way to evaluate."""
    return type(base.__name__, (base,), {"__module__": "mercer"})


def _custom_view(self: Expression) -> str:
    stationary = not self._is_mean and bool(getattr(self, "_stationary", False))
    return view_of("Custom", self._is_mean, (), f"o{id(self)} n{stationary:d}")


# A user's object can change and be copied, so it stores nothing of Mercer's.
_CUSTOM_MEMBERS = {
    "_view": property(_custom_view),
    "_kids": (),
    "_args": property(lambda self: (self,)),
    "_tree": property(Tree),
}
