"""Scene generation, training and metrics for flood depth."""
