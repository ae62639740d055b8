"""Neural networks and layers that several kinds share."""
