"""Calling Go from TensorFlow, eagerly and in graphs.

A graph holds the replayed program, which is what XLA, TFLite and other processes run. Beside it
stands a second implementation that calls back into Python, which TensorFlow's optimiser puts in
its place on the CPU.
"""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from mercer._backends.rule import Mask, MultiFunction, Tensors
from mercer._imports import private
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Program
from mercer._typing import Array

# (arguments, *cotangents) → a gradient or None for each argument.
Vjp = Callable[..., Sequence[Tensor | None]]

# A graph replays fewer numbers than this faster than it calls back.
FEWEST_NUMBERS = 100_000

# TensorFlow has no public forms of these. Each default is slower, but safe.
_record = private("tensorflow.python.eager.record", None)
is_recording = private("tensorflow.python.eager.record.could_possibly_record", lambda: True)
_tapes_on = private("tensorflow.python.ops.gradients_util.PossibleTapeGradientTypes", len)
_is_saving = private("tensorflow.python.saved_model.save_context.in_save_context", lambda: False)
# A tape records nothing while a ForwardAccumulator is at work, unless that is set aside.
nested = private("tensorflow.python.eager.forwardprop_util.push_forwardprop_state", nullcontext)


def is_watched(tensor: Tensor) -> bool:
    """Return whether a tape or a forward accumulator follows `tensor`."""
    return _tapes_on([tensor]) > 0


def gradient_groups(inputs: Tensors) -> list[Mask]:
    """Return which inputs get their gradients from each backward call.

    The first are those that a tape watches. A graph may be asked for the others later, and
    drops their call if it is not.
    """
    watched = [t.dtype.is_floating and is_watched(t) for t in inputs]
    others = [t.dtype.is_floating and not seen for t, seen in zip(inputs, watched, strict=True)]
    groups = [watched] if tf.executing_eagerly() else [watched, others]
    return [group for group in groups if any(group)]


def with_gradient(results: Tensors, vjp: Vjp, args: Tensors) -> Tensors:
    """Return results that were computed from `args`, with the gradient `vjp` in place of theirs."""
    gradients = partial(vjp, args)
    custom = tf.custom_gradient(lambda *_: (list(results), gradients))
    if _record is None:
        return custom(*args)
    # A ForwardAccumulator follows the first record of a tensor, so that has to be ours.
    with _record.stop_recording():
        marked = [*map(tf.identity, results)] if tf.executing_eagerly() else custom(*args)
    _record.record_operation("Mercer", marked, list(args), gradients)
    return marked


def can_call(program: Program, inputs: Tensors, arrays: Tensors) -> bool:
    """Return whether Go can run a program on its inputs, and sooner than replay would."""
    if tf.executing_eagerly() or _record is None:
        return _record is not None and _in_memory(inputs)
    static = isinstance(program, LossProgram) or all(a.shape.is_fully_defined() for a in arrays)
    work = program.work([array.shape for array in arrays]) if static else math.inf
    on_cpu = all(device.device_type == "CPU" for device in tf.config.list_logical_devices())
    return work >= FEWEST_NUMBERS and on_cpu and tf.inside_function() and not _is_saving()


def _in_memory(tensors: Sequence[Tensor]) -> bool:
    return all("CPU" in tensor.device for tensor in tensors)


class _Shared:
    """Hands an array to TensorFlow, which would copy the array itself."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self.array


def call(
    native: Callable[..., list[Array]], replayed: MultiFunction, vjp: Vjp, args: Tensors
) -> Tensors:
    """Return the results of `native` on the arguments' memory, or else of `replayed`."""
    if not tf.executing_eagerly():
        # A gradient's graph can read only from the graph that it is the gradient of, and these
        # arguments may come from one further back.
        args = [*map(tf.identity, args)]
        return with_gradient(_in_graph(native, replayed, args), vjp, args)
    if not _in_memory(args):
        return replayed(*args)
    results = [tf.constant(_Shared(array)) for array in native(*map(np.asarray, args))]
    _record.record_operation("Mercer", results, args, partial(vjp, args))
    return results


def _in_graph(
    native: Callable[..., list[Array]], replayed: MultiFunction, args: Tensors
) -> Tensors:
    interface = f"mercer_{uuid.uuid4().hex}"

    def implementation(
        function: MultiFunction, device: str
    ) -> tf.types.experimental.ConcreteFunction:
        attributes = {"api_implements": interface, "api_preferred_device": device}
        traced = tf.function(function, autograph=False, experimental_attributes=attributes)
        return traced.get_concrete_function(*args)

    plain = tf.function(replayed, autograph=False).get_concrete_function(*args)
    models = plain.structured_outputs

    def call_back(args: Tensors) -> Tensors:
        results = tf.numpy_function(native, args, [m.dtype for m in models], stateful=False)
        return [tf.ensure_shape(r, m.shape) for r, m in zip(results, models, strict=True)]

    def on_cpu(*args: Tensor) -> Tensors:
        here = tf.raw_ops.VarIsInitializedOp(resource=_handle(_token()))
        return tf.cond(here, lambda: call_back(args), lambda: plain(*args))

    with _record.stop_recording():
        implementation(on_cpu, "CPU").add_to_graph()
        return implementation(lambda *args: plain(*args), "GPU")(*args)


def _handle(name: str) -> Tensor:
    return tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=(), shared_name=name)


@cache
def _token() -> str:
    """Return the name of a variable that has a value in this process and in no other."""
    name = f"mercer_{uuid.uuid4().hex}"
    with tf.init_scope():
        tf.raw_ops.AssignVariableOp(resource=_handle(name), value=True)
    return name
