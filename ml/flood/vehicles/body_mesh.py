"""Loft a vehicle's shell through horizontal contours: one rounded rectangle at each height."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ml.arrays import FloatArray, ImageArray
from ml.flood.render.mesh import Patch, build_grid_patch, compute_grid_normals
from ml.flood.vehicles.body_types import Body

RINGS_PER_STEP = 4
END_POINT_COUNT = 10
SIDE_POINT_COUNT = 70


@dataclass(frozen=True)
class Contours:
    """The shell's horizontal cross-sections in meters, with one array element per height `z`."""

    z: FloatArray
    front_x: FloatArray
    rear_x: FloatArray
    half_width: FloatArray
    front_bulge: FloatArray  # how far the center of the front protrudes beyond its corners
    rear_bulge: FloatArray

    def get_flank_extent(self, z: float) -> tuple[float, float]:
        """Return the front and rear x coordinates of the vehicle's flank at height `z`."""
        front = np.interp(z, self.z, self.front_x - self.front_bulge)
        return float(front), float(np.interp(z, self.z, self.rear_x + self.rear_bulge))


def sample_contours(body: Body, rng: np.random.Generator) -> Contours:
    """Return the cross-sections of `body`, interpolated and smoothed between randomized key contours."""
    front, rear, roundness = body.length / 2, -body.length / 2, 1 - body.boxiness
    cowl, deck = front - body.bonnet, rear + body.deck
    roof_front, roof_rear = cowl - body.windscreen, deck + body.rear_window
    roof = roof_front - roof_rear
    crown = 0.055 + 0.045 * roundness
    lean = 0.05 if body.kind in ("bus", "lorry") else 0.13 + 0.1 * roundness + rng.uniform(0, 0.04)
    nose_setback = min(body.bonnet * 0.5, 0.1 + 0.16 * roundness)
    tail_setback = min(body.deck * 0.5, 0.04 + 0.05 * roundness)
    ledge = rng.uniform(0, 0.05)
    bumper = body.clearance + 0.58 * (body.nose - body.clearance)
    hood = body.belt - body.nose
    glass = body.height - crown - body.belt
    bulge = 0.16 + 0.3 * roundness
    glass_bulge = min(0.16 + 0.16 * roundness, roof / 4)
    glass_base_x = cowl - 0.06 * body.windscreen, deck + 0.07 * body.rear_window
    glass_mid_x = cowl - 0.55 * body.windscreen, deck + 0.55 * body.rear_window
    glass_mid_z = body.belt + (0.55 + 0.09 * roundness) * glass
    # z, front x, rear x, inset of the flank, front bulge, rear bulge
    key_contours = np.array(
        [
            (body.clearance, front - 0.08, rear + 0.25, 0.07, bulge, bulge * 0.7),
            (body.clearance + 0.11, front - 0.02, rear + 0.03, 0.025, bulge, bulge * 0.7),
            (bumper, front, rear, 0, bulge, bulge * 0.7),
            (bumper + 0.03, front - min(ledge, nose_setback), rear + min(ledge, tail_setback), 0, bulge, bulge * 0.7),
            (body.nose - 0.05, front - nose_setback * 0.6, rear + tail_setback * 0.7, 0.003, bulge, bulge * 0.7),
            (body.nose, front - nose_setback, rear + tail_setback * 0.8, 0.008, bulge, bulge * 0.7),
            (body.nose + 0.62 * hood, front - body.bonnet * 0.58, rear + tail_setback, 0.025, bulge, bulge * 0.7),
            (body.belt - 0.025, cowl + body.bonnet * 0.1, rear + tail_setback * 1.6, 0.045, glass_bulge, bulge * 0.6),
            (body.belt, cowl, deck, 0.07, glass_bulge, glass_bulge * 0.6),
            (body.belt + 0.03, *glass_base_x, 0.08, glass_bulge, glass_bulge * 0.6),
            (glass_mid_z, *glass_mid_x, 0.07 + 0.5 * lean, glass_bulge * 0.85, glass_bulge * 0.5),
            (body.height - crown, roof_front, roof_rear, 0.07 + lean, glass_bulge * 0.6, glass_bulge * 0.4),
            (body.height - crown * 0.35, roof_front - 0.12 * roof, roof_rear + 0.12 * roof, 0.17 + lean, 0.1, 0.1),
            (body.height, roof_front - 0.4 * roof, roof_rear + 0.5 * roof, body.width / 2 - 0.01, 0.01, 0.01),
        ]
    )  # fmt: skip
    key_positions = np.arange((len(key_contours) - 1) * RINGS_PER_STEP + 1) / RINGS_PER_STEP
    rings = np.stack([np.interp(key_positions, np.arange(len(key_contours)), column) for column in key_contours.T])
    rings[:, 1:-1] = gaussian_filter1d(rings, 0.6 + 0.9 * roundness, axis=1, mode="nearest")[:, 1:-1]
    z, front_x, rear_x, inset, front_bulge, rear_bulge = rings
    return Contours(z, front_x, rear_x, body.width / 2 - inset, front_bulge, rear_bulge)


