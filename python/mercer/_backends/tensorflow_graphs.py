"""Calling Go from TensorFlow's graphs, which must still run without Mercer once exported.

A graph calls a function that has two definitions under one name. The graph's own is the replayed
program, and that is what is saved or converted. TensorFlow's runtime has the other, which calls Go.
TensorFlow promises neither that nor XLA's custom call, so each is tried once before it is used.
"""

from __future__ import annotations

import copy
import ctypes
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

import tensorflow as tf
from tensorflow import Tensor

from mercer._backends.call import XLA_TARGET, Call, Parameters
from mercer._backends.rule import MultiFunction, Tensors
from mercer._imports import private
from mercer._runtime import extension
from mercer._runtime.program import distance_program
from mercer._typing import Array

if TYPE_CHECKING:
    from tensorflow.types.experimental import ConcreteFunction

# Go's results, from NumPy's views of the arguments.
Native = Callable[..., list[Array]]

# StableHLO's names for types.
_ELEMENTS = {tf.uint8: "ui8", tf.float32: "f32", tf.float64: "f64"}

_record = private("tensorflow.python.eager.record", None)
_function_from = private("tensorflow.python.framework.function._from_definition", None)
_call_module = private("tensorflow.compiler.tf2xla.python.xla.call_module", None)


def can_call() -> bool:
    """Return whether the graph that is being traced may call this process's Go."""
    on_cpu = all(
        device.name.startswith("/device:CPU") for device in tf.config.list_logical_devices()
    )
    return on_cpu and _is_plain_function() and _two_definitions_work()


def call(
    native: Native, operands: MultiFunction, replayed: MultiFunction, args: Tensors
) -> Tensors:
    """Return the results of XLA's custom call on `operands`, or else of `native` or `replayed`."""
    portable = _trace(replayed, args)
    models = portable.structured_outputs

    def call_back(args: Tensors) -> Tensors:
        results = tf.numpy_function(native, args, [m.dtype for m in models], stateful=False)
        return [tf.ensure_shape(r, m.shape) for r, m in zip(results, models, strict=True)]

    def in_go(*args: Tensor) -> Tensors:
        if all(t.shape.is_fully_defined() for t in (*args, *models)) and _custom_calls_work():
            return _custom_call(operands(*args), models)
        # XLA cannot call back into Python, and takes the last branch.
        branches = [lambda: call_back(args), lambda: [*portable(*args)]]
        return tf.switch_case(tf.raw_ops.DeviceIndex(device_names=["CPU"]), branches)

    return _exported_as(portable, _trace(in_go, args), args)


def _trace(function: MultiFunction, args: Tensors) -> ConcreteFunction:
    return tf.function(function, autograph=False).get_concrete_function(*args)


def _exported_as(portable: ConcreteFunction, local: ConcreteFunction, args: Tensors) -> Tensors:
    """Call `local`, which the runtime has had since it was traced, and show Python `portable`."""
    renamed = copy.deepcopy(portable.function_def)
    renamed.signature.name = local.name

    class Portable(type(local.inference_fn)):  # type: ignore[misc]
        __slots__ = ()
        definition = cached_definition = renamed
        graph, children = portable.graph, portable.inference_fn.children
        # Go's operations count as having effects, which would keep a call that nothing reads.
        call_options = portable.inference_fn.call_options
        _c_func = _function_from(renamed)._c_func

    local.inference_fn.__class__ = Portable
    with _record.stop_recording():
        return local(*args)


def _is_plain_function() -> bool:
    """Rule out data sets, which go to workers, and `wrap_function`, which wants one definition."""
    graph = tf.compat.v1.get_default_graph()
    while graph.building_function and not graph.name.startswith(("Dataset_", "wrapped_function")):
        graph = graph.outer_graph
    return tf.inside_function() and not graph.building_function


@cache
def _two_definitions_work() -> bool:
    """Return whether a function can run as a sine, and be exported as a cosine."""

    def either(*args: Tensor) -> Tensors:
        return _exported_as(
            _trace(lambda x: [tf.cos(x)], args), _trace(lambda x: [tf.sin(x)], args), args
        )

    with tf.init_scope(), suppress(Exception):
        traced, saved = _trace(either, [zero := tf.zeros(())]), tf.Graph()
        with saved.as_default():
            traced.add_to_graph()
        exported = str(traced.graph.as_graph_def()) + str(saved.as_graph_def())
        in_data = tf.data.Dataset.range(1).map(lambda _: _is_plain_function()).get_single_element()
        in_wrapped = tf.compat.v1.wrap_function(lambda: tf.constant(_is_plain_function()), [])()
        return not (traced(zero)[0] or '"Sin"' in exported or in_data or in_wrapped)
    return False


@cache
def _custom_calls_work() -> bool:
    """Give TensorFlow's own copy of XLA the handler that JAX uses, and try it."""
    with tf.init_scope(), suppress(Exception):
        library = ctypes.CDLL(private("tensorflow.python._pywrap_tfe.__file__", None))
        # Older releases export the function only under its name in C++.
        get_api = getattr(library, "XLA_FFI_GetApi", None) or library._ZN3xla3ffi12GetXlaFfiApiEv
        extension.go.register_with_xla(ctypes.cast(get_api, ctypes.c_void_p).value, XLA_TARGET)
        point, distance = tf.ones((1, 1)), Call(distance_program(1, False), Parameters())
        return float(_custom_call(distance.operands(point, 3 * point), [point])[0][0, 0]) == 4
    return False


def _custom_call(operands: Tensors, models: Tensors) -> Tensors:
    """Call Go for results like `models`. TensorFlow has no operation for that but a module."""

    def describe(name: str, tensors: Tensors) -> Iterator[tuple[str, ...]]:
        for k, tensor in enumerate(tensors):
            kind = f"tensor<{'x'.join([*map(str, tensor.shape), _ELEMENTS[tensor.dtype]])}>"
            order = [*reversed(range(len(tensor.shape)))]
            layout = f"dense<{order or ''}> : tensor<{len(order)}xindex>"
            yield f"%{name}{k}", kind, layout, f"%{name}{k}: {kind}"

    operands = [*map(tf.convert_to_tensor, operands)]
    args, arg_types, arg_layouts, typed = map(", ".join, zip(*describe("a", operands), strict=True))
    results, types, layouts, _ = map(", ".join, zip(*describe("r", models), strict=True))
    module = f"""
    func.func @main({typed}) -> ({types}) {{
      {results} = stablehlo.custom_call @{XLA_TARGET}({args}) {{
        api_version = 4 : i32, backend_config = {{}},
        operand_layouts = [{arg_layouts}], result_layouts = [{layouts}]
      }} : ({arg_types}) -> ({types})
      return {results} : {types}
    }}"""
    specs = {"Tout": [model.dtype for model in models], "Sout": [model.shape for model in models]}
    return _call_module(operands, version=9, module=module, platforms=["CPU"], **specs)
