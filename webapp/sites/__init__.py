"""Measurement sites: locations that are measured repeatedly, and their versioned settings."""
