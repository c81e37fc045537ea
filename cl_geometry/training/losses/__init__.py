"""The weighted InfoNCE losses, all on one tiled kernel."""
