"""What every room shares: argument checks, array helpers, limits, tolerances and progress."""
