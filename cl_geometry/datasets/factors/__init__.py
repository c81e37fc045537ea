"""Pairs of observations whose hidden factors are known."""
