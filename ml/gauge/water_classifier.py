"""Verification that a staff ends in water, by the backbone's water probe.

The reader was trained only on generated banks, and classifies some real ones as water. The probe was fitted on photos.
"""

import numpy as np
from scipy.special import expit, logit

from ml.arrays import FloatArray, ImageArray
from ml.gauge.schema import WaterlineEstimate
from ml.gauge.strip import Axis
from ml.geometry import Box, get_image_box, resize_image
from ml.networks.dinov2 import Backbone
from ml.networks.linear_probes import LinearProbes, compute_logits

PATCH_GRID_SIZE, PATCH_SIZE_PX = 10, 14
BAND_WIDTHS_PER_PATCH = 0.75
PATCHES_BELOW_WATERLINE = np.s_[5:8, 2:8]  # the waterline is at the center of the crop
NEUTRAL_LOGIT = 1.5  # the probe's logit is under 1 at real dry staffs, and over 2 at nearly all wet ones by day
PROBE_WEIGHT = 0.7
SKIP_PROBE_PROBABILITY = 0.99  # the reader's maximum on about 40 real dry staffs was 0.96
MAX_UNVERIFIED_PROBABILITY = (
    0.75  # at the photo's edge the reader can mistake a border or floor for water, so the result is unsure
)
IDENTITY = np.eye(3)
_PADDING_GRAY = 128


class WaterVerifier:
    """Adjuster of the reader's water probability, using the image patches below the waterline."""

    def __init__(self, backbone: Backbone, probes: LinearProbes) -> None:
        self._backbone, self._probes = backbone, probes

    def verify_waterline(
        self, waterline: WaterlineEstimate, image: ImageArray, axis: Axis, to_photo: FloatArray = IDENTITY
    ) -> WaterlineEstimate:
        """Return `waterline` with its water and ground probabilities updated by the probe.

        `to_photo` maps the coordinates of `axis` to `image` pixels.
        """
        if not 0.05 < waterline.water < SKIP_PROBE_PROBABILITY:
            return waterline
        end_section = axis.get_section(waterline.along - 1, waterline.along).apply_homography(to_photo)
        if (probe_logit := self._compute_water_logit(image, end_section)) is None:
            return waterline.model_copy(update={"water": min(waterline.water, MAX_UNVERIFIED_PROBABILITY)})
        end_probability = waterline.water + waterline.ground
        water = float(expit(logit(waterline.water) + PROBE_WEIGHT * (probe_logit - NEUTRAL_LOGIT)))
        return waterline.model_copy(update={"water": water, "ground": max(end_probability - water, 0)})

    def _compute_water_logit(self, image: ImageArray, end_section: Axis) -> float | None:
        """Return the mean of the higher half of the water logits below `end_section`.

        Return None if fewer than four of those patches are inside `image`.
        """
        window_size_px, (x, y) = (
            max(round(PATCH_GRID_SIZE * BAND_WIDTHS_PER_PATCH * end_section.bottom_width), PATCH_GRID_SIZE),
            end_section.bottom,
        )
        window = Box(0, 0, window_size_px, window_size_px).translate_by(
            round(x - window_size_px / 2), round(y - window_size_px / 2)
        )
        visible_window = window.clip_to(get_image_box(image))
        if not visible_window.area:
            return None
        size = PATCH_GRID_SIZE * PATCH_SIZE_PX
        target_box = Box(
            *np.rint(
                visible_window.translate_by(-window.x0, -window.y0).scale_by(
                    size / window_size_px, size / window_size_px
                )
            )
        )
        crop, valid_mask = np.full((size, size, 3), _PADDING_GRAY, np.uint8), np.zeros((size, size))
        valid_mask[target_box.to_slices()] = 1
        valid_patches = (
            valid_mask.reshape(PATCH_GRID_SIZE, PATCH_SIZE_PX, PATCH_GRID_SIZE, PATCH_SIZE_PX).mean(axis=(1, 3))[
                PATCHES_BELOW_WATERLINE
            ]
            > 0.9
        )
        if valid_patches.sum() < 4:
            return None
        crop[target_box.to_slices()] = resize_image(
            image[visible_window.to_slices()], int(target_box.width), int(target_box.height)
        )
        tokens = self._backbone.extract_features([crop])[0, 1:]
        patch_logits = np.sort(
            compute_logits(tokens, self._probes.water).reshape(PATCH_GRID_SIZE, PATCH_GRID_SIZE)[
                PATCHES_BELOW_WATERLINE
            ][valid_patches]
        )
        return float(patch_logits[len(patch_logits) // 2 :].mean())  # a reflection or bank may fill the other half
