"""Water level from a staff gauge."""
