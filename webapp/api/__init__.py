"""The REST API and its bearer tokens."""
