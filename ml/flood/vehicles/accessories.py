"""Parts attached to a vehicle's shell: wheels, mirrors, seats, racks and loads."""

import numpy as np

from ml.arrays import ImageArray
from ml.flood.render.mesh import Material, Patch, build_grid_patch, build_superellipsoid, make_solid_texture
from ml.flood.vehicles.body_mesh import Contours
from ml.flood.vehicles.body_types import COMMERCIAL_TYPES, Body
from ml.flood.vehicles.texture_canvas import BLACK, PAINT, PLASTIC, Texel, TextureCanvas, make_gray_texel


def build_fittings(body: Body, contours: Contours, rng: np.random.Generator) -> list[Patch]:
    """Return the wheels, mirrors, seats, roof rails, chassis and accessories of `body`."""
    wheel, half_width = _build_wheel(body, rng), body.width / 2
    cowl, cabin_rear = contours.get_flank_extent(body.belt + 0.05)
    mirror_scale = 1.5 if body.kind in COMMERCIAL_TYPES else 1.0
    seat = _make_texel_texture(make_gray_texel(rng.uniform(20, 110)))
    left_parts = [wheel.translate_vertices((x, half_width - 0.025, body.wheel / 2)) for x in body.axles_x]
    left_parts.append(
        build_superellipsoid(
            (cowl - 0.22, half_width + 0.04, body.belt + 0.07 * mirror_scale),
            (0.05, 0.11, 0.062 * mirror_scale),
            _make_texel_texture(PAINT if rng.random() < 0.6 else BLACK),
            0.4,
        )
    )
    for x in np.arange(cowl - 1.15, cabin_rear + 0.1, -0.9)[:2]:
        left_parts.append(build_superellipsoid((x, half_width * 0.42, body.belt - 0.05), (0.09, 0.24, 0.18), seat, 0.4))
        left_parts.append(
            build_superellipsoid((x - 0.06, half_width * 0.42, body.belt + 0.2), (0.05, 0.12, 0.09), seat, 0.4)
        )
    roof_front, roof_rear = contours.get_flank_extent(body.height - 0.05)
    roof_x, roof_half_length = (roof_front + roof_rear) / 2, (roof_front - roof_rear) / 2
    if body.kind in ("suv", "estate", "minivan") and rng.random() < 0.6:
        rail = _make_texel_texture(make_gray_texel(int(rng.choice([25, 170]))))
        left_parts.append(
            build_superellipsoid(
                (roof_x - 0.1, half_width - 0.33, body.height - 0.01), (roof_half_length * 0.85, 0.02, 0.03), rail, 0.6
            )
        )
    floor, top = body.clearance - 0.01, min(body.nose, body.belt - 0.13) - 0.03
    chassis_half_length = (body.length - body.front_overhang - body.rear_overhang) / 2 + body.arch_radius
    chassis = (sum(body.axles_x) / 2, 0, (floor + top) / 2), (chassis_half_length, half_width - 0.2, (top - floor) / 2)
    center_parts = [
        build_superellipsoid(*chassis, _make_texel_texture(BLACK), 0.92),
        *_build_accessories(body, roof_x, roof_half_length, rng),
    ]
    center_parts.append(
        build_superellipsoid(
            (body.axles_x[1], 0, body.wheel / 2), (0.12, half_width - 0.2, 0.07), _make_texel_texture(BLACK), 0.3
        )
    )
    return left_parts + [patch.mirror_y() for patch in left_parts] + center_parts


