"""Submissions: uploaded photos and recordings, their runs and their readings."""
