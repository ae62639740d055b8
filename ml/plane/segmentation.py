"""Segments objects from a plain surface in the rectified image, with no trained model."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from ml.arrays import FloatArray, ImageArray, Mask, normalize_vectors
from ml.geometry import Box, limit_image_size, remove_small_components
from ml.plane.edge_refinement import snap_to_edges

_BACKGROUND_SIZE_PX = 160
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 20)  # the offset keeps dark noise from counting as color
_OPPONENT_TRANSFORM = np.array([(1 / 3, 1 / 3, 1 / 3), (0.7, -0.7, 0), (0.4, 0.4, -0.8)], np.float32)
_MIN_CONTRAST = np.array([0.09, 0.07, 0.07], np.float32)
_MAX_SHADOW_DEPTH = 0.75  # in log luminance
_SHADOW_CHROMA_RATIO = 0.3  # chroma change allowed per unit of shadow depth
_MIN_THICKNESS_FRACTION = 0.015  # of an object's size; thinner protrusions are removed
_MARGIN_FRACTION = 0.02  # of the longer image side; a region entirely in this margin is the sheet's curled edge
_JPEG_BLOCK_PX = 18
_MAX_TEXTURED_BORDER_FRACTION = 0.35
_MIN_SHARPNESS = 0.07  # edge gradient per pixel, relative to the object's contrast; shadows are softer


def segment_objects(rectified: ImageArray, min_size_px: float) -> list[FloatArray] | None:
    """Return each object's outline (N, 2) in pixels, or None if the surface is too textured to segment."""
    blurred = np.asarray(cv2.GaussianBlur(rectified, (0, 0), 1), np.uint8)
    background_model = _estimate_background(limit_image_size(blurred, _BACKGROUND_SIZE_PX))
    if background_model is None:
        return None
    background, thresholds = background_model
    difference = _to_log_opponent(blurred) - cv2.resize(background, rectified.shape[1::-1])
    contrast = np.asarray(cv2.transform(np.square(difference), thresholds[None] ** -2), np.float32)
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (int(max(min_size_px / 3, 3)) | 1,) * 2)
    foreground = cv2.morphologyEx((contrast > 1).astype(np.uint8), cv2.MORPH_OPEN, kernel, borderValue=(0,))
    outlines, margin_px = [], min(_MARGIN_FRACTION * max(foreground.shape), 0.1 * min(foreground.shape))
    for contour in cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        if max(width, height) < min_size_px:
            continue
        rows, columns = Box(x - 6, y - 6, x + width + 6, y + height + 6).to_slices()
        origin, region = (columns.start, rows.start), np.zeros_like(foreground[rows, columns])
        cv2.drawContours(region, [contour - origin], -1, (1,), cv2.FILLED)
        object_mask = _remove_shadow(blurred[rows, columns], difference[rows, columns], thresholds, region > 0)
        cleaned_mask = remove_small_components(object_mask).astype(np.uint8)
        for part in cv2.findContours(cleaned_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
            outline_points = part.reshape(-1, 2) + origin
            is_past_margin = (
                ((outline_points >= margin_px) & (outline_points < np.subtract(foreground.shape[::-1], margin_px)))
                .all(axis=1)
                .any()
            )
            if (
                is_past_margin
                and cv2.contourArea(part) > min_size_px**2 / 3
                and not _is_jpeg_artifact(outline_points, contrast)
            ):
                outlines.append(_refine_outline(rectified, outline_points + 0.5))
    return [outline for outline in outlines if outline is not None]


def _is_jpeg_artifact(outline: FloatArray, contrast: FloatArray) -> bool:
    """Return whether `outline` is one of the faint false-color blocks that JPEG leaves around a saturated object."""
    box = Box.from_points(outline)
    neighborhood = Box(
        box.x0 - _JPEG_BLOCK_PX, box.y0 - _JPEG_BLOCK_PX, box.x1 + _JPEG_BLOCK_PX, box.y1 + _JPEG_BLOCK_PX
    )
    is_faint = np.median(contrast[box.to_slices()]) < min(0.07 * float(contrast[neighborhood.to_slices()].max()), 16)
    return bool(is_faint and min(box.width, box.height) < 2 * _JPEG_BLOCK_PX)


def _to_log_opponent(image: ImageArray) -> FloatArray:
    """Return log luminance and two log chroma channels (H, W, 3), so that shading affects only the first."""
    return np.asarray(cv2.transform(cv2.LUT(image, _LOG_TABLE), _OPPONENT_TRANSFORM))


def _estimate_background(downscaled: ImageArray) -> tuple[FloatArray, FloatArray] | None:
    """Return the empty surface's log colors (H, W, 3) and noise thresholds (3,), or None if it is too textured.

    The surface is grown inward from the image border across smooth regions.
    """
    log_colors, border = _to_log_opponent(downscaled), np.zeros(downscaled.shape[:2], bool)
    border[2:-2, 2:-2], border[6:-6, 6:-6] = True, False
    border |= not border.any()
    gradient = np.linalg.norm(cv2.morphologyEx(log_colors, cv2.MORPH_GRADIENT, np.ones((3, 3))), axis=-1)
    is_smooth = gradient < np.clip(3 * np.median(gradient[border]), 0.07, 0.2)
    _, component_labels = cv2.connectedComponents(is_smooth.astype(np.uint8), connectivity=4)
    counts = np.bincount(component_labels[border], minlength=2)[1:]
    large_labels = np.flatnonzero(counts > 0.08 * border.sum()) + 1
    if not len(large_labels):
        return None
    is_background = component_labels == counts.argmax() + 1
    # Add the components that an object or a shadow's edge separates from the main one.
    for component in (component_labels == label for label in large_labels):
        luminance_difference, *chroma_differences = np.abs(
            np.median(log_colors[component], axis=0) - np.median(log_colors[is_background], axis=0)
        )
        is_background |= component & (luminance_difference < 0.5) & (max(chroma_differences) < 0.1)
    for _ in range(2):
        background = _interpolate_background(log_colors, is_background)
        thresholds = np.maximum(
            4.5 * 1.48 * np.median(np.abs(log_colors - background)[is_background], axis=0), _MIN_CONTRAST
        )
        is_background = (np.square((log_colors - background) / thresholds).sum(axis=-1) < 1) & is_smooth
    matches_background = np.square((log_colors - background) / thresholds).sum(axis=-1) < 2
    return (
        (background, thresholds.astype(np.float32))
        if matches_background[border].mean() > 1 - _MAX_TEXTURED_BORDER_FRACTION
        else None
    )


def _interpolate_background(log_colors: FloatArray, valid_mask: Mask) -> FloatArray:
    """Return `log_colors` smoothed, and filled in outside `valid_mask`, by normalized convolution."""
    weighted = np.dstack([log_colors, np.ones(valid_mask.shape, np.float32)]) * valid_mask[..., None]
    near, far = cv2.GaussianBlur(weighted, (0, 0), 3), cv2.GaussianBlur(weighted, (0, 0), 16)
    total = near + 0.02 * far + 1e-5 * weighted.mean(axis=(0, 1)) + 1e-12
    return np.asarray(total[..., :3] / total[..., 3:], np.float32)


def _remove_shadow(image: ImageArray, difference: FloatArray, thresholds: FloatArray, region: Mask) -> Mask:
    """Return the mask of `region` without its shadow.

    A watershed assigns possible shadow to the object or the surface, whichever lies across the softer edge.
    """
    darkening, chroma = -difference[..., 0], np.linalg.norm(difference[..., 1:], axis=-1)
    is_neutral = chroma < 1.2 * thresholds[1:].max() + _SHADOW_CHROMA_RATIO * darkening.clip(0)
    is_object = region & (~is_neutral | (darkening < -thresholds[0]) | (darkening > _MAX_SHADOW_DEPTH))
    magnitude = np.linalg.norm(difference, axis=-1)
    is_object &= magnitude > 0.5 * cv2.dilate(magnitude, np.ones((13, 13), np.uint8))  # JPEG smears chroma past an edge
    is_object = cv2.erode(is_object.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    if is_object.sum() < 0.1 * region.sum():  # a gray object, or only a shadow
        is_object = region & (np.abs(darkening) > 0.8 * np.percentile(np.abs(darkening[region]), 90))
    dilated_region = cv2.dilate(region.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    seeds = np.where(is_object, 2, np.where(dilated_region, 0, 1)).astype(np.int32)
    watershed_labels = cv2.watershed(cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE), np.pad(seeds, 1))[
        1:-1, 1:-1
    ]
    kernel = cv2.getStructuringElement(
        cv2.MORPH_ELLIPSE, (int(max(_MIN_THICKNESS_FRACTION * np.sqrt(region.sum()), 3)) | 1,) * 2
    )
    return cv2.morphologyEx((watershed_labels != 1).astype(np.uint8), cv2.MORPH_OPEN, kernel) > 0


def _refine_outline(rectified: ImageArray, outline: FloatArray) -> FloatArray | None:
    """Return `outline` snapped to the nearest edge, or None if that edge is as soft as a shadow's."""
    outline = outline[:: len(outline) // 2000 + 1]
    smoothed = gaussian_filter1d(outline, 2, axis=0, mode="wrap")
    normals = normalize_vectors(np.roll(smoothed, 1, axis=0) - np.roll(smoothed, -1, axis=0))[:, ::-1] * (1, -1)
    points, gradients = snap_to_edges(rectified, outline, normals, 3)
    inner, outer = (
        np.clip(outline + offset_px * normals, 0, np.array(rectified.shape[1::-1]) - 1).astype(int)
        for offset_px in (-9, 9)
    )
    contrast = np.abs(rectified[inner[:, 1], inner[:, 0]].astype(float) - rectified[outer[:, 1], outer[:, 0]]).mean(
        axis=1
    )
    if np.median(gradients) < max(_MIN_SHARPNESS * np.median(contrast), 2):
        return None
    displacements = median_filter(((points - outline) * normals).sum(axis=1), 5, mode="wrap")
    return np.asarray(gaussian_filter1d(outline + normals * displacements[:, None], 0.8, axis=0, mode="wrap"))
