"""Who interacted with what: read, filtered and split."""
