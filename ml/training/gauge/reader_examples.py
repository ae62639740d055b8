"""Training examples for the staff reader: strips misaligned like detector output, with per-row targets."""

import math

import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.gauge.reader_network import ROW_STEP, TENTH_ROWS, Zone
from ml.gauge.schema import NO_DIGIT
from ml.gauge.strip import BAND_COLUMNS, COLUMNS, OUTSIDE_COLOR, Axis, Strip
from ml.gauge.styles import STYLES
from ml.geometry import Box, apply_homography
from ml.training.camera_effects import jitter_colors
from ml.training.gauge.scene import PostGroundTruth
from ml.training.gauge.scene_config import SceneRanges
from ml.training.gauge.training_config import generate_training_scene
from ml.training.random_sampler import RandomSampler
from ml.training.textures import Texture
from ml.training.trainer import Example

STRIP_ROWS = 256
STRIPS_PER_SCENE = 4
IGNORE_INDEX = -100  # the target that PyTorch's cross entropy ignores


def generate_reader_examples(ranges: SceneRanges, sampler: RandomSampler) -> list[Example]:
    """Render one scene and return STRIPS_PER_SCENE examples from it."""
    axes: list[Axis] = []

    def select_window(truth: PostGroundTruth, sampler: RandomSampler) -> Box:
        """Sample the strips first, and return their bounding box, so that nothing else is rendered."""
        planned_axes = _sample_axes(truth, sampler)
        corners = np.concatenate([axis.scale_width(COLUMNS / BAND_COLUMNS).get_corners() for axis in planned_axes])
        window = Box(*np.floor(corners.min(axis=0)) - 2, *np.ceil(corners.max(axis=0)) + 2)
        axes.extend(
            axis.apply_homography(np.array([[1, 0, -window.x0], [0, 1, -window.y0], [0, 0, 1]]))
            for axis in planned_axes
        )
        return window

    scene = generate_training_scene(ranges, select_window, sampler, crowded=False)
    return [_build_example(scene.image, scene.posts[0], Strip(axis, STRIP_ROWS), sampler) for axis in axes]


def _sample_axes(truth: PostGroundTruth, sampler: RandomSampler) -> list[Axis]:
    """Return strip axes at a random scale, most of which include the waterline."""
    tenth_cm = truth.design.tenth_cm if truth.design else sampler.log_uniform(5, 15)
    tenth_rows = sampler.log_uniform(24, 37) if sampler(0.7) else sampler.log_uniform(9, 64)
    span_cm = min(STRIP_ROWS / tenth_rows * tenth_cm, 1.6 * truth.top_cm + 70)
    submerged_fraction = sampler.uniform(0.15, 0.55) if sampler(0.86) else sampler.uniform(-0.4, 1.2)
    axes = []
    for _ in range(STRIPS_PER_SCENE):
        span = span_cm * sampler.log_uniform(0.88, 1.12)
        low = truth.base_cm - span * (submerged_fraction + sampler.normal(0.06))
        axes.append(_sample_jittered_axis(truth, np.array([min(low + span, truth.top_cm + 0.6 * span), low]), sampler))
    return axes


def _sample_jittered_axis(truth: PostGroundTruth, z: FloatArray, sampler: RandomSampler) -> Axis:
    """Return the staff's axis between the two heights `z`, with random errors in position and width."""
    jitter_std = sampler.choice([0.07, 0.07, 0.12, 0.25])
    widths = (
        truth.compute_band_width(z)
        * math.exp(sampler.normal(jitter_std))
        * (sampler.uniform(1, 1.9) if sampler(0.3) else 1)
    )
    widths = (widths if sampler(0.5) else np.full(2, widths.mean())) * np.exp(sampler.rng.normal(0, 0.04, 2))
    ends = truth.project_center(z)
    ends[:, 0] += (sampler.rng.normal(0, jitter_std, 2) * widths).clip(-0.45 * widths, 0.45 * widths)
    return Axis(tuple(ends[0]), tuple(ends[1]), *widths)


