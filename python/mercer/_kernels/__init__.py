"""Kernels and means: Python's names for the expressions of core/internal/algebra."""
