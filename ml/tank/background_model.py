"""Estimates the empty tank's image, and a typical fish's size and contrast, from frames sampled across a clip."""

from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray, Mask
from ml.geometry import Box, get_image_box, limit_image_size, polygons_to_mask
from ml.media.video import VideoReader
from ml.tank.blobs import Blob, find_blobs, merge_fragments

if TYPE_CHECKING:
    from ml.networks.box_detector import BoxDetector

_MAX_SIZE_PX = 960
_TARGET_BODY_PX = 26  # clips with larger fish are tracked at a lower resolution
_SAMPLE_COUNT, _MIN_SAMPLE_COUNT = 25, 15
_MAX_DECODED_PIXELS = 800e6  # the decoding budget for samples between distant keyframes
_MIN_CONTRAST = 9  # gray levels
_MAX_NOISE = 10
_MAX_SHIFT_PX, _MIN_CORRELATION = 2, 0.15
_EDGE_FRACTION, _PEAK_FRACTION = 0.3, 0.55  # of a typical fish's contrast: at its outline, and the minimum for its peak
_STATIONARY_THRESHOLD, _MISSING_FISH_THRESHOLD = 0.75, 0.35  # detector confidence
_MAX_FOREGROUND_FRACTION = 0.25  # a larger change of the image cannot be caused by fish


@dataclass
class BackgroundModel:
    """One channel of the empty tank, and the thresholds that separate fish from it, at the tracking resolution."""

    image: FloatArray
    water_mask: ImageArray  # 255 where fish can be
    channel: int  # the YUV channel in which the fish have the most contrast
    polarity: int  # -1 for dark fish, 1 for light ones, 0 for both
    edge_threshold: float = _MIN_CONTRAST
    peak_threshold: float = _MIN_CONTRAST
    area_px: float = 0  # of a typical fish; 0 if none was found
    body_px: float = 0
    is_static: bool = True

    def compute_contrast(self, frame: ImageArray) -> ImageArray:
        """Return the difference (H, W) of `frame` from the background, by `polarity`, and 0 outside the water."""
        gain = np.median((frame[4::16, 4::16] + np.float32(1)) / (self.image[4::16, 4::16] + 1))
        expected = cv2.convertScaleAbs(self.image, alpha=float(gain))  # compensates for lamp flicker and auto-exposure
        if self.polarity:
            # Allow one pixel of camera shake, so that the tank's edges do not become foreground.
            expected = (cv2.dilate if self.polarity > 0 else cv2.erode)(expected, np.ones((3, 3), np.uint8))
            lighter, darker = (frame, expected)[:: self.polarity]
            return np.asarray(cv2.subtract(lighter, darker, mask=self.water_mask), np.uint8)
        return np.asarray(cv2.bitwise_and(cv2.absdiff(frame, expected), self.water_mask), np.uint8)

    def extract_blobs(self, contrast: ImageArray) -> list[Blob] | None:
        """Return the foreground blobs, or None if the scene is not static or too much of the image has changed."""
        mask = np.asarray(cv2.compare(contrast, self.edge_threshold, cv2.CMP_GT), np.uint8)  # type: ignore[call-overload]
        if not self.is_static or cv2.countNonZero(mask) > _MAX_FOREGROUND_FRACTION * mask.size:
            return None
        return merge_fragments(find_blobs(mask, contrast, max(0.12 * self.area_px, 5)), self.area_px, self.body_px)

    def has_shifted(self, frame: ImageArray) -> bool:
        """Return whether phase correlation shows that the camera moved by more than _MAX_SHIFT_PX."""
        thumbnails = [
            cv2.resize(image, (256, 192), interpolation=cv2.INTER_AREA).astype(np.float32)
            for image in (self.image, frame)
        ]
        shift, correlation = cv2.phaseCorrelate(
            thumbnails[0], thumbnails[1], cv2.createHanningWindow((256, 192), cv2.CV_32F) ** 0.25
        )
        return bool(correlation > _MIN_CORRELATION and np.linalg.norm(shift) * frame.shape[1] / 256 > _MAX_SHIFT_PX)

    def blend_frame(self, frame: ImageArray, fish_positions: FloatArray, weight: float) -> None:
        """Blend `frame` into the background, except around `fish_positions`, so that a resting fish is not absorbed."""
        update_mask = np.full(frame.shape, 255, np.uint8)
        for position in fish_positions.round().astype(int).tolist():
            cv2.circle(update_mask, position, round(self.body_px), (0,), cv2.FILLED)
        cv2.accumulateWeighted(frame, self.image, weight, update_mask)