def loft_shell(body: Body, contours: Contours, textures: tuple[ImageArray, ImageArray, ImageArray]) -> list[Patch]:
    """Return the shell's six patches, left then right. `textures` are the front, side and rear."""
    angles = np.linspace(0, np.pi / 2, END_POINT_COUNT)
    corner_y, corner_x = np.sin(angles) ** 0.75, np.cos(angles).clip(0) ** 0.75
    nose = (contours.front_x - contours.front_bulge)[:, None] + np.outer(contours.front_bulge, corner_x)
    tail = (contours.rear_x + contours.rear_bulge)[:, None] - np.outer(contours.rear_bulge, corner_x[::-1])
    flank = np.linspace(nose[:, -1], tail[:, 0], SIDE_POINT_COUNT, axis=1)[:, 1:-1]
    x = np.hstack([nose, flank, tail])
    width_fraction = np.concatenate([corner_y, np.ones(SIDE_POINT_COUNT - 2), corner_y[::-1]])
    taper = 1 - (0.03 + 0.07 * (1 - body.boxiness)) * np.abs(2 * x / body.length) ** 3
    y = np.outer(contours.half_width, width_fraction) * taper
    z = np.repeat(contours.z[:, None], x.shape[1], axis=1)
    rise = (
        body.wedge
        * (0.25 - x / body.length).clip(0)
        * np.interp(z, (body.clearance, body.belt, body.height), (0, 1, 0))
    )
    for lift, overhang in ((body.front_lift, x - body.axles_x[0]), (body.rear_lift, body.axles_x[1] - x)):
        rise += (
            lift * ((overhang - body.arch_radius) / 0.3).clip(0, 1) * np.interp(z, (body.clearance, body.belt), (1, 0))
        )
    normals = compute_grid_normals(np.dstack([x, y, z + rise]))
    for axle in body.axles_x:
        arch_height_squared = body.arch_radius**2 - (x - axle) ** 2
        arch = np.minimum(body.wheel / 2 + np.sqrt(arch_height_squared.clip(0)), body.belt - 0.1)
        z = np.where(arch_height_squared > 0, np.maximum(z, arch), z)
    points = np.dstack([x, y, z + rise])
    v = (1 - z / body.height).clip(0, 0.999)
    end_uv = np.dstack([np.broadcast_to(width_fraction * 0.999, x.shape), v])
    side_uv = np.dstack([x / body.length + 0.5, v])
    parts = np.s_[:, :END_POINT_COUNT], np.s_[:, END_POINT_COUNT - 1 : 1 - END_POINT_COUNT], np.s_[:, -END_POINT_COUNT:]
    left = [
        build_grid_patch(points[part], texture, uv[part], normals[part])
        for part, texture, uv in zip(parts, textures, (end_uv, side_uv, end_uv), strict=True)
    ]
    return left + [patch.mirror_y() for patch in left]
