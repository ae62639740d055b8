"""Procedural background textures for generated scenes.

Float images range from 0 to 1 and are channels-first. Tiles are uint8 and channels-last.
"""

import colorsys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.training.random_sampler import RandomSampler

TILE_SIZE_PX = 256
_NOISE_TILE_SIZE_PX = 1024


def sample_color(
    sampler: RandomSampler, hue: tuple[float, float], saturation: tuple[float, float], value: tuple[float, float]
) -> FloatArray:
    """Return a (3, 1, 1) RGB color, sampled uniformly from the given HSV ranges."""
    rgb = colorsys.hsv_to_rgb(sampler.uniform(*hue) % 1, sampler.uniform(*saturation), sampler.uniform(*value))
    return np.array(rgb, np.float32)[:, None, None]


def sample_rgb(
    sampler: RandomSampler,
    hue: tuple[float, float] = (0, 1),
    saturation: tuple[float, float] = (0, 0.12),
    value: tuple[float, float] = (0, 1),
) -> FloatArray:
    """Return an RGB color from 0 to 255, sampled from the HSV ranges."""
    return sample_color(sampler, hue, saturation, value).ravel() * 255


def sample_earth_color(sampler: RandomSampler, value: tuple[float, float] = (0.2, 0.8)) -> FloatArray:
    """Return a (3, 1, 1) RGB color: usually that of concrete, mud, rust or moss, and occasionally any hue."""
    if sampler(0.15):
        return sample_color(sampler, (0, 1), (0, 0.7), value)
    return sample_color(sampler, (0.03, sampler.choice([0.13, 0.13, 0.3])), (0, sampler.choice([0.2, 0.55])), value)


def blend_linear(
    background: FloatArray | float, foreground: FloatArray | float, alpha: FloatArray | float
) -> FloatArray:
    """Return the linear interpolation from `background` (alpha 0) to `foreground` (alpha 1)."""
    return np.asarray(background + (foreground - background) * alpha)


def compute_ramp(values: FloatArray, width: float) -> FloatArray:
    """Return a linear step from 0 to 1, `width` wide and centered where `values` is zero."""
    return np.asarray((values * (1 / width) + 0.5).clip(0, 1))


@cache
def _generate_noise_tile(roughness: int) -> FloatArray:
    """Return a tile of unit-variance noise, whose spectrum has more high frequencies at higher `roughness`."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(_NOISE_TILE_SIZE_PX), np.fft.fftfreq(_NOISE_TILE_SIZE_PX)))
    spectrum = (frequency**2 + 1 / 48**2) ** -(1.7, 1.0, 0.7)[roughness]
    tile = np.fft.irfft2(
        np.fft.rfft2(np.random.default_rng(roughness).normal(size=(_NOISE_TILE_SIZE_PX,) * 2)) * spectrum
    )
    return np.asarray((tile - tile.mean()) / tile.std(), np.float32)


def _sample_tile(tile: np.ndarray, x: FloatArray, y: FloatArray) -> np.ndarray:
    """Sample `tile` bilinearly at (x, y), with mirrored repetition."""
    max_index = tile.shape[0] - 1  # mirrored at each edge, so that there is no seam
    column, row = (np.abs(values - np.rint(values * (0.5 / max_index)) * (2 * max_index)) for values in (x, y))
    return cv2.remap(tile, column, row, cv2.INTER_LINEAR)


@dataclass(frozen=True)
class NoiseField:
    """A deterministic 2D noise field with unit variance. Call it with x and y coordinate arrays."""

    roughness: int  # 0 is smooth, 2 is gritty
    x_scale: float
    y_scale: float
    origin: tuple[float, float]

    @classmethod
    def create_random(
        cls, sampler: RandomSampler, feature_size: float, roughness: int = 1, stretch: float = 1
    ) -> NoiseField:
        """Return a field with a random origin and the given feature size, elongated along y by `stretch`."""
        origin = (sampler.uniform(0, _NOISE_TILE_SIZE_PX), sampler.uniform(0, _NOISE_TILE_SIZE_PX))
        return cls(roughness, 16 / feature_size, 16 / feature_size / stretch, origin)

    def __call__(self, x: FloatArray, y: FloatArray) -> FloatArray:
        tile = _generate_noise_tile(self.roughness)
        return _sample_tile(tile, x * self.x_scale + self.origin[0], y * self.y_scale + self.origin[1])


def _to_rgb_list(color: FloatArray, gain: float = 1) -> list[float]:
    """Convert a float `color`, times `gain`, to OpenCV's list of values from 0 to 255."""
    return list((color.ravel() * 255 * gain).clip(0, 255).tolist())


