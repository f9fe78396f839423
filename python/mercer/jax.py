"""Everything in `mercer`, with LAB extended to JAX, and JAX's float64 switched on."""

import jax
import lab.jax  # noqa: F401

from mercer import *  # noqa: F403
from mercer import __all__ as __all__

# Without this, JAX turns float64 data into float32, in which kernel matrices factorise badly.
jax.config.update("jax_enable_x64", True)
