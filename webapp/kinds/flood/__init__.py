"""Web code for the flood kind."""
