"""Paint a vehicle's front, side and rear textures: the windows, doors and lamps that indicate the water level."""

from dataclasses import dataclass

import numpy as np

from ml.arrays import ImageArray
from ml.flood.render.mesh import Material
from ml.flood.vehicles.body_mesh import Contours
from ml.flood.vehicles.body_types import COMMERCIAL_TYPES, Body
from ml.flood.vehicles.texture_canvas import (
    AMBER,
    BLACK,
    CHROME,
    GLASS,
    HEADLAMP,
    PAINT,
    PLASTIC,
    SEAM,
    TAIL_LAMP,
    Texel,
    TextureCanvas,
    make_gray_texel,
)

PLATE_COLORS = [(235, 235, 230), (235, 235, 230), (230, 195, 40), (30, 70, 175)]


@dataclass(frozen=True)
class _Styling:
    """Style shared by the three textures, so that lamps and bumpers continue around the corners."""

    headlamp_z: tuple[float, float]
    tail_lamp_z: tuple[float, float]
    bumper_top: float
    bumper: Texel
    cladding: bool
    trim: Texel
    plate: Texel
    plate_half_width: float  # as a fraction of the car's half width


def paint_textures(
    body: Body, contours: Contours, rng: np.random.Generator
) -> tuple[ImageArray, ImageArray, ImageArray]:
    """Return randomly styled front, side and rear textures for `body`."""
    is_commercial = body.kind in COMMERCIAL_TYPES
    lamp_top = body.nose + rng.uniform(-0.04, 0.07) - 0.08 * body.boxiness - 0.3 * (body.kind in ("bus", "lorry"))
    tail_top = body.belt - rng.uniform(0.04, 0.12)
    tall_lamps = is_commercial or (body.kind != "sedan" and rng.random() < 0.3)
    styling = _Styling(
        headlamp_z=(lamp_top - rng.uniform(0.1, 0.17) * (1.4 if is_commercial else 1), lamp_top),
        tail_lamp_z=(tail_top - rng.uniform(0.11, 0.2) * (1.9 if tall_lamps else 1), tail_top),
        bumper_top=body.clearance + rng.uniform(0.26, 0.42) - 0.05 * is_commercial,
        bumper=(CHROME if body.kind == "pickup" else PLASTIC)
        if rng.random() < (0.7 if is_commercial else 0.15)
        else PAINT,
        cladding=rng.random() < (0.65 if body.kind == "suv" else 0.15),
        trim=CHROME if rng.random() < 0.3 else BLACK,
        plate=(*PLATE_COLORS[rng.integers(4)], Material.MATTE),
        plate_half_width=rng.choice([0.155, 0.22, 0.26]) / (body.width / 2),
    )
    return _paint_front(body, styling, rng), _paint_side(body, contours, styling, rng), _paint_rear(body, styling, rng)


def _paint_side(body: Body, contours: Contours, styling: _Styling, rng: np.random.Generator) -> ImageArray:
    """Return the side texture, with the rear at the left."""
    front, rear = body.length / 2, -body.length / 2
    canvas = TextureCanvas((512, 192), (rear, front), (0, body.height))
    for crease in (body.belt - rng.uniform(0.1, 0.18), body.clearance + rng.uniform(0.1, 0.25)):
        crease_texel = make_gray_texel(rng.uniform(205, 255), Material.PAINT)
        canvas.fill_polygon(
            [(front, crease - 0.05), (rear, crease), (rear, crease - 0.06), (front, crease - 0.07)], crease_texel
        )
    if rng.random() < 0.4:
        strip = body.clearance + rng.uniform(0.22, 0.36)
        canvas.fill_rectangle(body.axles_x, (strip, strip + rng.uniform(0.02, 0.06)), styling.trim)
    for end, axle in zip((front, rear), body.axles_x, strict=True):
        canvas.fill_rectangle((end, axle), (0, styling.bumper_top), styling.bumper)
        canvas.draw_polyline([(end, styling.bumper_top), (axle, styling.bumper_top)], SEAM)
    _draw_doors(canvas, body, _draw_side_windows(canvas, body, contours, styling, rng), rng)
    if styling.cladding:
        canvas.fill_rectangle((rear, front), (0, body.clearance + rng.uniform(0.06, 0.2)), PLASTIC)
    for axle in body.axles_x:
        lip = PLASTIC if styling.cladding else make_gray_texel(215, Material.PAINT)
        canvas.fill_ellipse((axle, body.wheel / 2), (body.arch_radius + 0.05,) * 2, lip)
        canvas.fill_ellipse((axle, body.wheel / 2), (body.arch_radius + 0.008,) * 2, BLACK)
    low, high = styling.headlamp_z
    corner = contours.get_flank_extent(low)[0] - rng.uniform(0, 0.3) * (1.2 - body.boxiness)
    canvas.fill_polygon([(front, low), (corner + 0.1, low + 0.02), (corner, high), (front, high)], HEADLAMP)
    low, high = styling.tail_lamp_z
    corner = contours.get_flank_extent(low)[1] + rng.uniform(0.02, 0.3) * (1.2 - body.boxiness)
    canvas.fill_polygon([(rear, low), (corner - 0.06, low), (corner, high), (rear, high)], TAIL_LAMP)
    if rng.random() < (0.5 if body.kind in ("van", "bus") else 0.06):
        stripe = body.belt - rng.uniform(0.1, 0.4)
        red, green, blue = rng.integers(20, 230, 3).tolist()
        canvas.fill_rectangle(
            (rear + 0.3, front - 0.8), (stripe, stripe + rng.uniform(0.04, 0.1)), (red, green, blue, 0)
        )
    return canvas.texture


