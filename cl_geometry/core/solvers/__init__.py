"""Numerical searches for the optimum, for when no closed form gives it."""
