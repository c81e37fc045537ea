"""Read the files of two towers: pairs, negatives, judgements and runs, as people keep them."""