def estimate_background(
    clip: VideoReader, border: FloatArray | None, fish_count: int | None, detector: BoxDetector
) -> BackgroundModel:
    """Return the background model of `clip`, downscaled to the tracking resolution.

    `border` (N, 2) outlines the water in the clip's pixels. `fish_count` is the site's number of fish, if it has one.
    """
    size = clip.compute_scaled_size(_MAX_SIZE_PX)
    samples, color_image = _sample_frames(clip, size)
    water_mask = np.ones(size[::-1], bool)
    if border is not None:
        water_mask = polygons_to_mask([(border * size / (clip.header.width, clip.header.height)).tolist()], *size[::-1])
    channel = int(
        np.argmax([_score_motion(samples[:, index], water_mask) * (1.5 if index == 0 else 1) for index in range(3)])
    )
    frames = _normalize_exposure(samples[:, channel])
    background = _build_initial_model(frames, water_mask, channel)
    _calibrate_fish_statistics(background, frames)
    if _remove_stationary_fish(background, frames, color_image, fish_count, detector):
        _calibrate_fish_statistics(background, frames)
    halvings = int(np.log2(max(background.body_px * clip.header.width / size[0] / _TARGET_BODY_PX, 1)))
    return _downscale_model(background, min(clip.header.width / size[0] / 2**halvings, 1))


