"""Tools for choosing an objective before training with it."""
