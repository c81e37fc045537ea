"""Distance geometry: which point sets the log-weights describe, and where those fit."""
