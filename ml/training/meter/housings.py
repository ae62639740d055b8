"""Draw complete meters: a housing and a printed face around a counter, a display or a register."""

from collections.abc import Callable

import numpy as np

from ml.affine_frame import Frame, angle_to_vector
from ml.geometry import Box, Point
from ml.training.meter.canvas import (
    Canvas,
    Color,
    make_centered_box,
    sample_black,
    sample_contrasting_color,
    sample_red,
    sample_vivid_color,
    sample_white,
)
from ml.training.meter.clocks import ClockDesign, draw_clock, draw_register
from ml.training.meter.drums import draw_drums
from ml.training.meter.ground_truth import ClockDial, MeterTruth
from ml.training.meter.lcd import draw_lcd
from ml.training.meter.needle_gauges import GaugeFace
from ml.training.meter.scene_config import MeterRanges
from ml.training.meter.text_rendering import TextRenderer
from ml.training.random_sampler import RandomSampler
from ml.training.textures import sample_rgb

DrawnMeter = tuple[Canvas, MeterTruth]
CANVAS_SIZE_PX = 600
_CENTER = (CANVAS_SIZE_PX / 2, CANVAS_SIZE_PX / 2)


def sample_face_color(sampler: RandomSampler) -> Color:
    if sampler(0.2):
        return sample_black(sampler) + sampler.uniform(0, 40)
    return sample_vivid_color(sampler) if sampler(0.04) else sample_white(sampler) * sampler.uniform(0.8, 1)


def draw_drum_meter(ranges: MeterRanges, sampler: RandomSampler) -> DrawnMeter:
    """Return the canvas and ground truth of a random water, gas or electricity meter with drums."""
    text_renderer, face_color, is_water_meter = (
        _create_text_renderer(ranges, sampler),
        sample_face_color(sampler),
        sampler(0.6),
    )
    area = (
        _draw_round_case(text_renderer, face_color)
        if is_water_meter
        else _draw_square_case(text_renderer, face_color, sampler.uniform(290, 420))
    )
    center = (_CENTER[0] + sampler.normal(6), _CENTER[1] + sampler.choice([-1, -1, -1, 0.7]) * sampler.uniform(20, 85))
    row = draw_drums(text_renderer, center, face_color)
    truth = MeterTruth(row.text, "m3" if is_water_meter or sampler(0.4) else "kWh", rows=[row])
    truth.tolerance = 10.0 ** -(row.decimals or 0)
    draw_unit(text_renderer, truth.unit)
    if is_water_meter:
        truth.clocks = _draw_water_fittings(text_renderer, area, face_color)
    elif sampler(0.5):
        _draw_disc_slot(text_renderer, area)
    return _finish_face(text_renderer, area, truth)


def draw_lcd_meter(ranges: MeterRanges, sampler: RandomSampler, blank: bool = False) -> DrawnMeter:
    """Return the canvas and ground truth of a random LCD meter. If `blank`, its display is off."""
    text_renderer, face_color = _create_text_renderer(ranges, sampler), sample_face_color(sampler)
    area = (
        _draw_round_case(text_renderer, face_color)
        if sampler(0.15)
        else _draw_square_case(text_renderer, face_color, sampler.uniform(330, 450))
    )
    row, glass = draw_lcd(text_renderer, (_CENTER[0] - 15, _CENTER[1] - sampler.uniform(20, 90)), "kWh", blank)
    for _ in range(sampler.randint(0, 4)):  # buttons, lamps and the optical port
        size = sampler.log_uniform(10, 80)
        if position := text_renderer.reserve_position(area, size, size):
            text_renderer.canvas.draw_circle(position, size / 2, sample_rgb(sampler))
            text_renderer.canvas.draw_circle(
                position, size * sampler.uniform(0.2, 0.45), sampler.choice([sample_vivid_color, sample_black])(sampler)
            )
    return _finish_face(
        text_renderer, area, MeterTruth(row.text, "kWh", rows=[row]) if row else MeterTruth(blank=glass)
    )


