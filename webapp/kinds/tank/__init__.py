"""Web code for the tank kind."""
