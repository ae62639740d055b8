"""Imports sites and historical readings from CSV, RDB or .xlsx files. A Sheet is one uploaded file."""
