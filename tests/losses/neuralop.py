"""neuraloperator's losses. It is installed without its dependencies, which only its models need."""

import importlib.util
import sys

# An empty package in its place keeps its `__init__` from importing the models.
sys.modules.setdefault(
    "neuralop", importlib.util.module_from_spec(importlib.util.find_spec("neuralop"))
)
from neuralop.losses import H1Loss, LpLoss  # noqa: E402

__all__ = ["H1Loss", "LpLoss"]
