"""Lighting, and the panorama of sky, trees and houses that paint and water reflect."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ml.arrays import FloatArray, normalize_vectors
from ml.flood.render.noise import sample_noise, sample_texture

WIDTH_PX, HEIGHT_PX = 2048, 384
TOP_SLOPE = 1.1  # the panorama's height over its radius; rays above it sample the top row


@dataclass(frozen=True)
class Environment:
    """The lighting and a cylindrical background panorama around the origin."""

    panorama: FloatArray
    radius_m: float
    rotation_revolutions: float
    sun: FloatArray  # direction times strength
    ambient: FloatArray  # color of the light

    def sample_panorama(self, origins: FloatArray, directions: FloatArray) -> FloatArray:
        """Return the linear color (n, 3) where each ray meets the panorama."""
        ray_length = self.compute_panorama_distance(origins, directions)
        x, y, z = (origins + directions * ray_length[:, None]).T
        column = ((np.arctan2(y, x) / (2 * np.pi) + self.rotation_revolutions) % 1) * WIDTH_PX
        row = (1 - z / (self.radius_m * TOP_SLOPE)) * HEIGHT_PX
        return sample_texture(self.panorama, column, row.clip(0, HEIGHT_PX - 1)) * self.ambient

    def compute_panorama_distance(self, origins: FloatArray, directions: FloatArray) -> FloatArray:
        """Return the distance in meters along each ray to the panorama."""
        (x, y), (dx, dy) = origins.T[:2], directions.T[:2]
        a, b, c = np.maximum(dx * dx + dy * dy, 1e-6), x * dx + y * dy, x * x + y * y - self.radius_m**2
        return np.asarray((np.sqrt(np.maximum(b * b - a * c, 0)) - b) / a)


def sample_daylight_environment(rng: np.random.Generator, radius_m: float, panorama_count: int = 24) -> Environment:
    """Return random daylight, with one of `panorama_count` panoramas at `radius_m`."""
    strength = rng.uniform(0.4, 1.1) if rng.random() < 0.3 else rng.uniform(0, 0.25)
    sun = normalize_vectors(np.array([*rng.normal(size=2), rng.uniform(0.6, 2)])) * strength
    ambient = rng.uniform(0.95, 1.05, 3) * (1.05 - 0.35 * strength)
    panorama = _generate_panorama(int(rng.integers(panorama_count)))
    return Environment(panorama, radius_m, rng.uniform(), sun.astype(np.float32), ambient.astype(np.float32))


@lru_cache(maxsize=24)
def _generate_panorama(seed: int) -> FloatArray:
    """Return a panorama of sky, houses and trees in linear color, shape (HEIGHT_PX, WIDTH_PX, 3)."""
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(np.arange(WIDTH_PX, dtype=np.float32), np.arange(HEIGHT_PX, dtype=np.float32))
    x += 977 * seed
    cloud = (sample_noise(x, y * 3, 128)[..., :1] * 0.3 + rng.uniform(0.3, 1.3)).clip(0, 1)
    image = np.asarray(cloud * np.array([232, 234, 238]) + (1 - cloud) * np.array([135, 175, 225]), np.uint8)
    leaves, height_scale = sample_noise(x, y, 4), rng.uniform(0.5, 1.6)
    for _ in range(rng.integers(8, 50)):
        _draw_house(image, rng, height_scale)
    crowns = np.zeros((HEIGHT_PX, WIDTH_PX), np.uint8)
    for _ in range(rng.integers(10, 140)):
        left, radius = int(rng.integers(WIDTH_PX)), int(rng.uniform(8, 38) * height_scale)
        top = HEIGHT_PX - int(radius * rng.uniform(0.2, 2.2))
        cv2.line(image, (left, top), (left, HEIGHT_PX), (58, 48, 40), max(radius // 12, 1))
        cv2.circle(crowns, (left, top), radius, (255,), cv2.FILLED)
    crown = cv2.blur(crowns, (15, 15)) / 255 + 0.22 * leaves[..., 0] > 0.68
    green = np.array([62, 82, 48]) * rng.uniform(0.7, 1.3, 3) ** 0.5
    brightness = 1 + 0.25 * leaves[..., 1:2] + 0.22 * sample_noise(x, y, 24)[..., 2:3]
    shaded = np.where(crown[..., None], green * brightness, image * (1 + 0.03 * leaves[..., 2:3]))
    return np.asarray((shaded.clip(0, 255) / 255) ** 2.2 * 1.15, np.float32)


def _draw_house(image: np.ndarray, rng: np.random.Generator, height_scale: float) -> None:
    """Draw a random house on `image`, in place."""
    left, width = int(rng.integers(WIDTH_PX)), int(rng.uniform(40, 170))
    top = HEIGHT_PX - int(rng.uniform(18, 95) * height_scale)
    tints = [(1, 1, 0.97), (1, 0.93, 0.8), (0.85, 0.55, 0.45), (0.85, 0.9, 1)]
    wall = np.array(tints[rng.integers(4)]) * rng.uniform(90, 225)
    cv2.rectangle(image, (left, top), (left + width, HEIGHT_PX), wall.tolist(), cv2.FILLED)
    eaves = [(left - 4, top), (left + 12, top - 14), (left + width - 12, top - 14), (left + width + 4, top)]
    cv2.fillPoly(image, [np.array(eaves, np.int32)], (rng.uniform(50, 110) * np.array([1.15, 0.95, 0.9])).tolist())
    pitch = int(rng.integers(14, 30))
    for row in range(top + 6, HEIGHT_PX - 8, pitch + 4):
        for column in range(left + 6, left + width - 12, pitch):
            pane = (rng.uniform(25, 100) * np.array([0.9, 1, 1.1])).tolist()
            cv2.rectangle(image, (column, row), (column + pitch // 2, row + pitch // 2 + 2), pane, cv2.FILLED)
    if rng.random() < 0.4:
        sign = rng.integers(20, 230, 3).tolist()
        cv2.rectangle(image, (left, HEIGHT_PX - 36), (left + width // 2, HEIGHT_PX - 28), sign, cv2.FILLED)
