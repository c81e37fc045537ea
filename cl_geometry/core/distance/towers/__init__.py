"""Whether two towers can attain their entropic bound, in how many dimensions, and at what τ."""
