"""Weighting schemes, and the lazy matrix that holds one with its labels."""
