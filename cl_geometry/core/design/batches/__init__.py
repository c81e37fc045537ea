"""The expected loss of sampled batches: how they are drawn, their optimum and its bound."""
