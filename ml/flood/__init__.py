"""Flood depth from partly submerged vehicles."""
