"""The input size for which DINOv2 is calibrated and compiled. It is separate so that importing it loads no PyTorch."""

PATCH_PX = 14
ROWS, COLUMNS = 12, 16  # of patches
WIDTH_PX, HEIGHT_PX = COLUMNS * PATCH_PX, ROWS * PATCH_PX
