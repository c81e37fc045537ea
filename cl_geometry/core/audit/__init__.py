"""Which labels or pairs are wrong, which samples are copies, and which are near to everything."""
