"""Annotations drawn over a photo, as shapes in the pixel coordinates of the upright original."""

from collections.abc import Sequence
from typing import Literal

from PIL import Image, ImageDraw, ImageFont
from pydantic import BaseModel

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Point

Layer = Literal["outline", "waterline", "scale", "label", "confidence", "needle"]

LAYER_COLORS: dict[Layer, str] = {
    "outline": "#ffd23f",
    "waterline": "#22d3ee",
    "scale": "#86efac",
    "label": "#ffffff",
    "confidence": "#86efac",
    "needle": "#22d3ee",
}
WARNING_COLOR = "#ff8787"
LABEL_BACKGROUND_COLOR = "#0b2536"
MAIN_TEXT_SIZE_FRACTION = 0.03  # of the photo's longer side
_SUPERSAMPLING_FACTOR = 2  # Pillow does not antialias lines, so shapes are drawn larger and downscaled
_MIN_OUTPUT_SIZE_PX = 1000  # a small photo is enlarged until its labels can be read


class Shape(BaseModel, frozen=True):
    """A polygon, polyline or text label. Its fields are stored with results."""

    layer: Layer
    form: Literal["polygon", "line", "text"]
    points: list[Point]  # for text, the anchor: the center of its bottom edge
    text: str = ""
    main: bool = True  # false for secondary shapes, which did not determine the value
    side: Literal[-1, 0, 1] = 0  # text position relative to its anchor: -1 left, 0 above, 1 right
    most_text_px: float | None = None  # maximum font size, to keep adjacent labels from overlapping
    doubtful: bool = False

    @property
    def color(self) -> str:
        return WARNING_COLOR if self.doubtful else LAYER_COLORS[self.layer]

    @property
    def stroke(self) -> float:
        """The line width, as a fraction of the photo's longer side."""
        return (0.004 if self.layer == "waterline" else 0.0025) * (1 if self.main else 0.65)

    def compute_text_size_px(self, longer_side: float) -> float:
        """Return the font size in pixels for a photo whose longer side is `longer_side` pixels."""
        return min(
            (MAIN_TEXT_SIZE_FRACTION if self.main else 0.7 * MAIN_TEXT_SIZE_FRACTION) * longer_side,
            self.most_text_px or longer_side,
        )


def round_points(points: FloatArray) -> list[Point]:
    """Return (N, 2) `points` as tuples, rounded to 0.1 px."""
    return [(x, y) for x, y in points.round(1).tolist()]


def draw_overlay(image: ImageArray, shapes: Sequence[Shape], original_width: int) -> Image.Image:
    """Return `image` with `shapes` drawn on it. `original_width` is the width of the shapes' coordinate system."""
    photo = Image.fromarray(image)
    if (upscale_factor := _MIN_OUTPUT_SIZE_PX / max(photo.size)) > 1:
        photo = photo.resize((round(photo.width * upscale_factor), round(photo.height * upscale_factor)))
    overlay = Image.new("RGBA", (photo.width * _SUPERSAMPLING_FACTOR, photo.height * _SUPERSAMPLING_FACTOR))
    draw, longer_side, scale = ImageDraw.Draw(overlay), max(overlay.size), overlay.width / original_width
    for shape in shapes:
        points = [(x * scale, y * scale) for x, y in shape.points]
        if shape.form == "text":
            font_size = max(shape.compute_text_size_px(longer_side / scale) * scale, 1)
            font = ImageFont.load_default(font_size)
            anchor = {-1: "rm", 0: "mb", 1: "lm"}[shape.side]
            draw.text(
                points[0],
                shape.text,
                shape.color,
                font,
                anchor,
                stroke_width=font_size / 6,
                stroke_fill=LABEL_BACKGROUND_COLOR,
            )
        else:
            closing_points = points[:2] if shape.form == "polygon" else []
            draw.line(points + closing_points, shape.color, round(shape.stroke * longer_side), joint="curve")
    overlay = overlay.reduce(_SUPERSAMPLING_FACTOR)
    photo.paste(overlay, mask=overlay)
    return photo
