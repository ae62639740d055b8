"""Stains, mud, wet bands and shadows on surfaces that stand in water."""

from dataclasses import dataclass

import numpy as np

from ml.arrays import FloatArray
from ml.training.random_sampler import RandomSampler
from ml.training.textures import NoiseField, blend_linear, compute_ramp, sample_color, sample_earth_color


@dataclass(frozen=True)
class Stain:
    """A layer that covers everything below `height_cm`. Its upper edge resembles a waterline."""

    height_cm: float
    edge_cm: float
    edge_noise_cm: float
    opacity: float
    color: FloatArray
    color_noise: float


@dataclass(frozen=True)
class Weathering:
    """The stains and lighting variations of one surface."""

    stains: list[Stain]
    noise: NoiseField
    wet_cm: float
    wet_darkening: float
    meniscus: float  # the brightness change of the thin line where the water touches
    meniscus_cm: float
    shadow: tuple[float, float, float, float] | None  # height, slope, blur, depth

    @classmethod
    def create_random(cls, sampler: RandomSampler, mud_cm: float) -> Weathering:
        """Return random weathering, with an opaque mud layer up to `mud_cm` if that is not 0."""

        def sample_stain(height: float, edge: float, opacity: float, brightness_range: tuple[float, float]) -> Stain:
            """Return a stain of `height`, `edge` and `opacity`, with its other parameters random."""
            color = (
                sample_earth_color(sampler, brightness_range)
                if sampler(0.8)
                else sample_color(sampler, (0.06, 0.13), (0.5, 0.9), (0.5, 0.9))
            )
            return Stain(
                height,
                edge,
                sampler.log_uniform(0.05, 0.5) * (1 + edge),
                opacity,
                color,
                sampler.log_uniform(0.02, 0.25),
            )

        stains = []
        if sampler(0.55):
            height = sampler.log_uniform(3, 70)
            stains.append(
                sample_stain(height, height * sampler.log_uniform(0.05, 2), sampler.uniform(0.1, 0.65), (0.15, 0.7))
            )
        if mud_cm:
            stains.append(sample_stain(mud_cm, sampler.log_uniform(0.3, 6), sampler.uniform(0.75, 1), (0.15, 0.75)))
        if sampler(0.6 if mud_cm else 0.3):
            height = sampler.uniform(0.1, 0.6) * mud_cm if mud_cm else sampler.log_uniform(0.5, 5)
            stains.append(sample_stain(height, sampler.log_uniform(0.3, 4), sampler.uniform(0.3, 0.9), (0.06, 0.5)))
        shadow = (
            sampler.uniform(-5, 70),
            sampler.normal(0.8),
            sampler.log_uniform(0.5, 15),
            sampler.uniform(-0.5, 0.6),
        )
        return cls(
            stains,
            NoiseField.create_random(
                sampler, sampler.log_uniform(1.5, 8), sampler.randint(1, 2), sampler.log_uniform(0.4, 3)
            ),
            wet_cm=sampler.log_uniform(0.5, 9),
            wet_darkening=sampler.uniform(0.05, 0.4) if sampler(0.5) else 0,
            meniscus=sampler.uniform(-0.6, 0.35) if sampler(0.55) else 0,
            meniscus_cm=sampler.log_uniform(0.15, 0.6),
            shadow=shadow if sampler(0.35) else None,
        )

    def apply_to_surface(self, color: FloatArray, lateral: FloatArray, z: FloatArray) -> FloatArray:
        """Return `color` (3, H, W) weathered at the surface coordinates `lateral` and `z`, in cm."""
        noise = self.noise(lateral, z)
        for stain in self.stains:
            opacity = compute_ramp(stain.height_cm - z + noise * stain.edge_noise_cm, stain.edge_cm) * stain.opacity
            color = blend_linear(color, stain.color * (1 + stain.color_noise * noise), opacity)
        brightness = 1 - self.wet_darkening * compute_ramp(self.wet_cm * (1 + 0.1 * noise) - z, 0.5)
        brightness += self.meniscus * (1 - np.abs(z) * (1 / self.meniscus_cm)).clip(0) * (1 + 0.4 * noise)
        if self.shadow:
            height, slope, blur, depth = self.shadow
            brightness *= 1 - abs(depth) * compute_ramp((height + slope * lateral - z) * (1 if depth > 0 else -1), blur)
        return color * brightness
