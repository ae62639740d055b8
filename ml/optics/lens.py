"""Converts between pixels and rays. In camera coordinates, x points right, y down and z forward."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from ml.arrays import FloatArray, normalize_vectors
from ml.errors import BadInputError

LensModel = Literal["pinhole", "fisheye"]
DEFAULT_FOCAL_RATIO = 0.8  # focal length over the longer image side, typical of a phone's main camera
_ASPECT_TOLERANCE = 0.005  # allows for rounding in a resized image's dimensions
_NEWTON_STEPS = 12


class Lens(BaseModel, frozen=True, extra="forbid"):
    """Camera intrinsics and distortion, for images of `width` x `height` pixels."""

    format: Literal[1] = 1
    model: LensModel = "pinhole"
    width: int = Field(gt=0)
    height: int = Field(gt=0)
    fx: FiniteFloat = Field(gt=0)
    fy: FiniteFloat = Field(gt=0)
    cx: FiniteFloat
    cy: FiniteFloat
    distortion: list[FiniteFloat] = Field([], max_length=8)  # k1, k2, p1, p2, k3, k4, k5, k6, as in OpenCV
    error_px: FiniteFloat | None = None  # RMS reprojection error of the calibration
    photos: int | None = None

    @classmethod
    def create_default(cls, width: int, height: int, focal_ratio: float = DEFAULT_FOCAL_RATIO) -> Lens:
        """Return a centered, distortion-free pinhole lens whose focal length is `focal_ratio` times the longer side."""
        focal_px = focal_ratio * max(width, height)
        return cls(width=width, height=height, fx=focal_px, fy=focal_px, cx=width / 2, cy=height / 2)

    def project_rays(self, rays: FloatArray) -> FloatArray:
        """Return the pixel coordinates (..., 2) of `rays` (..., 3)."""
        return np.asarray(
            apply_distortion(project_to_image_plane(rays, self.model), self.distortion) * (self.fx, self.fy)
            + self._principal_point
        )

    def unproject_pixels(self, pixels: FloatArray) -> FloatArray:
        """Return the unit rays (..., 3) through `pixels` (..., 2); NaN where the distortion is not invertible."""
        normalized = _remove_distortion((pixels - self._principal_point) / (self.fx, self.fy), self.distortion)
        radius = np.linalg.norm(normalized, axis=-1, keepdims=True)
        if self.model == "fisheye":
            return np.concatenate([normalized * np.sinc(radius / np.pi), np.cos(radius)], axis=-1)
        return normalize_vectors(np.concatenate([normalized, np.ones_like(radius)], axis=-1))

    def adapt_to_image(self, width: int, height: int, orientation: int = 1) -> Lens:
        """Return this lens rescaled and rotated for an upright image of this size and EXIF `orientation`.

        Raises BadInputError if the aspect ratio differs from the calibration's.
        """
        lens = self
        for _ in range(count_quarter_turns((self.width, self.height), (width, height), orientation)):
            lens = lens._rotate_clockwise()
        scale_x, scale_y = width / lens.width, height / lens.height
        if abs(scale_x / scale_y - 1) > _ASPECT_TOLERANCE:
            raise BadInputError(
                f"The lens was calibrated on {self.width} x {self.height} pictures, "
                f"and this one is {width} x {height}: it is cropped, or from another camera or mode."
            )
        intrinsics = {
            "fx": lens.fx * scale_x,
            "cx": lens.cx * scale_x,
            "fy": lens.fy * scale_y,
            "cy": lens.cy * scale_y,
        }
        return lens.model_copy(update=intrinsics | {"width": width, "height": height})

    @property
    def _principal_point(self) -> FloatArray:
        return np.array([self.cx, self.cy])

    def _rotate_clockwise(self) -> Lens:
        """Return the lens for the image rotated 90 degrees clockwise."""
        k1, k2, p1, p2, *rest = _pad_coefficients(self.distortion)
        swapped = {"width": self.height, "height": self.width, "fx": self.fy, "fy": self.fx}
        return self.model_copy(
            update=swapped | {"cx": self.height - self.cy, "cy": self.cx, "distortion": [k1, k2, p2, -p1, *rest]}
        )


def count_quarter_turns(sensor_size: tuple[int, int], image_size: tuple[int, int], orientation: int) -> int:
    """Return the number of clockwise 90-degree rotations from the sensor to the upright image.

    A rotated image with no EXIF orientation counts as one rotation, which is how phones are usually held.
    """
    if (sensor_size[0] > sensor_size[1]) != (image_size[0] > image_size[1]):
        return 3 if orientation == 8 else 1
    return 2 if orientation == 3 else 0


def project_to_image_plane(rays: FloatArray, model: LensModel) -> FloatArray:
    """Return the undistorted, normalized image coordinates (..., 2) of `rays` (..., 3)."""
    lateral, forward = rays[..., :2], rays[..., 2:]
    if model == "pinhole":
        return np.asarray(lateral / np.maximum(forward, 1e-9))
    radius = np.maximum(np.linalg.norm(lateral, axis=-1, keepdims=True), 1e-12)
    return np.asarray(lateral * np.arctan2(radius, forward) / radius)


def apply_distortion(normalized: FloatArray, distortion: list[float]) -> FloatArray:
    """Return the `normalized` coordinates (..., 2) after OpenCV's rational and tangential distortion."""
    k1, k2, p1, p2, k3, k4, k5, k6 = _pad_coefficients(distortion)
    x, y = normalized[..., 0], normalized[..., 1]
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6))) + 2 * (p1 * y + p2 * x)
    return np.stack([x * radial + p2 * r2, y * radial + p1 * r2], axis=-1)


def _pad_coefficients(distortion: list[float]) -> list[float]:
    return [*distortion, *[0.0] * (8 - len(distortion))]


@np.errstate(all="ignore")
def _remove_distortion(observed: FloatArray, distortion: list[float]) -> FloatArray:
    """Invert `apply_distortion` by Newton's method. Return NaN where it diverges or the mapping folds over."""
    if not any(distortion):
        return observed
    normalized, step = observed.astype(float), 1e-6
    for _ in range(_NEWTON_STEPS):
        predicted = apply_distortion(normalized, distortion)
        (a, c), (b, d) = (
            np.moveaxis(apply_distortion(normalized + delta, distortion) - predicted, -1, 0)
            for delta in np.eye(2) * step
        )
        x, y = np.moveaxis(observed - predicted, -1, 0)
        update = np.stack([d * x - b * y, a * y - c * x], axis=-1) * (step / (a * d - b * c))[..., None]
        normalized += update.clip(-0.3, 0.3)
        if not (np.abs(update) > 1e-9).any():
            break
    is_valid = (
        (np.abs(apply_distortion(normalized, distortion) - observed).max(axis=-1) < 1e-5) & (a * d > b * c) & (a > 0)
    )
    return np.where(is_valid[..., None], normalized, np.nan)
