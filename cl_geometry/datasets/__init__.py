"""Real data as arrays."""
