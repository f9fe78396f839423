"""Everything in `mercer`, with LAB extended to PyTorch."""

import importlib

import torch.jit

from mercer import *  # noqa: F403
from mercer import __all__ as __all__
from mercer._imports import private as _private

# LAB 1.9 imports `torch.jit.trace`, a name that PyTorch 2.16 no longer exports.
vars(torch.jit).setdefault("trace", _private("torch.jit._trace.trace", None))
importlib.import_module("lab.torch")
