"""Encoders and experiments on images."""
