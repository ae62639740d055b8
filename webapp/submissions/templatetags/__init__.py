"""Template tags that render results and overlays."""
