"""Template tags that format depths and times."""
