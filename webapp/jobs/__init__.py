"""The database-backed job queue."""
