"""Everything in `mercer`, with LAB extended to AutoGrad."""

import lab.autograd  # noqa: F401

from mercer import *  # noqa: F403
from mercer import __all__ as __all__