def _draw_side_windows(
    canvas: TextureCanvas, body: Body, contours: Contours, styling: _Styling, rng: np.random.Generator
) -> list[float]:
    """Draw the side windows, and return the x of each door edge, front first."""
    sill, top = body.belt + 0.025, body.window_top - 0.025 * (1 - body.boxiness)
    (front_low, rear_low), (front_high, rear_high) = contours.get_flank_extent(sill), contours.get_flank_extent(top)
    pillar = 0.05 if body.kind in ("pickup", "bus", "lorry") else rng.uniform(0.08, 0.4)
    front_low = front_low - 0.05
    front_high = front_high - 0.03
    rear_low = rear_low + pillar
    rear_high = rear_high + pillar * 0.6
    if body.kind == "van" and rng.random() < 0.5:
        rear_low = rear_high = front_low - 1.15
    rear_sill_rise = rng.uniform(0, 0.14) * (1 - body.boxiness)
    halfway = (sill + top) / 2
    outline = [(front_low, sill), (contours.get_flank_extent(halfway)[0] - 0.04, halfway), (front_high, top)]
    outline += [((front_high + rear_high) / 2, top + 0.015), (rear_high, top - rear_sill_rise / 2)]
    outline += [(rear_low, sill + rear_sill_rise), (rear_low + 0.4, sill)]
    canvas.draw_polyline([*outline, outline[0]], styling.trim, 3)
    canvas.fill_polygon(outline, GLASS)
    edges = [front_low + 0.03, front_low - rng.uniform(1.05, 1.25)]
    while edges[-1] - rear_low > 0.45:
        edges.append(max(edges[-1] - rng.uniform(0.8, 1.0), rear_low))
    texel = PAINT if rng.random() < 0.25 + 0.3 * body.boxiness else BLACK
    for x in edges[1:]:
        if x > rear_high - 0.1:
            canvas.fill_polygon([(x + 0.06, sill), (x, top), (x - 0.09, top), (x - 0.06, sill)], texel)
    return edges[:3]


def _draw_doors(canvas: TextureCanvas, body: Body, edges: list[float], rng: np.random.Generator) -> None:
    """Draw the door seams and handles at the x coordinates `edges`."""
    bottom, handle = body.clearance + 0.07, body.belt - rng.uniform(0.1, 0.17)
    texel = (CHROME, BLACK, SEAM)[rng.integers(3)]
    canvas.draw_polyline([(edges[0], bottom), (edges[-1], bottom)], SEAM)
    for x in edges:
        canvas.draw_polyline([(x, body.belt), (x + 0.04, handle - 0.15), (x + 0.05, bottom)], SEAM)
    for x in edges[1:]:
        canvas.fill_rectangle((x + 0.08, x + 0.27), (handle - 0.018, handle + 0.018), texel, corner_rounding=0.2)
    if body.kind in ("pickup", "lorry"):
        gap = body.deck - body.length / 2 - 0.03
        canvas.draw_polyline([(gap, body.belt), (gap, 0)], BLACK, 2)


