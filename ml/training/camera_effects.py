"""Simulates a camera: perspective, lighting, dirt, blur, sharpening, noise, tone curve and JPEG compression."""

import math

import cv2
import numpy as np

from ml.affine_frame import Frame
from ml.arrays import FloatArray, ImageArray
from ml.training.random_sampler import RandomSampler
from ml.training.textures import sample_rgb

_FIELD_PX = 20  # lighting is smooth, so it is computed at this resolution
_X, _Y = np.meshgrid(*[np.linspace(-1, 1, _FIELD_PX, dtype=np.float32)] * 2)


def apply_camera_effects(image: FloatArray, rng: np.random.Generator) -> ImageArray:
    """Return the float RGB `image` (0 to 255) as uint8, after random color, blur, noise, tone and JPEG effects."""
    gray = image.mean(axis=2, keepdims=True)
    image = (gray + (image - gray) * rng.uniform(0.55, 1.2)) * rng.uniform(0.85, 1.2)
    image = np.asarray(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 0.95)), image.dtype)
    if rng.random() < 0.5:
        image += (image - cv2.GaussianBlur(image, (0, 0), 1.5)) * rng.uniform(0, 1)
    image += rng.standard_normal(gray.shape, np.float32) * rng.uniform(0, 4)
    levels = np.linspace(0, 1, 256) ** rng.uniform(0.8, 1.35)
    tone_curve = levels + rng.uniform(0, 0.7) * (levels * levels * (3 - 2 * levels) - levels)
    tone_mapped = (tone_curve * 255).astype(np.uint8)[image.clip(0, 255).astype(np.uint8)]
    _, jpeg = cv2.imencode(".jpg", tone_mapped[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), np.uint8)


def jitter_colors(image: np.ndarray, sampler: RandomSampler) -> ImageArray:
    """Return `image` with random saturation, channel mixing and gamma, to simulate another camera."""
    desaturation = sampler.choice([0, 0, 0, 0, 0.5, 1, -0.4])
    color_matrix = np.eye(3) + (1 / 3 - np.eye(3)) * desaturation + sampler.rng.normal(0, 0.025, (3, 3)) * sampler(0.5)
    gamma_table = (np.linspace(0, 1, 256) ** sampler.log_uniform(0.7, 1.35) * 255).astype(np.uint8)
    return np.asarray(cv2.LUT(cv2.transform(image, color_matrix), gamma_table), np.uint8)


def sample_tilt_homography(tilt_deg: float, distance: float, sampler: RandomSampler) -> FloatArray:
    """Return the 3x3 homography of a plane through the origin, viewed up to `tilt_deg` off its normal."""
    tilt, axis = math.radians(tilt_deg) * sampler.uniform(0, 1) ** 1.5, Frame.from_size((0, 0), 1, 1)
    rotation = axis.make_subframe(angle=sampler.uniform(0, 2 * math.pi)).matrix
    return np.asarray(rotation @ [(math.cos(tilt), 0, 0), (0, 1, 0), (math.sin(tilt) / distance, 0, 1)] @ rotation.T)


def simulate_exposure(
    image: ImageArray, detail_px: float, augmentation_strength: float, sampler: RandomSampler
) -> ImageArray:
    """Return `image` with random lighting, dirt, blur and sensor effects.

    Dirt and blur scale with `detail_px`, the size of the feature to be read, such as a digit.
    """
    height, width = image.shape[:2]
    gain, veil = (cv2.resize(field, (width, height)) for field in _sample_lighting(augmentation_strength, sampler))
    if sampler(0.45 * augmentation_strength):
        image = _add_dirt(image, detail_px, sampler)
    exposed_image = image * gain + veil
    if sampler(0.45):
        exposed_image = cv2.GaussianBlur(
            exposed_image, (0, 0), detail_px * sampler.log_uniform(0.015, 0.02 + 0.08 * augmentation_strength)
        )
    elif sampler(0.3):
        exposed_image = cv2.filter2D(
            exposed_image,
            -1,
            _sample_motion_kernel(detail_px * sampler.log_uniform(0.08, 0.1 + 0.25 * augmentation_strength), sampler),
        )
    return apply_camera_effects(np.asarray(exposed_image), sampler.rng)


