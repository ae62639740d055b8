"""Procedurally generated vehicles."""