def _sample_frames(clip: VideoReader, size: tuple[int, int]) -> tuple[ImageArray, ImageArray]:
    """Return YUV frames (samples, 3, H, W) spread over the clip, and one of them in RGB."""
    seconds, planes_by_time = clip.header.seconds, dict[float, list[ImageArray]]()
    for seek_time in np.linspace(0, seconds, _SAMPLE_COUNT, endpoint=False):
        for time, frame in islice(clip.iter_frames(seek_time), 1):
            planes_by_time[time], last_frame = (
                planes_by_time.get(time) or clip.extract_yuv_planes(frame, size, (0, 1, 2)),
                frame,
            )
    if len(keyframe_times := sorted(planes_by_time)) < _MIN_SAMPLE_COUNT:
        max_frames = max(int(_MAX_DECODED_PIXELS / (clip.header.width * clip.header.height * len(keyframe_times))), 2)
        for keyframe_time, end in zip(keyframe_times, [*keyframe_times[1:], seconds], strict=True):
            step_s, last_sample_time = (end - keyframe_time) * len(keyframe_times) / _SAMPLE_COUNT, keyframe_time
            for index, (time, frame) in enumerate(islice(clip.iter_frames(keyframe_time + 1e-3), max_frames)):
                if time >= end:
                    break
                if time >= last_sample_time + step_s or (
                    index and index % (max_frames * len(keyframe_times) // _SAMPLE_COUNT + 1) == 0
                ):
                    planes_by_time[time], last_sample_time = clip.extract_yuv_planes(frame, size, (0, 1, 2)), time
    return np.array(list(planes_by_time.values())), clip.convert_to_rgb(last_frame, size)


def _score_motion(frames: ImageArray, water_mask: Mask) -> float:
    """Return the mean peak change between `frames` within the water, after removing global brightness changes."""
    subsampled = frames[::2, ::3, ::3][:, water_mask[::3, ::3]].astype(np.int16)
    change = np.diff(subsampled, axis=0, prepend=subsampled[-1:])
    return (
        float(np.abs(change - np.median(change[:, ::16], axis=1, keepdims=True)).max(axis=1).mean())
        if subsampled.size
        else 0
    )


def _normalize_exposure(frames: ImageArray) -> ImageArray:
    """Return `frames` (N, H, W), each divided by its median gain relative to the median frame."""
    subsampled = frames[:, 4::16, 4::16] + np.float32(1)
    gains = np.median(subsampled / np.median(subsampled, axis=0), axis=(1, 2))
    return np.array(
        [cv2.convertScaleAbs(frame, alpha=1 / gain) for frame, gain in zip(frames, gains.tolist(), strict=True)]
    )


def _sort_per_pixel(frames: ImageArray) -> list[np.ndarray]:
    """Return `frames` sorted per pixel. An odd-even sort of whole frames is much faster than sorting each pixel."""
    ranks = list(frames)
    for pass_index in range(len(ranks)):
        for low in range(pass_index % 2, len(ranks) - 1, 2):
            ranks[low : low + 2] = cv2.min(*ranks[low : low + 2]), cv2.max(*ranks[low : low + 2])
    return ranks


def _build_initial_model(frames: ImageArray, water_mask: Mask, channel: int) -> BackgroundModel:
    """Return a model whose image is the per-pixel median, or a near-extreme value where fish stayed for long."""
    ranks = _sort_per_pixel(frames)
    median, outlier_count = ranks[len(ranks) // 2], len(ranks) // 12
    deviations = np.abs(frames[:, ::8, ::8].astype(np.int16) - median[::8, ::8])[:, water_mask[::8, ::8]]
    # The 68% quantile is a standard deviation that fish do not inflate.
    noise = float(np.quantile(deviations, 0.68)) if deviations.size else 0
    threshold = max(5 * noise, _MIN_CONTRAST)
    value_range = cv2.subtract(ranks[-1], ranks[0]) * water_mask
    has_changed = value_range > max(threshold, 0.5 * float(cv2.blur(value_range, (3, 3)).max()))
    # Where a pixel changed, the background is whichever extreme is closer to its neighborhood.
    neighborhood = cv2.resize(cv2.medianBlur(limit_image_size(median, _MAX_SIZE_PX / 4), 21), median.shape[::-1])
    is_dark_fish = (cv2.absdiff(ranks[-1], neighborhood) < cv2.absdiff(ranks[0], neighborhood))[has_changed]
    polarity = -1 if not len(is_dark_fish) or is_dark_fish.mean() > 0.7 else 1 if is_dark_fish.mean() < 0.3 else 0
    unoccluded = ranks[-1 - outlier_count] if polarity < 0 else ranks[outlier_count] if polarity else median
    is_often_occluded = (
        cv2.dilate((cv2.absdiff(unoccluded, median) > threshold).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    )
    image = np.where(is_often_occluded, unoccluded, median).astype(np.float32)
    return BackgroundModel(
        image, water_mask.astype(np.uint8) * 255, channel, polarity, threshold, threshold, is_static=noise <= _MAX_NOISE
    )


def _calibrate_fish_statistics(background: BackgroundModel, frames: ImageArray) -> None:
    """Set the model's contrast thresholds and typical fish size from the blobs in `frames`."""
    contrasts = [background.compute_contrast(frame) for frame in frames[:: len(frames) // 10 + 1]]
    min_threshold = background.edge_threshold
    peak = float(np.median([cv2.blur(contrast, (3, 3)).max() for contrast in contrasts]))
    background.edge_threshold, background.peak_threshold = (
        max(_EDGE_FRACTION * 0.85 * peak, min_threshold),
        max(_PEAK_FRACTION * 0.85 * peak, 1.4 * min_threshold),
    )
    blobs = [
        blob
        for contrast in contrasts
        for blob in background.extract_blobs(contrast) or []
        if blob.peak > background.peak_threshold
    ]
    blobs = [blob for blob in blobs if blob.length < 0.4 * max(background.image.shape)]
    if len(blobs) >= len(contrasts) / 3:
        areas = np.array([blob.area for blob in blobs])
        is_large = areas > 0.25 * np.quantile(areas, 0.4, weights=areas, method="inverted_cdf")
        background.area_px = float(np.median(areas[is_large]))
        background.body_px = float(
            np.median([blob.length for blob, is_included in zip(blobs, is_large, strict=True) if is_included])
        )


def _remove_stationary_fish(
    background: BackgroundModel,
    frames: ImageArray,
    color_image: ImageArray,
    fish_count: int | None,
    detector: BoxDetector,
) -> bool:
    """Detect fish that are in every sample, inpaint them out of the background, and return whether there were any."""
    body_px, longer_side_px = background.body_px, max(color_image.shape)
    background_image = cv2.convertScaleAbs(background.image)
    # If moving fish give a size, search the background for that size. Otherwise any frame shows every fish.
    search_image = (
        np.asarray(cv2.cvtColor(background_image, cv2.COLOR_GRAY2RGB), np.uint8)
        if body_px and not background.channel
        else color_image
    )
    detections = detector.detect_boxes(
        search_image,
        0.7 * body_px if body_px else 0.025 * longer_side_px,
        1.6 * body_px if body_px else 0.3 * longer_side_px,
    )
    blobs_per_frame = (
        [
            background.extract_blobs(background.compute_contrast(frame)) or []
            for frame in frames[:: len(frames) // 6 + 1]
        ]
        if body_px
        else []
    )
    missing_count = (fish_count or 0) - max(
        (sum(blob.peak > background.peak_threshold for blob in blobs) for blobs in blobs_per_frame), default=0
    )
    removed_count = 0
    for detection in detections:
        if detection.probability < (
            _MISSING_FISH_THRESHOLD
            if removed_count < missing_count
            else np.inf
            if fish_count
            else _STATIONARY_THRESHOLD
        ):
            break
        removed_count += _inpaint_fish(background, detection.box, may_set_polarity=not body_px and not removed_count)
    return removed_count > 0


def _inpaint_fish(background: BackgroundModel, box: Box, *, may_set_polarity: bool) -> bool:
    """Inpaint `box` in the background if its contrast and area are a fish's, and return whether they were."""
    rows, columns = box.expand_by(1.15).clip_to(get_image_box(background.image)).to_slices()
    length, (x, y) = float(np.hypot(box.width, box.height)), box.center
    neighborhood = Box(x - length, y - length, x + length, y + length).to_slices()
    patch, hole = cv2.convertScaleAbs(background.image[neighborhood]), np.zeros(background.image.shape, np.uint8)
    hole[max(rows.start - 2, 0) : rows.stop + 2, max(columns.start - 2, 0) : columns.stop + 2] = 1
    if not patch.size or not background.water_mask[rows, columns].any():
        return False
    inpainted = cv2.inpaint(patch, hole[neighborhood], 3, cv2.INPAINT_TELEA).astype(np.float32)
    change = patch - inpainted
    polarity = (1 if change.max() > -change.min() else -1) if may_set_polarity else background.polarity
    contrast = change * polarity if polarity else np.abs(change)
    area = (contrast > max(background.edge_threshold, _EDGE_FRACTION * contrast.max())).sum()
    if contrast.max() < background.peak_threshold or (background.area_px and not 0.35 < area / background.area_px < 3):
        return False
    background.polarity, background.image[neighborhood] = (
        polarity,
        np.where(contrast > background.edge_threshold / 2, inpainted, background.image[neighborhood]),
    )
    return True


def _downscale_model(background: BackgroundModel, scale: float) -> BackgroundModel:
    """Resize `background` and its pixel measurements by `scale`, in place, and return it."""
    size = [round(size_px * scale) for size_px in background.image.shape[::-1]]
    background.image = np.asarray(cv2.resize(background.image, size, interpolation=cv2.INTER_AREA), np.float32)
    background.water_mask = np.asarray(
        cv2.resize(background.water_mask, size, interpolation=cv2.INTER_NEAREST), np.uint8
    )
    background.area_px, background.body_px = background.area_px * scale**2, background.body_px * scale
    return background
