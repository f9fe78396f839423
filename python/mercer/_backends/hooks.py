"""What frameworks must be told as they are imported, since they act before Mercer sees a value."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType

from mercer._imports import when_imported

Operator = Callable[[object, object], object]


def _deferring(original: Operator) -> Operator:
    def operator(self: object, other: object) -> object:
        kind = type(other)
        if hasattr(kind, "_is_mean") or kind.__module__ == "mercer.matrix":
            return NotImplemented
        return original(self, other)

    return operator


def _defer_operators(cls: type) -> None:
    """Leave `value * kernel` and its like to the kernel, mean or matrix.

    The operators of these classes would raise, or pass on a variable's present value.
    """
    for name in ("__add__", "__sub__", "__mul__", "__truediv__", "__matmul__"):
        setattr(cls, name, _deferring(getattr(cls, name)))


def _on_autograd(boxes: ModuleType) -> None:
    _defer_operators(boxes.ArrayBox)
    # Before AutoGrad 1.9, a Python float that is being differentiated has none of these.
    if not hasattr(boxes.ArrayBox(0.0, 0, None), "shape"):
        for name in ("shape", "ndim", "size", "dtype"):
            read = getattr(boxes.anp, "result_type" if name == "dtype" else name)
            setattr(boxes.ArrayBox, name, property(lambda box, read=read: read(box._value)))  # type: ignore[misc]


def _on_keras(keras: ModuleType) -> None:
    # In some versions, a layer's weights belong to a base of the public class.
    for cls in keras.Variable.__mro__:
        if cls.__module__.startswith("keras.") and "__mul__" in vars(cls):
            _defer_operators(cls)


def _on_deferred_tensor(module: ModuleType) -> None:
    # Each subclass gets operators of its own, so those are changed too.
    classes = [module.DeferredTensor]
    for cls in classes:
        _defer_operators(cls)
        classes += cls.__subclasses__()
    module.DeferredTensor.__init_subclass__ = classmethod(_defer_operators)


def _on_autograph(config: ModuleType) -> None:
    # AutoGraph would take seconds over Mercer's code, where no control flow depends on a tensor.
    vars(config)["CONVERSION_RULES"] = (config.DoNotConvert("mercer"), *config.CONVERSION_RULES)


def install() -> None:
    """Act on each framework once it is imported."""
    when_imported("autograd.numpy.numpy_boxes", _on_autograd)
    when_imported("keras", _on_keras)
    when_imported("tensorflow", lambda tf: _defer_operators(tf.Variable))
    when_imported("tensorflow_probability.python.util.deferred_tensor", _on_deferred_tensor)
    when_imported("tensorflow.python.autograph.core.config", _on_autograph)
