"""Parsers for CSV tables, quantities and timestamps."""
