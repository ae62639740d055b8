"""Measures positions and distances on a planar area of known size."""
