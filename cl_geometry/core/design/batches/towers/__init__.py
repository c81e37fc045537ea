"""The expected loss of two towers on batches of pairs."""
