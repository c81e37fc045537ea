"""Measures of a learned embedding against the theory."""
