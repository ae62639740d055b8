"""Detection and blurring of personal information in published images."""