def _create_solid_tile(color: FloatArray) -> ImageArray:
    return np.full((TILE_SIZE_PX, TILE_SIZE_PX, 3), _to_rgb_list(color), np.uint8)


def _generate_plaster(sampler: RandomSampler) -> ImageArray:
    """Return a solid tile with up to four cracks."""
    tile = _create_solid_tile(sample_earth_color(sampler, (0.3, 0.9)))
    for _ in range(sampler.randint(0, 4)):  # cracks
        steps = sampler.rng.normal(sampler.rng.normal(0, 5, 2), 4, (25, 2))
        line = steps.cumsum(axis=0) + sampler.rng.uniform(0, TILE_SIZE_PX, 2)
        cv2.polylines(
            tile, [line.astype(np.int32)], False, _to_rgb_list(sample_earth_color(sampler, (0.1, 0.4))), 1, cv2.LINE_AA
        )
    return tile


def _generate_block_grid(
    sampler: RandomSampler,
    width: int,
    height: int,
    block_color: FloatArray,
    joint_color: FloatArray,
    stagger: float,
    gap: float,
) -> ImageArray:
    """Return a tile of rectangular blocks. Odd rows shift by `stagger` widths; `gap` is the relative joint width."""
    tile, color_std = _create_solid_tile(joint_color), sampler.uniform(0.02, 0.25)
    for row, y in enumerate(range(0, TILE_SIZE_PX, height)):
        for x in range(-round(row % 2 * stagger * width), TILE_SIZE_PX, width):
            color = _to_rgb_list(
                block_color + sampler.rng.normal(0, color_std / 12, (3, 1, 1)), 1 + sampler.normal(color_std)
            )
            margin = max(round(gap * min(width, height)), 2)
            cv2.rectangle(tile, (x, y), (x + width - margin, y + height - margin), color, cv2.FILLED)
    return tile


def _generate_masonry(sampler: RandomSampler) -> ImageArray:
    """Return a tile of staggered blocks with random sizes and earth colors."""
    height = sampler.randint(10, 60)
    return _generate_block_grid(
        sampler,
        round(height * sampler.uniform(1.2, 3.5)),
        height,
        sample_earth_color(sampler),
        sample_earth_color(sampler),
        0.5,
        0.1,
    )


def _generate_planks(sampler: RandomSampler) -> ImageArray:
    """Return a tile of vertical or horizontal planks."""
    sides = [sampler.randint(8, 50), TILE_SIZE_PX]
    width, height = sides if sampler(0.6) else sides[::-1]
    return _generate_block_grid(
        sampler, width, height, sample_earth_color(sampler), sample_earth_color(sampler, (0.03, 0.3)), 0, 0.1
    )


def _generate_windows(sampler: RandomSampler) -> ImageArray:
    glass, wall = sample_earth_color(sampler, (0.05, 0.4)), sample_earth_color(sampler, (0.5, 1))
    return _generate_block_grid(
        sampler, sampler.randint(8, 40), sampler.randint(8, 30), glass, wall, 0, sampler.uniform(0.25, 0.6)
    )


def _generate_steps(sampler: RandomSampler) -> ImageArray:
    """Return a tile of horizontal bands that vary in brightness."""
    return _generate_block_grid(
        sampler,
        TILE_SIZE_PX,
        sampler.randint(6, 24),
        sample_earth_color(sampler),
        sample_earth_color(sampler),
        0,
        sampler.uniform(0.1, 0.5),
    )


