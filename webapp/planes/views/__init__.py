"""Views of the planes app."""
