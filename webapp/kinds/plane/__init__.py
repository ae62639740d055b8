"""Web code for the plane kind."""
