"""Weights, distance geometry, solvers and metrics, on NumPy and SciPy."""
