"""Calling Go from TensorFlow, eagerly and in graphs.

A graph calls back into Python for that. It also holds the replayed program, which takes
over when the graph has been saved and runs in another process.
"""

from __future__ import annotations

import math
import uuid
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.ops.control_flow_switch_case import execute_fn_for_device
from tensorflow.python.ops.control_flow_util import GraphOrParentsInXlaContext
from tensorflow.python.ops.gradients_util import PossibleTapeGradientTypes

from mercer._backends.rule import Function
from mercer._backends.tensorflow_primitives import with_gradient
from mercer._runtime.loss_program import LossProgram
from mercer._runtime.program import Array, Program

# A graph replays fewer numbers than this faster than it calls back.
FEWEST_NUMBERS = 100_000


class Task(NamedTuple):
    """Two ways to one list of results: from tensors' memory, and from the tensors."""

    native: Function
    replayed: Function


def reach_go(program: Program, inputs: Sequence[Any], parameters: int) -> Function | None:
    """Return go(task, pull, tensors, models), or None if replay is to serve.

    It does the task natively if it can. The results' gradients are pull(tensors, *cotangents).
    If there are several results, `models` are tensors of their shapes.
    """
    if tf.executing_eagerly():
        return _eagerly if _in_memory(inputs) else None
    if not _graph_may_call_back() or _work(program, inputs[parameters:]) < FEWEST_NUMBERS:
        return None
    return _in_graph


def is_watched(tensor: Any) -> bool:
    """Return whether a tape or a forward accumulator follows `tensor`."""
    return PossibleTapeGradientTypes([tensor]) > 0


def gradient_groups(inputs: Sequence[Any]) -> list[list[bool]]:
    """Return which inputs get their gradients from each backward call.

    The first are those that a tape watches. A graph may be asked for the others later, and
    drops their call if it is not.
    """
    watched = [*map(is_watched, inputs)]
    others = [t.dtype.is_floating and not seen for t, seen in zip(inputs, watched, strict=True)]
    groups = [watched] if tf.executing_eagerly() else [watched, others]
    return [group for group in groups if any(group)]


def _in_memory(tensors: Sequence[Any]) -> bool:
    return tf.executing_eagerly() and all("CPU" in tensor.device for tensor in tensors)


def _graph_may_call_back() -> bool:
    return (
        tf.inside_function()
        and not GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph())
        and all(device.device_type == "CPU" for device in tf.config.list_logical_devices())
    )


def _work(program: Program, arrays: Sequence[Any]) -> float:
    """Return about how many numbers replay would handle."""
    if isinstance(program, LossProgram) or all(array.shape.is_fully_defined() for array in arrays):
        return program.work([array.shape for array in arrays])
    return math.inf


class _Shared:
    """Hands an array to TensorFlow, which would copy the array itself."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.array


def _eagerly(task: Task, pull: Function, tensors: Sequence[Any], _: Any) -> list[Any]:
    if not _in_memory(tensors):
        return task.replayed(*tensors)
    results = [tf.constant(_Shared(array)) for array in task.native(*map(np.asarray, tensors))]
    record.record_operation("Mercer", results, tensors, partial(pull, tensors))
    return results


def _in_graph(task: Task, pull: Function, tensors: Sequence[Any], models: Any) -> list[Any]:
    if len(models) < 2:
        return with_gradient(partial(_branches, task), pull, *tensors)

    # `tape.jacobian` cannot vectorise a switch that has several results.
    def native(*views: Array) -> list[Array]:
        return [np.concatenate(task.native(*views), axis=None)]

    def replayed(*tensors: Any) -> list[Any]:
        parts = task.replayed(*tensors)
        widest = max((part.dtype for part in parts), key=lambda dtype: dtype.size)
        return [tf.concat([tf.reshape(tf.cast(part, widest), [-1]) for part in parts], 0)]

    def forward(*tensors: Any) -> list[Any]:
        (flat,) = _branches(Task(native, replayed), *tensors)
        parts = tf.split(flat, [tf.size(model) for model in models])
        return [
            tf.cast(tf.reshape(part, tf.shape(model)), model.dtype)
            for part, model in zip(parts, models, strict=True)
        ]

    return with_gradient(forward, pull, *tensors)


def _branches(task: Task, *tensors: Any) -> list[Any]:
    """Do a task that has one result, in Go if the graph runs in this process."""
    portable = tf.function(task.replayed, autograph=False).get_concrete_function(*tensors)
    (model,) = portable.structured_outputs

    def replay() -> Any:
        return portable(*tensors)[0]

    def call_back() -> Any:
        (result,) = tf.numpy_function(task.native, tensors, [model.dtype], stateful=False)
        return tf.ensure_shape(result, model.shape)

    def on_cpu() -> Any:
        here = tf.raw_ops.VarIsInitializedOp(resource=_handle(_token()))
        return tf.cond(here, call_back, replay)

    # XLA compiles only the default branch of this.
    with record.stop_recording():
        return [execute_fn_for_device({"CPU": on_cpu}, replay)]


def _handle(name: str) -> Any:
    return tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=(), shared_name=name)


@cache
def _token() -> str:
    """Return the name of a variable that has a value in this process and in no other."""
    name = f"mercer_{uuid.uuid4().hex}"
    with tf.init_scope():
        tf.raw_ops.AssignVariableOp(resource=_handle(name), value=True)
    return name
