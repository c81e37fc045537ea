"""Scores of any embedding under any weights, which need no optimum."""
