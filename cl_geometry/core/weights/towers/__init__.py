"""The weights of two towers: an m × n matrix between the outputs of two encoders."""
