"""Fast, accurate Gaussian-process kernels and Bayesian losses."""

from mercer._native import get_num_threads, set_num_threads

__all__ = ["get_num_threads", "set_num_threads"]
