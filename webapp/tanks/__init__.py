"""Recordings of tanks: their uploads, pages, baselines and classifiers."""
