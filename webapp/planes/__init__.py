"""Lens calibrations, printable marks, and measurement tools for plane results."""
