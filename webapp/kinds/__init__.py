"""The web code that is specific to one kind of measurement."""
