"""Generated meters, and the training and scoring of the meter models."""