def _build_accessories(body: Body, roof_x: float, roof_half_length: float, rng: np.random.Generator) -> list[Patch]:
    """Return at most one random accessory: a load, spare wheel, taxi sign, roof box, spoiler or sunroof."""
    rear, half_width, random_value = -body.length / 2, body.width / 2, rng.random()
    if body.kind == "lorry" or (body.kind == "pickup" and random_value < 0.15):
        floor = body.wheel + 0.15 if body.kind == "lorry" else body.belt - 0.05
        top = body.height + (rng.uniform(-0.5, 0.6) if body.kind == "lorry" else 0)
        load = _make_texel_texture(PAINT if rng.random() < 0.5 else make_gray_texel(rng.uniform(120, 240)))
        size = (body.deck / 2 - 0.02, half_width + (0.03 if body.kind == "lorry" else -0.07), (top - floor) / 2)
        return [build_superellipsoid((rear + body.deck / 2 - 0.02, 0, (floor + top) / 2), size, load, 0.93)]
    if body.kind == "suv" and random_value < 0.2:
        return [
            build_superellipsoid(
                (rear - 0.05, -0.1, body.belt - 0.18), (0.14, 0.36, 0.36), _make_texel_texture(PLASTIC), 0.15
            )
        ]
    if body.kind == "sedan" and random_value < 0.08:
        return [
            build_superellipsoid(
                (roof_x, 0, body.height + 0.05), (0.07, 0.2, 0.06), make_solid_texture((235, 220, 150)), 0.6
            )
        ]
    if 0.2 < random_value < 0.25:  # a light bar, a roof box or a load
        size = rng.uniform((0.12, 0.3, 0.05), (0.8, 0.6, 0.15)).tolist()
        return [
            build_superellipsoid(
                (roof_x, 0, body.height + size[2]), size, make_solid_texture(rng.integers(20, 200, 3).tolist()), 0.6
            )
        ]
    if body.kind in ("hatchback", "suv") and 0.3 < random_value < 0.6:
        spoiler = (roof_x - roof_half_length - 0.16, 0, body.height - 0.08), (0.17, half_width - 0.3, 0.025)
        return [build_superellipsoid(*spoiler, _make_texel_texture(PAINT), 0.6)]
    if body.kind in ("sedan", "hatchback", "suv", "estate") and random_value > 0.72:
        sunroof = make_solid_texture((22, 24, 28), Material.METAL)
        return [
            build_superellipsoid(
                (roof_x + roof_half_length * 0.35, 0, body.height - 0.012), (0.22, 0.38, 0.016), sunroof, 0.85
            )
        ]
    return []


def _build_wheel(body: Body, rng: np.random.Generator) -> Patch:
    """Return a left wheel centered on the origin, with its face at y = 0."""
    rim = rng.uniform(0.56, 0.74)
    face = TextureCanvas((128, 128), (-1, 1), (-1, 1), make_gray_texel(rng.uniform(22, 45)))
    metal = make_gray_texel(rng.uniform(140, 225) if rng.random() < 0.85 else 45)
    face.fill_ellipse((0, 0), (rim, rim), metal)
    spokes, gap, hub = rng.choice([5, 5, 5, 6, 7, 8, 10, 14]), rng.uniform(0.2, 0.4), rng.uniform(0.3, 0.7)
    for spoke in range(spokes):
        corners = [(hub, -gap * 0.6), (0.9, -gap), (0.93, 0), (0.9, gap), (hub, gap * 0.6)]
        polar = [
            (rim * radius_fraction, 2 * np.pi * (spoke + spoke_offset) / spokes)
            for radius_fraction, spoke_offset in corners
        ]
        face.fill_polygon([(r * np.cos(angle), r * np.sin(angle)) for r, angle in polar], BLACK, corner_rounding=0.2)
    face.fill_ellipse((0, 0), (0.08, 0.08), make_gray_texel(90))
    profile = np.array(
        [
            (0.01, -0.01),
            (rim, -0.015),
            (0.86, 0.005),
            (0.97, -0.02),
            (1, -0.06),
            (1, -0.19),
            (0.95, -0.23),
            (0.01, -0.23),
        ]
    )
    angles = np.linspace(0, 2 * np.pi, 25)
    x, z = np.outer(profile[:, 0], np.cos(angles)), np.outer(profile[:, 0], np.sin(angles))
    points = np.dstack([x * body.wheel / 2, np.repeat(profile[:, 1:], len(angles), axis=1), z * body.wheel / 2])
    return build_grid_patch(points, face.texture, np.dstack([x, z]) * 0.495 + 0.5)


def _make_texel_texture(texel: Texel) -> ImageArray:
    """Return a 1 x 1 texture of `texel`."""
    return make_solid_texture(texel[:3], Material(texel[3]))
