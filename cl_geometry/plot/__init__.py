"""Figures that take results and draw on Matplotlib axes."""