def draw_register_meter(ranges: MeterRanges, sampler: RandomSampler) -> DrawnMeter:
    """Return the canvas and ground truth of a random meter with clock dials."""
    text_renderer, face_color = (
        _create_text_renderer(ranges, sampler),
        sample_black(sampler) if sampler(0.06) else sample_white(sampler),
    )
    area = _draw_square_case(text_renderer, face_color, 560)
    clocks, text = draw_register(text_renderer, (_CENTER[0], _CENTER[1] - sampler.uniform(20, 80)), face_color)
    if position := text_renderer.reserve_position(area, 60, 24):
        text_renderer.draw_text("kWh", position, 20)
    if sampler(0.4):
        _draw_disc_slot(text_renderer, area)
    return _finish_face(text_renderer, area, MeterTruth(text, "kWh", 1, clocks=clocks))


METER_GENERATORS: dict[str, Callable[[MeterRanges, RandomSampler], DrawnMeter]] = {
    "drum": draw_drum_meter,
    "lcd": draw_lcd_meter,
    "dials": draw_register_meter,
    "needle": lambda ranges, sampler: GaugeFace(ranges, sampler).render_with_needle(),
    "blank": lambda ranges, sampler: draw_lcd_meter(ranges, sampler, blank=True),
}


def draw_unit(text_renderer: TextRenderer, unit: str) -> None:
    """Draw `unit` beside or below the most recently occupied box."""
    sampler, counter_box, text = text_renderer.sampler, text_renderer.occupied_boxes[-1], unit.replace("3", "³")
    if sampler(0.6):
        box = text_renderer.draw_text(
            text, (counter_box.x1 + 3, counter_box.center[1] + sampler.normal(6)), sampler.uniform(13, 24), side=1
        )
    else:
        box = text_renderer.draw_text(
            text, (counter_box.center[0] + sampler.normal(50), counter_box.y1 + 16), sampler.uniform(13, 22)
        )
    text_renderer.occupied_boxes.append(box)


def _create_text_renderer(ranges: MeterRanges, sampler: RandomSampler) -> TextRenderer:
    return TextRenderer(Canvas(CANVAS_SIZE_PX, CANVAS_SIZE_PX), sample_black(sampler), ranges, sampler)


def _finish_face(text_renderer: TextRenderer, area: Box, truth: MeterTruth) -> DrawnMeter:
    """Add a serial number and clutter in `area`, and return the canvas with `truth`."""
    sampler = text_renderer.sampler
    height = sampler.log_uniform(13, 32)
    if sampler(0.85) and (position := text_renderer.reserve_position(area, 7 * height, 1.3 * height)):
        truth.rows.append(text_renderer.draw_serial(position, height))
        truth.serial = truth.rows[-1].text
    text_renderer.draw_clutter(area, sampler.randint(6, 18), sampler.uniform(11, 17))
    return text_renderer.canvas, truth


def _draw_round_case(text_renderer: TextRenderer, face_color: Color) -> Box:
    """Draw a round housing with pipes, and return the printable area of its face."""
    sampler, canvas = text_renderer.sampler, text_renderer.canvas
    radius = sampler.uniform(160, 205)
    depth = sampler.rng.normal(0, 12, 2)
    body_color = sample_rgb(sampler, (0.05, 0.15), (0, 0.6))
    pipe = Frame.from_size(_CENTER, 1, 1).make_subframe(angle=sampler.choice([0, np.pi / 2, sampler.uniform(0, 3)]))
    for length, width in ((300, 35), (270, 60), (235, 45)):
        canvas.draw_polygon(pipe.get_corners(length, width), body_color * sampler.log_uniform(0.4, 1.2))
    for rim in np.sort(sampler.rng.uniform(0.01, 0.25, sampler.randint(2, 5)))[::-1]:
        color = sampler.choice(
            [face_color * sampler.uniform(0.4, 1.1), face_color * 0.8, body_color, sample_vivid_color(sampler)]
        )
        canvas.draw_circle(depth * rim * 5 + _CENTER, radius * (1 + rim), color)
    canvas.draw_circle(_CENTER, radius, face_color)
    if sampler(0.3):
        canvas.draw_circle(_CENTER, radius * 0.95, sample_vivid_color(sampler), sampler.randint(1, 4))
    text_renderer.foreground_color = sample_contrasting_color(face_color, sampler)
    return make_centered_box(_CENTER, radius * 1.55, radius * 1.6)


