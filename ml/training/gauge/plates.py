"""Drawing of each staff style, with randomized proportions that cover different manufacturers.

A tenth is one tenth of the staff's unit: 10 cm on a metric staff, and 0.1 ft on one in feet.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ml.gauge.styles import CM_PER_UNIT, STYLES, TENTHS_PER_UNIT, StyleName
from ml.training.gauge.plate_canvas import PlateCanvas, PrintedNumeral
from ml.training.random_sampler import RandomSampler

FOOT_TENTH_CM = CM_PER_UNIT["ft"] / TENTHS_PER_UNIT


@dataclass(frozen=True)
class PlateDesign:
    """The style and dimensions of a staff's plate."""

    style: StyleName
    band_cm: float  # the width of the graduated part
    numeral_cm: float
    shuffled: bool  # random numerals, so that the reader learns to recognize each one instead of counting

    @classmethod
    def create_random(cls, style: StyleName, shuffled: bool, sampler: RandomSampler) -> PlateDesign:
        """Return a design of `style` with random dimensions. If `shuffled`, its numerals are random, not sequential."""
        band_cm, numeral_cm, _ = _STYLE_SPECS[style]
        return cls(style, sampler.uniform(*band_cm), sampler.uniform(*numeral_cm), shuffled)

    @property
    def tenth_cm(self) -> float:
        """The length of one tenth of the staff's unit (meter or foot), in cm."""
        return CM_PER_UNIT[STYLES[self.style].unit] / TENTHS_PER_UNIT

    def draw_plate(self, canvas: PlateCanvas, sampler: RandomSampler) -> None:
        """Draw the graduations and numerals on `canvas`, and record the numerals in it."""
        canvas.mirrored = self.style not in ("cn_e_board", "draft_m") and sampler(0.15)
        _STYLE_SPECS[self.style][2](canvas, self, sampler)

    def iter_tenths(self, canvas: PlateCanvas, sampler: RandomSampler, step: int = 1) -> Iterator[tuple[float, int]]:
        """Yield (height in cm, value to print in tenths) at every `step` tenths of a meter or foot on `canvas`."""
        for tenth_index in range(math.floor(canvas.low / self.tenth_cm), math.ceil(canvas.high / self.tenth_cm) + 1):
            if tenth_index % step == 0:
                printed_tenths = (
                    step * sampler.randint(0, sampler.choice([40, 99, 250]) // step) if self.shuffled else tenth_index
                )
                yield tenth_index * self.tenth_cm, abs(printed_tenths)


def _draw_e_block(
    canvas: PlateCanvas, outer: float, inner: float, low: float, bar_height: float, shape: tuple[float, float, float]
) -> None:
    """Draw one E of three bars from height `low`, with its spine at x = `outer`.

    `shape` is the spine's width fraction, the bars' extra thickness in cm, and the center bar's length fraction.
    """
    spine, bleed, center_bar_fraction = shape
    for bar in (0, 2, 4):
        end = outer + (inner - outer) * (center_bar_fraction if bar == 2 else 1)
        canvas.fill_rectangle(outer, end, low + bar * bar_height - bleed, low + (bar + 1) * bar_height + bleed)
    if spine:
        canvas.fill_rectangle(outer, outer + (inner - outer) * spine, low, low + 5 * bar_height)


def _draw_e_type(canvas: PlateCanvas, design: PlateDesign, sampler: RandomSampler) -> None:
    """Draw an E-type staff: two opposed E blocks and one digit per decimeter."""
    half_width, is_board = design.band_cm / 2, design.style == "cn_e_board"
    spine = sampler.choice([0, 0, 0.06]) if is_board else sampler.uniform(0.15, 0.36)
    shape = (spine, sampler.uniform(-0.1, 0.1), sampler.uniform(0.6, 1) if sampler(0.15) else 1)
    overlap, digit_cm = sampler.uniform(-0.03, 0.08) * half_width, min(half_width * sampler.uniform(0.5, 0.92), 3.9)
    x, numeral_offset = -half_width * sampler.uniform(0.36, 0.56), 2.5 + sampler.normal(0.1)
    if not is_board and sampler(0.2):
        canvas.fill_rectangle(-half_width, -half_width * sampler.uniform(0.78, 0.93), canvas.low, canvas.high)
    for height, tenth_index in design.iter_tenths(canvas, sampler):
        _draw_e_block(canvas, half_width, -overlap, height, 1, shape)
        _draw_e_block(canvas, -half_width, overlap, height + 5, 1, shape)
        canvas.draw_text(str(tenth_index % 10), x, height + numeral_offset, design.numeral_cm, digit_cm)
        canvas.numerals.append(PrintedNumeral(height + numeral_offset, tenth_index % 10))
    if is_board:
        _draw_elevations(canvas, half_width, sampler)


def _draw_elevations(canvas: PlateCanvas, half_width: float, sampler: RandomSampler) -> None:
    """Draw a board's elevation labels, at each whole meter and at up to two random heights."""
    available_width, text_height = canvas.right - half_width, sampler.uniform(3.5, 7)
    flood_mark_heights = [round(sampler.uniform(canvas.low, canvas.high)) for _ in range(sampler.randint(0, 2))]
    for height in [*range(100 * math.ceil(canvas.low / 100), int(canvas.high), 100), *flood_mark_heights]:
        canvas.fill_rectangle(half_width * sampler.choice([0, 1]), canvas.right, height - 0.25, height + 0.25)
        x = half_width + 0.2 * available_width
        canvas.fill_polygon(
            (x, height), (x - 0.05 * available_width, height + 1.5), (x + 0.05 * available_width, height + 1.5)
        )
        canvas.draw_text(
            f"{height / 100:.2f}",
            half_width + 0.3 * available_width,
            height + text_height / 2 + 0.8,
            text_height,
            available_width * 0.115,
            align=0,
        )


def _draw_alternating_e_type(canvas: PlateCanvas, design: PlateDesign, sampler: RandomSampler) -> None:
    """Draw one E block per decimeter on alternating sides, with a numeral opposite each."""
    half_width, shape = design.band_cm / 2, (sampler.uniform(0.15, 0.35), sampler.uniform(-0.1, 0.1), 1.0)
    digit_cm = half_width * sampler.uniform(0.35, 0.45)
    for height, tenth_index in design.iter_tenths(canvas, sampler):
        side, label = (-1) ** round(height / 10), tenth_index % 30 + 1
        _draw_e_block(canvas, side * half_width, 0, height, 2, shape)
        canvas.draw_text(str(label), -side * half_width / 2, height + 5, design.numeral_cm, digit_cm)
        canvas.numerals.append(PrintedNumeral(height + 5, label % 10))


def _draw_pointed_bars(canvas: PlateCanvas, design: PlateDesign, sampler: RandomSampler) -> None:
    """Draw five bars per tenth of the unit. The longest tapers to its top edge, the center one to its bottom edge."""
    half_width, bar_height = design.band_cm / 2, design.tenth_cm / 10
    short, medium, long = (
        half_width - 2 * half_width * sampler.uniform(*fraction_range)
        for fraction_range in ((0.17, 0.3), (0.36, 0.5), (0.48, 0.62))
    )
    edge, taper = half_width * sampler.uniform(0.85, 1), 2 * half_width * sampler.uniform(0.08, 0.25)
    for height, _ in design.iter_tenths(canvas, sampler):
        for bar in (1, 3, 7):
            canvas.fill_rectangle(short, edge, height + bar * bar_height, height + (bar + 1) * bar_height)
        half_tenth_height, full_tenth_height = height + 5 * bar_height, height + 10 * bar_height
        canvas.fill_polygon(
            (medium, half_tenth_height),
            (edge, half_tenth_height),
            (edge, half_tenth_height + bar_height),
            (medium + taper, half_tenth_height + bar_height),
        )
        canvas.fill_polygon(
            (long, full_tenth_height),
            (edge, full_tenth_height),
            (edge, full_tenth_height - bar_height),
            (long + taper, full_tenth_height - bar_height),
        )


def _draw_ticks(canvas: PlateCanvas, design: PlateDesign, sampler: RandomSampler, ticks_per_tenth: int) -> None:
    """Draw `ticks_per_tenth` ticks per tenth of the staff's unit, with longer ones at each tenth and half tenth."""
    half_width, step = design.band_cm / 2, design.tenth_cm / ticks_per_tenth
    short, long = (
        half_width - 2 * half_width * sampler.uniform(*fraction_range)
        for fraction_range in ((0.15, 0.35), (0.36, 0.52))
    )
    edge, thin = half_width * sampler.uniform(0.8, 1), min(step * sampler.uniform(0.08, 0.2), 0.2)
    thick, medium = thin * sampler.uniform(1, 2.2), sampler.choice([long, (short + long) / 2])
    if design.style == "tick_5cm":
        medium = long
    if sampler(0.2):
        canvas.fill_rectangle(edge - 0.2, edge, canvas.low, canvas.high)
    for height, _ in design.iter_tenths(canvas, sampler):
        for tick in range(ticks_per_tenth):
            x, half_thickness = (
                (long, thick) if tick == 0 else (medium, thick) if 2 * tick == ticks_per_tenth else (short, thin)
            )
            canvas.fill_rectangle(x, edge, height + tick * step - half_thickness, height + tick * step + half_thickness)


def _draw_centimeter_bars(canvas: PlateCanvas, design: PlateDesign, sampler: RandomSampler) -> None:
    """Draw centimeter bars, numbered every 10 cm."""
    _draw_pointed_bars(canvas, design, sampler)
    digit_cm, numeral_offset = design.band_cm * sampler.uniform(0.17, 0.25), sampler.uniform(-0.1, 1)
    x, meter_label = -design.band_cm * sampler.uniform(0.21, 0.29), sampler.choice(["", "0", "00"])
    for height, tenth_index in design.iter_tenths(canvas, sampler):
        if text := f"{tenth_index % 10}0" if tenth_index % 10 else meter_label:
            canvas.draw_text(text, x, height + numeral_offset, design.numeral_cm, digit_cm)
            canvas.numerals.append(PrintedNumeral(height + numeral_offset, tenth_index % 10))


def _draw_5cm_ticks(canvas: PlateCanvas, design: PlateDesign, sampler: RandomSampler) -> None:
    """Draw centimeter ticks, numbered every 5 cm."""
    _draw_ticks(canvas, design, sampler, 10)
    digit_cm = min(design.band_cm * sampler.uniform(0.17, 0.25), design.numeral_cm * 0.9)
    x, numeral_offset = -design.band_cm * sampler.uniform(0.17, 0.27), sampler.normal(0.2)
    for height, tenth_index in design.iter_tenths(canvas, sampler):
        for offset_cm in (0, 5):
            canvas.draw_text(
                str(tenth_index % 10 * 10 + offset_cm),
                x,
                height + offset_cm + numeral_offset,
                design.numeral_cm,
                digit_cm,
            )
            canvas.numerals.append(PrintedNumeral(height + offset_cm + numeral_offset, tenth_index % 10))


def _draw_decimal_feet(canvas: PlateCanvas, design: PlateDesign, sampler: RandomSampler) -> None:
    """Draw ticks every 0.02 ft, with the full value printed at each tenth of a foot."""
    _draw_ticks(canvas, design, sampler, 5)
    band, has_minor_labels = design.band_cm, sampler(0.75)
    digit_cm, x = band * sampler.uniform(0.115, 0.15), band * sampler.uniform(-0.03, 0.05)
    for height, tenth_index in design.iter_tenths(canvas, sampler):
        canvas.draw_text(
            f"{tenth_index / 10:.2f}",
            x,
            height,
            design.numeral_cm,
            digit_cm * (0.8 if tenth_index > 99 else 1),
            align=1,
        )
        canvas.numerals.append(PrintedNumeral.with_integer_part(height, tenth_index))
        for tick in range(1, 5 * has_minor_labels):
            canvas.draw_text(
                f"0{2 * tick}", band * (0.14 + 0.07 * (tick % 2)), height + tick * FOOT_TENTH_CM / 5, 0.5, 0.3
            )


def _draw_tenths_of_feet(canvas: PlateCanvas, design: PlateDesign, sampler: RandomSampler) -> None:
    """Draw one digit at each tenth of a foot, and the full value at each whole foot."""
    if sampler(0.3):
        _draw_pointed_bars(canvas, design, sampler)
    else:
        _draw_ticks(canvas, design, sampler, sampler.choice([5, 10]))
    band, height_factor = design.band_cm, sampler.uniform(1.15, 1.5)
    digit_cm, x = band * sampler.uniform(0.15, 0.24), -band * sampler.uniform(0.18, 0.32)
    for height, tenth_index in design.iter_tenths(canvas, sampler):
        if tenth_index % 10:
            canvas.draw_text(str(tenth_index % 10), x, height, design.numeral_cm, digit_cm)
            canvas.numerals.append(PrintedNumeral(height, tenth_index % 10))
        else:
            width_factor = 0.75 if tenth_index > 99 else 1
            canvas.draw_text(
                f"{tenth_index / 10:.1f}",
                x - digit_cm / 2,
                height,
                design.numeral_cm * height_factor,
                digit_cm * width_factor,
                0.1,
            )
            canvas.numerals.append(PrintedNumeral.with_integer_part(height, tenth_index))


def _draw_draft_marks(canvas: PlateCanvas, design: PlateDesign, sampler: RandomSampler) -> None:
    """Draw a ship's draft marks: a numeral every 20 cm, with an M at each whole meter."""
    digit_cm, m_in_column, gap = sampler.uniform(6, 12), sampler(0.55), sampler.uniform(0, 5)
    text_height = sampler.uniform(9.8, 11.5)  # paint and glare enlarge the numerals
    for height, tenth_index in design.iter_tenths(canvas, sampler, step=2):
        if tenth_index % 10:
            canvas.draw_text(str(tenth_index % 10), 0, height + 5, text_height, digit_cm)
            canvas.numerals.append(PrintedNumeral(height + 5, tenth_index % 10))
        else:
            m_x = 0 if m_in_column else digit_cm * 0.6
            canvas.draw_text("M", m_x, height + 5, text_height, digit_cm * 0.85)
            canvas.draw_text(
                str(tenth_index // 10), m_x - digit_cm * 0.55 - gap, height + 5, text_height, digit_cm * 0.9, align=1
            )
            canvas.numerals.append(PrintedNumeral.with_integer_part(height + 5, tenth_index))


# Per style: the ranges of band width and numeral height in cm, and the drawing function.
_STYLE_SPECS: dict[
    StyleName,
    tuple[tuple[float, float], tuple[float, float], Callable[[PlateCanvas, PlateDesign, RandomSampler], None]],
] = {
    "cn_e": ((6, 12), (3.3, 4.7), _draw_e_type),
    "cn_e_board": ((8, 18), (3.3, 4.6), _draw_e_type),
    "cn_e_alternating": ((16, 28), (5, 7.5), _draw_alternating_e_type),
    "bar_cm": ((6, 9), (2.5, 4.2), _draw_centimeter_bars),
    "tick_5cm": ((5, 13), (1.8, 3.3), _draw_5cm_ticks),
    "us_decimal_ft": ((8.5, 11.5), (1.5, 2.1), _draw_decimal_feet),
    "us_tenths_ft": ((5.5, 9), (1.4, 2.1), _draw_tenths_of_feet),
    "draft_m": ((36, 36), (10, 10), _draw_draft_marks),
}


def draw_decoy(canvas: PlateCanvas, sampler: RandomSampler) -> None:
    """Draw a periodic pattern that is not a staff: stripes, a ladder, rivets, chevrons, a checkerboard or text."""
    half_width, kind = canvas.right, sampler.randint(0, 5)
    pitch, fill_fraction = half_width * sampler.log_uniform(0.5, 5), sampler.uniform(0.15, 0.6)
    for step in range(int((canvas.high - canvas.low) / pitch) + 1):
        low = canvas.low + step * pitch
        if kind == 0:
            canvas.fill_rectangle(-half_width, half_width, low, low + pitch * fill_fraction)
        elif kind == 1:
            canvas.fill_rectangle(-half_width, half_width, low, low + pitch * fill_fraction / 2)
            canvas.fill_rectangle(-half_width, -half_width * 0.7, low, low + pitch)
            canvas.fill_rectangle(half_width * 0.7, half_width, low, low + pitch)
        elif kind == 2:
            canvas.fill_circle(
                half_width * 0.4 * (-1) ** step * (fill_fraction > 0.4),
                low,
                min(half_width, pitch) * fill_fraction * 0.7,
            )
        elif kind == 3:
            for side in (-half_width, half_width):
                canvas.fill_polygon((0, low), (side, low - pitch * fill_fraction), (side, low + pitch * fill_fraction))
        elif kind == 4:
            canvas.fill_rectangle(0, half_width * (-1) ** step, low, low + pitch)
        elif sampler(0.6):
            word = "".join(sampler.choice("0123456789M") for _ in range(sampler.randint(2, 6)))
            canvas.draw_text(
                word,
                sampler.normal(half_width / 2),
                low,
                pitch * sampler.uniform(0.3, 0.7),
                half_width * sampler.uniform(0.3, 1),
            )
