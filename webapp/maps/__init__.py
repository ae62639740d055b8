"""The public and staff flood maps, with their lists and feeds."""