def _build_example(scene_image: ImageArray, truth: PostGroundTruth, strip: Strip, sampler: RandomSampler) -> Example:
    """Return the augmented strip image and a target for each of the reader's outputs."""
    z = np.linspace(truth.top_cm + 150, -150, 240)
    z = z[np.stack([0 * z, z, 1 + 0 * z], axis=1) @ truth.to_photo[2] > 20]  # in front of the camera
    # Keep only points near the strip: farther out, its homography changes sign.
    z = z[np.abs(strip.axis.project_points(truth.project_center(z)) / strip.axis.length - 0.5) < 0.8]
    center_columns, center_rows = apply_homography(np.linalg.inv(strip.to_photo), truth.project_center(z)).T
    waterline_row = float(np.interp(-truth.base_cm, -z, center_rows))
    image, visible_rows = _augment_strip(strip.extract_image(scene_image), waterline_row, sampler)

    rows = (np.arange(STRIP_ROWS // ROW_STEP) + 0.5) * ROW_STEP
    heights = np.interp(rows, center_rows, z)
    design, tenth_cm = truth.design, truth.design.tenth_cm if truth.design else 10
    zone = np.where(
        (heights < truth.top_cm) & (heights > truth.bottom_cm) & (design is not None), Zone.SCALE, Zone.OTHER
    )
    zone[rows > waterline_row] = Zone.WATER if truth.ground_cm is None else Zone.GROUND
    zone[(rows < visible_rows[0]) | (rows > visible_rows[1])] = Zone.OTHER
    angle = 2 * np.pi * (heights + truth.level_cm) / tenth_cm
    strip_px = np.hypot(
        *(strip.to_image_points(rows, COLUMNS / 2 + 0.5) - strip.to_image_points(rows, COLUMNS / 2 - 0.5)).T
    )
    band = [
        (np.interp(rows, center_rows, center_columns) - COLUMNS / 2) / BAND_COLUMNS,
        np.log(truth.compute_band_width(heights) / strip_px / BAND_COLUMNS),
    ]

    numeral, digits = np.zeros(len(rows)), np.full((3, len(rows)), IGNORE_INDEX)
    for printed_numeral in truth.numerals:
        height = printed_numeral.height_cm - truth.level_cm
        row = np.interp(-height, -z, center_rows)
        if truth.bottom_cm < height < truth.top_cm and visible_rows[0] < row < visible_rows[1]:
            numeral = np.maximum(numeral, np.exp(-0.5 * ((rows - row) / 3) ** 2))
            digit_classes = [
                NO_DIGIT if digit is None else digit
                for digit in (printed_numeral.tenths, printed_numeral.ones, printed_numeral.tens)
            ]
            digits[:, np.abs(rows - row) < 3.5] = np.array(digit_classes)[:, None]

    waterline_target = np.zeros((2, STRIP_ROWS))
    if visible_rows[0] + 3 < waterline_row < visible_rows[1] - 0.7:
        gaussian = np.exp(-0.5 * ((np.arange(STRIP_ROWS) + 0.5 - waterline_row) / 0.7) ** 2)
        waterline_target[int(truth.ground_cm is not None)] = gaussian / gaussian.sum()
    float_targets = {
        "phase": np.array([np.cos(angle), np.sin(angle)]),
        "log_tenth": np.log(tenth_cm * ROW_STEP / np.abs(np.gradient(heights)).clip(1e-3) / TENTH_ROWS)[None],
        "band": np.array(band),
        "numeral": numeral[None],
        "waterline": waterline_target,
    }
    style = np.where(zone == Zone.SCALE, list(STYLES).index(design.style) if design else 0, IGNORE_INDEX)
    return {"strip": image, "zone": zone, "style": style, "digits": digits} | {
        name: values.astype(np.float32) for name, values in float_targets.items()
    }


def _augment_strip(
    image: ImageArray, waterline_row: float, sampler: RandomSampler
) -> tuple[ImageArray, tuple[int, int]]:
    """Apply color jitter and simulated photo edges. Return the image and the range of rows still visible."""
    image = jitter_colors(image, sampler)
    first_row, last_row = sampler.randint(0, max(int(waterline_row) - 50, 0)) * sampler(0.15), STRIP_ROWS
    if sampler(0.32):
        last_row = int(
            np.clip(
                waterline_row + (sampler.log_uniform(2, 130) if sampler(0.75) else -sampler.uniform(0, 40)),
                30,
                STRIP_ROWS,
            )
        )
        # Some cameras stack a second lens's image below the first.
        has_second_image = last_row > waterline_row + 12 and sampler(0.45)
        cropped_mask = np.arange(STRIP_ROWS)[:, None] >= last_row + sampler.normal(0.06) * (
            np.arange(COLUMNS) - COLUMNS / 2
        )
        image[cropped_mask] = _generate_unrelated_image(sampler)[cropped_mask] if has_second_image else OUTSIDE_COLOR
    image[: min(first_row, STRIP_ROWS - 60)] = OUTSIDE_COLOR
    if sampler(0.1):
        image[:, sampler.choice([np.s_[: sampler.randint(1, 13)], np.s_[-sampler.randint(1, 13) :]])] = OUTSIDE_COLOR
    return image, (min(first_row, STRIP_ROWS - 60), last_row)


def _generate_unrelated_image(sampler: RandomSampler) -> ImageArray:
    """Return a random uint8 texture of the strip's size, to simulate a second lens's image."""
    texture = Texture(
        sampler.choice(("foliage", "grass", "gravel", "clutter")),
        sampler.randint(0, 99),
        sampler.log_uniform(0.5, 3),
        (0, 0),
    )
    columns, rows = np.meshgrid(np.arange(COLUMNS, dtype=np.float32), np.arange(STRIP_ROWS, dtype=np.float32))
    color = texture(columns, rows * sampler.log_uniform(0.3, 1)) * sampler.log_uniform(0.8, 2.5) + sampler.uniform(
        0, 0.5
    )
    return np.asarray(color.clip(0, 1).transpose(1, 2, 0) * 255, np.uint8)