def _generate_ellipse_pile(
    sampler: RandomSampler,
    palette: list[FloatArray],
    radius_range: tuple[float, float],
    aspect_ratio: float,
    count: int,
) -> ImageArray:
    """Return a tile of `count` overlapping ellipses with shadows, in colors from `palette`."""
    tile, mean_angle, angle_std = (
        _create_solid_tile(palette[0] * 0.3),
        sampler.uniform(50, 130),
        sampler.choice([10, 30, 180]),
    )
    for _ in range(count):
        size, color = sampler.log_uniform(*radius_range), sampler.choice(palette)
        x, y, angle = (
            sampler.uniform(0, TILE_SIZE_PX),
            sampler.uniform(0, TILE_SIZE_PX),
            mean_angle + sampler.normal(angle_std),
        )
        axes, gain = (
            (2 * size, max(2 * size * aspect_ratio * sampler.uniform(0.6, 1.4), 1)),
            sampler.log_uniform(0.45, 1.5),
        )
        cv2.ellipse(tile, ((x + 1, y + 1 + size * aspect_ratio / 3), axes, angle), _to_rgb_list(color, 0.3), cv2.FILLED)
        cv2.ellipse(tile, ((x, y), axes, angle), _to_rgb_list(color, gain), cv2.FILLED, cv2.LINE_AA)
    return tile


def _sample_green_palette(sampler: RandomSampler) -> list[FloatArray]:
    return [sample_color(sampler, (0.08, 0.36), (0.25, 0.8), (0.25, 0.8)) for _ in range(3)]


TEXTURE_GENERATORS: dict[str, Callable[[RandomSampler], ImageArray]] = {
    "plaster": _generate_plaster,
    "masonry": _generate_masonry,
    "planks": _generate_planks,
    "windows": _generate_windows,
    "steps": _generate_steps,
    "foliage": lambda sampler: _generate_ellipse_pile(sampler, _sample_green_palette(sampler), (1.5, 9), 0.55, 2500),
    "grass": lambda sampler: _generate_ellipse_pile(sampler, _sample_green_palette(sampler), (8, 50), 0.04, 1500),
    "gravel": lambda sampler: _generate_ellipse_pile(
        sampler, [sample_earth_color(sampler)] * 3 + [sample_earth_color(sampler)], (1.5, 8), 0.7, 2500
    ),
    "boulders": lambda sampler: _generate_ellipse_pile(
        sampler, [sample_earth_color(sampler)] * 2 + [sample_earth_color(sampler)], (8, 35), 0.7, 300
    ),
    "clutter": lambda sampler: _generate_ellipse_pile(
        sampler, [sample_earth_color(sampler, (0.1, 1)) for _ in range(9)], (3, 70), 0.2, 400
    ),
}


@cache
def generate_tile(family: str, seed: int) -> ImageArray:
    """Return the RGB tile of `family` for `seed`, with warping, stains and fine noise."""
    sampler = RandomSampler(seed, list(TEXTURE_GENERATORS).index(family))
    x, y = np.meshgrid(*[np.arange(TILE_SIZE_PX, dtype=np.float32)] * 2)
    warp_amplitude = sampler.uniform(0, 2)
    warped_coordinates = (values + warp_amplitude * NoiseField.create_random(sampler, 14)(x, y) for values in (x, y))
    tile = _sample_tile(TEXTURE_GENERATORS[family](sampler), *warped_coordinates).transpose(2, 0, 1) / np.float32(255)
    for _ in range(sampler.randint(0, 2)):  # stains, lichen and peeled paint
        stain = NoiseField.create_random(
            sampler, sampler.log_uniform(10, 60), sampler.randint(1, 2), sampler.log_uniform(0.5, 4)
        )(x, y)
        tile = blend_linear(
            tile,
            sample_earth_color(sampler),
            compute_ramp(stain - sampler.uniform(0, 1.5), sampler.log_uniform(0.2, 3)) * sampler.uniform(0.3, 1),
        )
    tile = tile * (
        1 + sampler.uniform(0.02, 0.16) * NoiseField.create_random(sampler, sampler.log_uniform(8, 30), 2)(x, y)
    )
    return np.ascontiguousarray((tile.clip(0, 1) * 255).transpose(1, 2, 0), np.uint8)


@dataclass(frozen=True)
class Texture:
    """A tiled surface. Calling it with x and y (upward) in centimeters returns a channels-first float image."""

    family: str
    seed: int
    px_per_cm: float
    origin: tuple[float, float]

    def __call__(self, x: FloatArray, y: FloatArray) -> FloatArray:
        samples = _sample_tile(
            generate_tile(self.family, self.seed),
            x * self.px_per_cm + self.origin[0],
            self.origin[1] - y * self.px_per_cm,
        )
        return np.ascontiguousarray(samples.transpose(2, 0, 1), np.float32) / 255
