"""Measures a tank's liquid level in a photo, and its fish in a photo or a recording."""
