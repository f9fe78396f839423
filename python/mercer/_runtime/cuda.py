"""Programs as core/internal/backend/cuda plans them for a GPU. This knows no framework."""

from __future__ import annotations

import json
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

from mercer._runtime import extension
from mercer._runtime.program import Program
from mercer._typing import Array, Shape

# The shape of an array, and its strides in elements.
Layout = tuple[Shape, Shape]


class Device(Protocol):
    """Where kernels run: a `nvidia.Device`."""

    def __hash__(self) -> int: ...
    def load(self, source: str) -> object: ...
    def launch(
        self, grids: Sequence[tuple[object, int, int]], arguments: int, stream: int
    ) -> None: ...


class LaunchPlan:
    """The launches of a program on one device, for arrays of one layout."""

    def __init__(self, encoded: dict[str, Any], device: Device) -> None:
        # Each output's shape, and whether its first dimension is still to be reduced.
        self.outputs = [(tuple(o["Shape"]), o["Shares"]) for o in encoded["Outputs"]]
        # How many float64 numbers the launches need between them.
        self.scratch: int = encoded["Scratch"]
        launches = encoded["Launches"]
        self._device, self._pointers = device, encoded["Pointers"]
        self._grids = [(device.load(k["Source"]), k["Blocks"], k["Threads"]) for k in launches]
        self._layouts = [array("q", launch["Layout"]) for launch in launches]
        self._arguments = array("q", [0, 0] * len(launches))
        self._arguments[1::2] = array("q", [words.buffer_info()[0] for words in self._layouts])

    def launch(self, pointers: list[int], numbers: bytes, stream: int) -> None:
        """Queue it, given the addresses of the outputs, the scratch and the inputs."""
        call, arguments = array("q", pointers), self._arguments[:]
        call.frombytes(bytes(8 * (self._pointers - len(pointers))) + numbers)
        for k in range(0, len(arguments), 2):
            arguments[k] = call.buffer_info()[0]
        self._device.launch(self._grids, arguments.buffer_info()[0], stream)


class Module:
    """A program in one precision, with some of its parameters on the device."""

    def __init__(self, body: dict[str, object], answer: dict[str, Any]) -> None:
        self._request = extension.prepare("cuda.plan", body)
        self._host = Program(answer["host"]) if answer["host"] else None
        # Whether the shares of an output are joined by their maximum, and not by their sum.
        self.is_maximum: bool = answer["maximum"]
        self._last: tuple[bytes | None, bytes] = None, b""
        self.plan = lru_cache(maxsize=64)(self._plan)

    def numbers(self, packed: Array) -> bytes:
        """Check the plain parameters, and return what the launches need of them."""
        if self._host is None:
            return bytes(8)
        key, last = packed.tobytes(), self._last
        if key != last[0]:
            last = self._last = key, self._host.evaluate(packed, ()).tobytes()
        return last[1]

    def _plan(
        self, device: Device, layouts: tuple[Layout, ...], lengths: Shape
    ) -> LaunchPlan | None:
        arrays = [{"Shape": shape, "Strides": strides} for shape, strides in layouts]
        text = json.dumps({"Arrays": arrays, "Lengths": lengths}).encode()
        encoded = json.loads(extension.go.send(self._request, text))
        return LaunchPlan(encoded, device) if encoded else None


def module_of(program: Program, tensors: tuple[int, ...], single: bool) -> Module | None:
    """Return a program's module, which it keeps, or None if it is too large for one."""
    if (key := (Module, tensors, single)) not in program.derived:
        body: dict[str, object] = {"program": program.encoded, "tensors": tensors, "single": single}
        answer = extension.ask("cuda.module", body)
        program.derived[key] = answer and Module(body, answer)
    return program.derived[key]
