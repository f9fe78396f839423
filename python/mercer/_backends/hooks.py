"""What frameworks must be told as they are imported, since they act before Mercer sees a value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mercer._imports import when_imported


def _giving_way(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def operator(self: Any, other: Any) -> Any:
        kind = type(other)
        if hasattr(kind, "_is_mean") or kind.__module__ == "mercer.matrix":
            return NotImplemented
        return original(self, other)

    return operator


def _give_way(cls: type) -> None:
    """Leave `value * kernel` and its like to the kernel, mean or matrix.

    The operators of these classes would raise, or pass on a variable's present value.
    """
    for name in ("__add__", "__sub__", "__mul__", "__truediv__", "__matmul__"):
        setattr(cls, name, _giving_way(getattr(cls, name)))


def _defer_operators(module: Any) -> None:
    # Each subclass gets operators of its own, so those are changed too.
    deferred = module.DeferredTensor
    for cls in (deferred, *_subclasses(deferred)):
        _give_way(cls)
    deferred.__init_subclass__ = classmethod(_give_way)


def _subclasses(cls: Any) -> list[type]:
    return [each for child in cls.__subclasses__() for each in (child, *_subclasses(child))]


def _skip_conversion(config: Any) -> None:
    # AutoGraph would take seconds over Mercer's code, where no control flow depends on a tensor.
    config.CONVERSION_RULES = (config.DoNotConvert("mercer"), *config.CONVERSION_RULES)


def install() -> None:
    """Act on each framework once it is imported."""
    when_imported("autograd.numpy.numpy_boxes", lambda boxes: _give_way(boxes.ArrayBox))
    when_imported("keras.src.backend.common.variables", lambda module: _give_way(module.Variable))
    when_imported("tensorflow", lambda tf: _give_way(tf.Variable))
    when_imported("tensorflow_probability.python.util.deferred_tensor", _defer_operators)
    when_imported("tensorflow.python.autograph.core.config", _skip_conversion)
