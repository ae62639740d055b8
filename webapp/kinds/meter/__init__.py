"""Web code for the meter kind."""
