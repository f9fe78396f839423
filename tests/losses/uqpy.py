"""UQpy, which is installed without its dependencies.

It asks `pkg_resources` for its version and `torchinfo` for summaries, and neither matters here.
"""

import sys
import warnings
from unittest import mock

sys.modules["pkg_resources"] = sys.modules["torchinfo"] = mock.Mock()
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import UQpy
    import UQpy.scientific_machine_learning as sml
del sys.modules["pkg_resources"], sys.modules["torchinfo"]

__all__ = ["UQpy", "sml"]
