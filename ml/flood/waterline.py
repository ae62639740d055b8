"""Derive a vehicle's waterline from its mask."""

import cv2
import numpy as np

from ml.arrays import FloatArray, Mask
from ml.flood.crop import compute_crop_window
from ml.geometry import Box, Point, remove_small_components

MAX_WATERLINE_SLOPE = 0.9  # a steeper edge is the vehicle's front or back
MIN_RETAINED_FRACTION = 0.3


def extract_waterline(mask: Mask) -> list[Point]:
    """Return the lower convex hull of `mask`, left to right, without its steep ends.

    In shallow water it runs from tire to tire.
    """
    box = Box.from_mask(mask)
    region = mask[box.to_slices()]
    columns = np.flatnonzero(region.any(axis=0))
    bottom_points = np.column_stack([columns, len(region) - region[::-1, columns].argmax(axis=0)])
    top_corners = np.array([(columns[0], -1), (columns[-1], -1)])
    hull = cv2.convexHull(np.vstack([bottom_points, top_corners]).astype(np.int32))[:, 0]
    line = np.array(sorted((x, y) for x, y in hull.tolist() if y >= 0))
    run, rise = np.diff(line, axis=0).T
    flat_segments = np.flatnonzero(np.abs(rise) <= MAX_WATERLINE_SLOPE * run)
    if not len(flat_segments):
        return [(box.x0, box.y1), (box.x1, box.y1)]
    return [(box.x0 + x + 0.5, box.y0 + y) for x, y in line[flat_segments[0] : flat_segments[-1] + 2].tolist()]


def remove_reflection(mask: Mask, body_probability: FloatArray) -> Mask:
    """Return `mask` without the pixels below the vehicle's body, or unchanged if too little would remain.

    `body_probability` spans the crop window of `mask`.
    """
    box = Box.from_mask(mask)
    window, (rows, columns) = compute_crop_window(box), box.to_slices()
    step_x, step_y = body_probability.shape[1] / window.width, body_probability.shape[0] / window.height
    to_cells = [
        [step_x, 0, (box.x0 + 0.5 - window.x0) * step_x - 0.5],
        [0, step_y, (box.y0 + 0.5 - window.y0) * step_y - 0.5],
    ]
    size, flags = (int(box.width), int(box.height)), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    body = cv2.warpAffine(body_probability, np.array(to_cells), size, flags=flags) > 0.5
    on_or_above_body = np.logical_or.accumulate(body[::-1])[::-1]
    trimmed = np.zeros_like(mask)
    trimmed[rows, columns] = remove_small_components(mask[rows, columns] & on_or_above_body)
    return trimmed if trimmed.sum() >= MIN_RETAINED_FRACTION * mask.sum() else mask