def _draw_square_case(text_renderer: TextRenderer, face_color: Color, width: float) -> Box:
    """Draw a rectangular housing, and return the printable area of its face."""
    sampler, canvas = text_renderer.sampler, text_renderer.canvas
    plate, corner_radius = make_centered_box(_CENTER, width, sampler.uniform(270, 440)), sampler.log_uniform(4, 70)
    body_color = sample_rgb(sampler, value=(0.1, 0.9))
    for margin in np.sort(sampler.rng.uniform(3, 70, sampler.randint(2, 5)))[::-1]:
        rim = make_centered_box(_CENTER, plate.width + 2 * margin, plate.height + 2 * margin)
        canvas.draw_box(
            rim.translate_by(sampler.normal(3), sampler.normal(3)),
            body_color * sampler.log_uniform(0.4, 1.4),
            0,
            corner_radius + margin / 2,
        )
    if sampler(0.4):  # terminals, which look much like a row of windows
        pitch, color = sampler.uniform(30, 70), sample_black(sampler)
        for x in (np.arange(count := sampler.randint(4, 7)) - (count - 1) / 2) * pitch + _CENTER[0]:
            canvas.draw_box(make_centered_box((x, plate.y1 + 40), pitch * 0.75, 50), color)
            canvas.draw_circle(
                (x, plate.y1 + 40 + sampler.normal(5)),
                pitch * 0.2,
                sample_rgb(sampler, (0.1, 0.15), (0, 0.6), (0.4, 1)),
            )
    canvas.draw_box(plate, face_color, corner_radius=corner_radius)
    text_renderer.foreground_color = sample_contrasting_color(face_color, sampler)
    return plate.expand_by(0.92)


def _draw_disc_slot(text_renderer: TextRenderer, area: Box) -> None:
    """Draw the slot that shows the edge of an induction meter's disc, if `area` has space."""
    if position := text_renderer.reserve_position(area, 220, 26):
        text_renderer.canvas.draw_box(
            make_centered_box(position, 220, 24),
            sample_black(text_renderer.sampler),
            corner_radius=text_renderer.sampler.choice([0, 10]),
        )
        text_renderer.canvas.draw_box(make_centered_box(position, 190, 4), sample_white(text_renderer.sampler))


def _draw_water_fittings(text_renderer: TextRenderer, area: Box, face_color: Color) -> list[ClockDial]:
    """Draw a water meter's flow indicator, fraction dials and seal, and return the dials."""
    sampler, clocks, design = text_renderer.sampler, [], ClockDesign.sample(text_renderer, fraction=True)
    if position := text_renderer.reserve_position(area.expand_by(0.5), 50, 50):
        _draw_flow_indicator(text_renderer, position)
    radius = sampler.uniform(26, 46)
    for _ in range(sampler.choice([0, 1, 1, 1, 4])):
        if position := text_renderer.reserve_position(area, 2 * radius, 2 * radius):
            clocks.append(ClockDial(Frame.from_size(position, radius, radius), sampler.uniform(0, 1), True))
            draw_clock(text_renderer, design, clocks[-1], face_color)
    if sampler(0.3) and (position := text_renderer.reserve_position(area, 60, 60)):  # a seal
        text_renderer.canvas.draw_box(
            make_centered_box(position, 55, sampler.uniform(55, 90)),
            sampler.choice([sample_red, sample_vivid_color])(sampler),
            0,
            30 * sampler(0.5),
        )
    return clocks


def _draw_flow_indicator(text_renderer: TextRenderer, center: Point) -> None:
    """Draw the star wheel that spins while water flows."""
    sampler = text_renderer.sampler
    if sampler(0.5):
        text_renderer.canvas.draw_circle(center, 27, sample_rgb(sampler, value=(0.1, 0.7)))
    spokes = angle_to_vector(np.arange(24) / 24 + sampler.uniform(0, 1)) * np.tile([24, 24, 10, 10], 6)[:, None]
    text_renderer.canvas.draw_polygon(spokes + center, sample_black(sampler))
