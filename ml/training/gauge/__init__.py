"""Synthetic staff gauge scenes, and training and evaluation of the gauge models."""
