"""Gradients of a kernel matrix for NumPy users, who have no framework to ask."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from mercer._backends import NUMPY, framework_of
from mercer._kernels.node import Listing
from mercer._kernels.plans import INPUTS, PARAMS, Y
from mercer._kernels.run import Run
from mercer._runtime.program import Array, empty
from mercer.matrix import dense


def gradient(k: Any, x: Any, y: Any, cotangent: Any, inputs: bool) -> tuple[Array, Any, Any]:
    """Return the gradients of Σ cotangent·k(x, y) for the parameters, for x and for y."""
    run = Run(k, "dense", x, y, gradient=INPUTS if inputs else PARAMS)
    if run.tree.of_slot is None:
        run.tree.of_slot = Listing(k).ask("params")["ofSlot"] or []
    of_slot, cotangent = run.tree.of_slot, dense(cotangent)
    registers = run.registers(run.given, last=False)
    if (framework := framework_of(cotangent, *registers)) is not NUMPY:
        raise TypeError(f"gradient takes NumPy arrays, got tensors: use {framework.name}'s own")

    step = run.plan.steps[-1]
    arrays = [registers[place] for place in step.inputs]
    shape = step.program.output_shape([array.shape for array in arrays])
    seed = NUMPY.like(cotangent, "cotangent", arrays[0])
    if seed.shape != shape:
        raise ValueError(f"cotangent must have shape {shape}, got {seed.shape}")
    slots = tuple(range(len(step.slots)))
    wanted = tuple(k for k, place in enumerate(step.inputs) if inputs and place <= Y)
    by_slot, by_array = [], []
    if slots or wanted:
        packed = run.tree.parameters(step).packed
        by_slot, by_array = step.program.backward(packed, arrays, seed, slots, wanted)

    by_param = {k: np.zeros(np.size(run.tree.values[slot])) for slot, k in enumerate(of_slot)}
    for slot, part in zip(step.slots, by_slot, strict=True):
        by_param[of_slot[slot]] += part
    by_input: dict[str, Any] = {}
    for k, part in zip(wanted, by_array, strict=True):
        name = "xy"[step.inputs[k]]
        part = run.finished(part.reshape(part.shape[: run.ranks[name]]))
        by_input[name] = by_input.get(name, 0) + part
    return np.concatenate([np.empty(0), *by_param.values()]), by_input.get("x"), by_input.get("y")


def jacobian(k: Any, x: Any, logs: Mapping[int, bool]) -> Array:
    """Return k(x, x) and its derivatives by each value of some parameters, along a last axis.

    `logs` has their places in `params`, and whether to differentiate by the logarithm.
    """
    described = Listing(k).ask("params")
    run = Run(k, "dense", x, None, gradient=PARAMS)
    registers = run.registers(run.given, last=False)
    step = run.plan.steps[-1]
    held = [described["ofSlot"][slot] for slot in step.slots]
    directions = [
        {"params": [i for i, each in enumerate(held) if each == p], "column": column, "log": log}
        for p, log in logs.items()
        for column in range(len(described["params"][p][1]))
    ]
    arrays = [registers[place] for place in step.inputs]
    shape = step.program.output_shape([array.shape for array in arrays])
    outputs = empty((1 + len(directions), *shape), arrays[0].dtype)
    program = step.program.jacobian(json.dumps(directions))
    program.run(run.tree.parameters(step).packed, *arrays, *outputs)
    # scikit-learn sums over the transpose, which a symmetric kernel gives for nothing.
    return outputs.T if program.symmetric else np.moveaxis(outputs, 0, -1)
