"""Synthetic tanks, fish and clips, and training of the tank models."""
