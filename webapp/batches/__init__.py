"""Batches of photos: upload, progress, cancellation and retry."""
