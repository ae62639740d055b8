"""Detects a chessboard's inner corners with subpixel accuracy."""

import re

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.geometry import limit_image_size

BoardSize = tuple[int, int]  # inner corners: (columns, rows)
MAX_CORNERS_PER_SIDE = 30
_SEARCH_SIZE_PX = 1000
# Of the distance to the nearest corner. A wider window includes ChArUco markers and fisheye curvature.
_WINDOW_FRACTION = 0.25
_TERMINATION_CRITERIA = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 50, 1e-3)


def parse_board_size(text: str) -> BoardSize:
    """Return (columns, rows) from text such as "9x6". Raises ValueError if it is malformed or out of range."""
    match = re.fullmatch(r"\s*([0-9]{1,3})\s*[x\N{MULTIPLICATION SIGN}]\s*([0-9]{1,3})\s*", text.lower())
    if not match or not all(3 <= int(count) <= MAX_CORNERS_PER_SIDE for count in match.groups()):
        raise ValueError(
            f"give the corners where four squares meet, across and down, as in 9x6 (3 to {MAX_CORNERS_PER_SIDE})"
        )
    return int(match[1]), int(match[2])


def build_grid(board: tuple[int, int], width: float, height: float) -> FloatArray:
    """Return (columns * rows, 2) evenly spaced points from (0, 0) to (`width`, `height`), in row-major order."""
    return np.stack(np.meshgrid(np.linspace(0, width, board[0]), np.linspace(0, height, board[1])), -1).reshape(-1, 2)


def find_chessboard(image: ImageArray, board: BoardSize, *, thorough: bool = True) -> FloatArray | None:
    """Return the inner corners (N, 2) in pixels, or None if the board is not found.

    The order is row-major and never mirrored, starting at the end nearer the image's top left. `thorough` falls back to
    OpenCV's slower sector-based detector.
    """
    gray = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8)
    downscaled = limit_image_size(gray, _SEARCH_SIZE_PX)
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    is_detected, corners = cv2.findChessboardCorners(downscaled, board, flags=flags)
    if not is_detected and thorough:
        is_detected, corners = cv2.findChessboardCornersSB(downscaled, board)
    if not is_detected:
        return None
    grid = (corners.reshape(board[1], board[0], 2) + 0.5) * gray.shape[1::-1] / downscaled.shape[1::-1]
    column_step, row_step = grid[0, 1] - grid[0, 0], grid[1, 0] - grid[0, 0]
    grid = grid if column_step[0] * row_step[1] > column_step[1] * row_step[0] else grid[::-1]
    return _refine_corners(gray, (grid if grid[0, 0].sum() < grid[-1, -1].sum() else grid[::-1, ::-1]).reshape(-1, 2))


def contains_chessboard(image: ImageArray) -> bool:
    """Return whether `image` shows a chessboard with at least 4 x 4 inner corners."""
    gray = limit_image_size(np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.uint8), _SEARCH_SIZE_PX)
    return bool(cv2.findChessboardCornersSB(gray, (4, 4), flags=cv2.CALIB_CB_LARGER)[0])


def _refine_corners(gray: ImageArray, corners: FloatArray) -> FloatArray:
    """Return `corners` refined to subpixel accuracy, each in a window scaled to its nearest neighbor's distance."""
    neighbor_distances = np.sort(np.linalg.norm(corners[:, None] - corners, axis=-1), axis=1)[:, 1]
    half_windows = (neighbor_distances * _WINDOW_FRACTION).clip(2, 40).round().astype(int).tolist()
    initial_corners = np.ascontiguousarray(corners - 0.5, np.float32).reshape(-1, 1, 1, 2)
    refined = [
        cv2.cornerSubPix(gray, corner, (half_window, half_window), (-1, -1), _TERMINATION_CRITERIA)
        for corner, half_window in zip(initial_corners, half_windows, strict=True)
    ]
    return np.asarray(np.reshape(refined, (-1, 2)) + 0.5, float)
