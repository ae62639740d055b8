"""Build a meter photo's overlay: each digit with its confidence, or the scale and the needle."""

import math

import numpy as np

from ml.affine_frame import Frame, angle_to_vector
from ml.arrays import FloatArray
from ml.meter.counter_decoding import CounterValue
from ml.meter.dial_scale import DialScale
from ml.meter.schema import CounterStyle, MeterObservation, NeedleGauge
from ml.overlay import MAIN_TEXT_SIZE_FRACTION, Layer, Shape, round_points

DIGIT_CONFIDENCE_THRESHOLD = 0.9
_CIRCLE = angle_to_vector(np.arange(24) / 24)


def build_counter_shapes(
    counter_value: CounterValue, style: CounterStyle, observation: MeterObservation
) -> list[Shape]:
    """Return an outline, a label and a confidence for each digit, in photo pixels."""
    shapes, half_height = [], 1.0 if style == "dials" else 0.68
    for index, (digit, character, confidence) in enumerate(
        zip(counter_value.digits, counter_value.digit_text, counter_value.confidences, strict=True)
    ):
        frame, size = digit.frame, math.hypot(*digit.frame.right) * (1.3 if style == "dials" else 1)
        outline_points = frame.to_image(_CIRCLE) if style == "dials" else frame.get_corners(0.46, half_height)
        # Text is drawn horizontally, so it goes above and below the counter in any orientation.
        up = -1 if frame.down[1] > 0 else 1
        above = frame.to_image((0, up * (half_height + 0.55 * size / math.hypot(*frame.down))))
        below = frame.to_image((0, -up * (half_height + 0.4 * size / math.hypot(*frame.down))))
        point = "." if counter_value.decimals and index == counter_value.integer_digit_count - 1 else ""
        digit_shapes = [
            Shape(layer="outline", form="polygon", points=round_points(outline_points)),
            _build_text_shape("label", character + point, above, 0.8 * size, observation),
            _build_text_shape("confidence", f"{confidence:.0%}", below, 0.38 * size, observation),
        ]
        shapes += [
            shape.model_copy(update={"doubtful": confidence < DIGIT_CONFIDENCE_THRESHOLD}) for shape in digit_shapes
        ]
    return shapes


def build_needle_shapes(gauge: NeedleGauge, scale: DialScale, text: str, observation: MeterObservation) -> list[Shape]:
    """Return the scale's arc, its labeled ticks, and the needle with the reading `text`, in photo pixels."""
    dial, size = gauge.frame, 0.16 * gauge.frame.size

    def build_radial_line(layer: Layer, angle_revolutions: float, start: float, end: float) -> Shape:
        """Return a line at `angle_revolutions` from radius `start` to radius `end`, in units of `dial`."""
        return Shape(
            layer=layer,
            form="line",
            points=round_points(dial.to_image(np.outer((start, end), angle_to_vector(angle_revolutions)))),
        )

    shapes = [
        Shape(
            layer="outline",
            form="line",
            points=round_points(dial.to_image(angle_to_vector(np.linspace(*gauge.span, 40)))),
        )
    ]
    for tick, value in zip(scale.ticks.tolist(), scale.values, strict=True):
        label_center = dial.to_image(angle_to_vector(tick) * max(1.3, scale.radius + 0.25))
        shapes += [
            build_radial_line("outline", tick, 1, 1.1),
            _build_text_shape("label", f"{value:g}", label_center, size, observation),
        ]
    text_center = dial.to_image(angle_to_vector(gauge.needle) * -0.3)
    return [
        *shapes,
        build_radial_line("needle", gauge.needle, 0.15, 1.05),
        _build_text_shape("needle", text.strip(), text_center, 1.3 * size, observation),
    ]


def build_outline(frame: Frame, half_width: float = 0.5, half_height: float = 0.5) -> Shape:
    """Return a secondary rectangle around `frame`. The half sizes are in frame units."""
    return Shape(
        layer="outline", form="polygon", points=round_points(frame.get_corners(half_width, half_height)), main=False
    )


def build_refusal_shapes(observation: MeterObservation) -> list[Shape]:
    """Return outlines of whatever was detected in a photo that gave no reading."""
    if observation.counter:
        return [build_outline(digit.frame, 0.46, 0.68) for digit in observation.counter.digits if digit.present > 0]
    if observation.pointer:
        return [
            Shape(
                layer="outline",
                form="polygon",
                points=round_points(observation.pointer.frame.to_image(_CIRCLE)),
                main=False,
            )
        ]
    return [build_outline(observation.blank.frame)] if observation.blank else []


def _build_text_shape(layer: Layer, text: str, center: FloatArray, size: float, observation: MeterObservation) -> Shape:
    """Return a text shape of `size` pixels at `center`, shifted to stay inside the photo."""
    size = min(size, MAIN_TEXT_SIZE_FRACTION * max(observation.width, observation.height))
    half_width = 0.3 * size * len(text)
    anchor = np.clip(
        np.add(center, (0, size / 2)), (half_width, size), (observation.width - half_width, observation.height)
    )
    return Shape(layer=layer, form="text", points=round_points(anchor[None]), text=text, most_text_px=round(size, 1))
