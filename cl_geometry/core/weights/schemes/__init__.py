"""One file for each weighting scheme: its formula, its constructor and its name."""
