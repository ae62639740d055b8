"""Views of the tanks app."""