def _sample_lighting(augmentation_strength: float, sampler: RandomSampler) -> tuple[FloatArray, FloatArray]:
    """Return the per-pixel RGB gain and the additive haze of the glass, each of shape (_FIELD_PX, _FIELD_PX, 3)."""

    def sample_gradient() -> FloatArray:
        angle = sampler.uniform(0, 6.3)
        return math.cos(angle) * _X + math.sin(angle) * _Y + sampler.normal(0.5)

    def sample_spot(size: float) -> FloatArray:
        x, y = (_X - sampler.uniform(-1, 1)) / size, (_Y - sampler.uniform(-1, 1)) / size / sampler.log_uniform(0.5, 3)
        return np.asarray(np.exp(-x * x - y * y))

    gain, veil = np.exp(sample_gradient() * sampler.uniform(0, 0.45)), np.full_like(_X, sampler.uniform(0, 0.12))
    if sampler(0.25):  # the edge of a shadow
        gain *= 1 - sampler.uniform(0.2, 0.3 + 0.4 * augmentation_strength) * (
            sample_gradient() * sampler.log_uniform(2, 20)
        ).clip(0, 1)
    if sampler(0.35):  # fog, dust or a reflection
        veil += (
            augmentation_strength
            * sampler.uniform(0.1, 0.6)
            * (sample_gradient() * sampler.log_uniform(0.3, 10) + 0.7).clip(0.3 * sampler(0.5), 1)
        )
    flash = (
        sample_spot(sampler.log_uniform(0.08, 0.5)) * augmentation_strength * sampler.uniform(0.2, 1.1) * sampler(0.25)
    )
    level = sampler.choice(
        [sampler.uniform(0.8, 1.25)] * 3 + [sampler.log_uniform(1 - 0.75 * augmentation_strength, 1)]
    )
    cast = (
        sample_rgb(sampler, sampler.choice([(-0.05, 0.17), (0, 1)]), (0, sampler.choice([0.12, 0.25, 0.55])), (1, 1))
        * level
    )
    haze = (veil * sampler.uniform(0.55, 1))[..., None] * cast + flash[..., None] * sample_rgb(
        sampler, value=(1, 1)
    ) * level
    return ((gain * (1 - veil))[..., None] * (cast / 255)).astype(np.float32), haze.astype(np.float32)


def _add_dirt(image: ImageArray, detail_px: float, sampler: RandomSampler) -> ImageArray:
    """Return a copy of `image` with specks, paint drops and scratches."""
    dirty, size = image.copy(), np.array(image.shape[1::-1])
    color = sample_rgb(sampler, (0.03, 0.15), (0, 0.5)).tolist()
    count = min(int(size.prod() / detail_px**2 * sampler.log_uniform(0.2, 5)), 120)
    for x, y in (sampler.rng.random((count, 2)) * size).astype(int).tolist():
        cv2.circle(dirty, (x, y), int(detail_px * sampler.uniform(0, 1) ** 4 * 0.14), color, cv2.FILLED, cv2.LINE_AA)
    for _ in range(sampler.choice([0, 0, 2, 6])):
        line = sampler.rng.random(2) * size + sampler.rng.normal(0, detail_px, (3, 2)).cumsum(axis=0)
        cv2.polylines(dirty, [line.astype(np.int32)], False, sample_rgb(sampler).tolist(), 1, cv2.LINE_AA)
    strength = sampler.uniform(0.3, 1)
    return np.asarray(cv2.addWeighted(dirty, strength, image, 1 - strength, 0), np.uint8)


def _sample_motion_kernel(length_px: float, sampler: RandomSampler) -> FloatArray:
    """Return a normalized motion-blur kernel of `length_px` in a random direction."""
    radius, angle = math.ceil(length_px / 2), sampler.uniform(0, math.pi)
    kernel = np.zeros((2 * radius + 1,) * 2, np.uint8)
    end = length_px / 2 * np.array([math.cos(angle), math.sin(angle)])
    cv2.line(kernel, np.rint(radius - end).astype(int).tolist(), np.rint(radius + end).astype(int).tolist(), (255,))
    return np.asarray(kernel / kernel.sum(), np.float32)
