"""Web code for the gauge kind."""
