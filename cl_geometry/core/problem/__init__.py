"""The problem to be solved, the form in which an embedding is held, and its exact loss."""
