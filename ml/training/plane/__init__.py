"""Synthetic boards with objects, and training of a site-specific object detector."""