def _paint_front(body: Body, styling: _Styling, rng: np.random.Generator) -> ImageArray:
    """Return the texture of half of the front: windscreen, grille, headlamp and license plate."""
    canvas = _create_end_canvas(body, styling)
    canvas.fill_rectangle((-1, 0.945), (body.belt - 0.012, body.window_top + 0.012), BLACK, corner_rounding=0.03)
    canvas.fill_rectangle((-1, 0.92), (body.belt + 0.035, body.window_top), GLASS, corner_rounding=0.04)
    canvas.draw_polyline([(0.1, body.belt + 0.03), (0.7, body.belt + 0.07)], BLACK, 2)
    canvas.draw_polyline([(0, body.nose), (0.7, body.nose + 0.01), (0.9, body.belt - 0.02)], SEAM)
    low, high = styling.headlamp_z
    inner = rng.uniform(0.42, 0.66)
    grille_low = low - rng.uniform(0, 0.1) - (rng.uniform(0, 0.2) if rng.random() < 0.45 else 0)
    grille_high, slant = min(high, body.nose - 0.04), rng.uniform(-0.06, 0.14) * (1 - body.boxiness)
    grille = [(-0.3, grille_low), (inner - 0.05 - slant, grille_low), (inner - 0.04, grille_high), (-0.3, grille_high)]
    canvas.fill_polygon(grille, BLACK, corner_rounding=0.1)
    canvas.draw_polyline(grille, styling.trim, 3)
    bar = CHROME if rng.random() < 0.5 else PLASTIC
    for z in np.linspace(grille_low, grille_high, rng.integers(3, 7))[1:-1]:
        canvas.draw_polyline([(0, z), (inner - 0.08 - slant, z)], bar, int(rng.integers(1, 3)))
    canvas.fill_ellipse((0, (low + grille_high) / 2), (0.06, 0.04), CHROME)
    sweep = rng.uniform(0, 0.07) * (1 - body.boxiness)
    lamp = [(inner + slant, low), (1.1, low + sweep / 2), (1.1, high), (inner, high - sweep)]
    canvas.fill_polygon(lamp, make_gray_texel(rng.uniform(40, 190), Material.METAL), corner_rounding=0.15)
    for x in (inner + 0.13, inner + 0.28):
        canvas.fill_ellipse((x, (low + high) / 2), (0.075, (high - low) * 0.36), HEADLAMP)
    if rng.random() < 0.35:
        canvas.fill_rectangle((0.93, 1), (low + 0.02, high - 0.03), AMBER)
    intake = (body.clearance + 0.06, body.clearance + rng.uniform(0.13, 0.22))
    canvas.fill_rectangle((-0.3, rng.uniform(0.35, 0.6)), intake, BLACK, corner_rounding=0.15)
    if rng.random() < 0.7:
        canvas.fill_rectangle((0.68, 0.9), intake, BLACK, corner_rounding=0.25)
        canvas.fill_ellipse((0.79, sum(intake) / 2), (0.045, 0.03), HEADLAMP)
    if rng.random() < 0.8:
        _draw_license_plate(canvas, styling, body.clearance + rng.uniform(0.2, 0.3), rng)
    return canvas.texture


def _paint_rear(body: Body, styling: _Styling, rng: np.random.Generator) -> ImageArray:
    """Return the texture of half of the rear: window, tail lamp and license plate."""
    canvas = _create_end_canvas(body, styling)
    if body.kind != "van" or rng.random() < 0.6:
        sill = body.belt + rng.uniform(0.04, 0.12)
        canvas.fill_rectangle((-1, rng.uniform(0.78, 0.92)), (sill, body.window_top - 0.01), GLASS, corner_rounding=0.1)
    low, high = styling.tail_lamp_z
    inner = rng.uniform(0.82, 0.88) if high - low > 0.22 else rng.uniform(0.35, 0.75)
    lid = max(inner, 0.7)
    canvas.draw_polyline(
        [(0, styling.bumper_top + 0.04), (lid - 0.1, styling.bumper_top + 0.04), (lid, body.belt - 0.03)], SEAM
    )
    canvas.fill_polygon(
        [(inner + rng.uniform(0, 0.1), low), (1.1, low), (1.1, high), (inner, high)], TAIL_LAMP, corner_rounding=0.12
    )
    if rng.random() < 0.6:
        canvas.fill_rectangle((inner + 0.06, 0.97), (low + 0.03, low + 0.06), HEADLAMP if rng.random() < 0.6 else AMBER)
    canvas.fill_ellipse((0, high - 0.02), (0.05, 0.035), CHROME)
    on_bumper = body.kind in ("pickup", "lorry") or rng.random() < 0.35
    _draw_license_plate(
        canvas, styling, styling.bumper_top - 0.09 if on_bumper else max(low, styling.bumper_top + 0.12), rng
    )
    if body.kind == "pickup":
        canvas.fill_rectangle((0, 0.13), (high - 0.06, high), BLACK)
        if rng.random() < 0.85:
            canvas.fill_rectangle(
                (0, 0.92), (body.belt - 0.03, body.belt + 0.003), make_gray_texel(rng.uniform(20, 60))
            )
    return canvas.texture


def _create_end_canvas(body: Body, styling: _Styling) -> TextureCanvas:
    """Return a canvas with a bumper for half of the front or rear, from the centerline (0) to the corner (1)."""
    canvas = TextureCanvas((112, 320), (0, 1), (0, body.height))
    canvas.fill_rectangle((0, 1), (0, styling.bumper_top), styling.bumper)
    canvas.draw_polyline([(0, styling.bumper_top), (1, styling.bumper_top)], SEAM)
    canvas.fill_rectangle((0, 1), (0, body.clearance + (0.15 if styling.cladding else 0.03)), PLASTIC)
    return canvas


def _draw_license_plate(canvas: TextureCanvas, styling: _Styling, z: float, rng: np.random.Generator) -> None:
    """Draw half of a license plate, centered at height `z`."""
    half_height = 0.075 if styling.plate_half_width < 0.2 else 0.058
    canvas.fill_rectangle((0, styling.plate_half_width), (z - half_height, z + half_height), styling.plate)
    letters = BLACK if styling.plate[0] > 100 else make_gray_texel(235)
    for x in np.arange(0.015, styling.plate_half_width - 0.05, 0.062):
        canvas.draw_polyline(
            [(x + 0.035 * rng.integers(2), z + z_offset) for z_offset in (-0.035, -0.01, 0.01, 0.035)], letters, 2
        )
