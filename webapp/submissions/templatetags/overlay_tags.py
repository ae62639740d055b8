"""Template tags and filters that format results and compute their SVG geometry."""

import math
from typing import Any

import numpy as np
from django import template

from ml.measurement import Measurement, format_value
from ml.overlay import LABEL_BACKGROUND_COLOR, Shape
from webapp.core.kind_registry import get_plugin
from webapp.submissions.models import Media, Reading

register = template.Library()


@register.filter
def format_body_type(body: str) -> str:
    """Return the display name of a vehicle's body type."""
    return "SUV" if body == "suv" else body


@register.filter
def format_reading(result: Measurement | Reading) -> str:
    """Format the value of `result` without its unit. A meter's Measurement keeps its leading zeros."""
    plugin = get_plugin(result.kind)
    display_text = plugin.get_display_text(result.details) if isinstance(result, Measurement) else None
    return display_text or format_value(result.value or 0, plugin.labels.decimals, result.modulo)


register.filter("number", format_value)


@register.filter
def format_bounds(shapes: list[Shape]) -> str:
    """Return "x0 y0 x1 y1" in pixels around the main `shapes`, with a margin for labels, or "" if there are none."""
    points = np.array([point for shape in shapes if shape.main for point in shape.points])
    if not len(points):
        return ""
    margin = 0.3 * np.ptp(points[:, 0])
    return " ".join(f"{edge:.0f}" for edge in (*points.min(axis=0) - margin, *points.max(axis=0) + margin))


@register.inclusion_tag("submissions/shapes.html")
def render_overlay_shapes(shapes: list[Shape], photo: Media) -> dict[str, Any]:
    """Return the template context that draws `shapes` as SVG in the pixel coordinates of `photo`."""
    image_size_px = max(photo.width, photo.height)
    shape_contexts = [
        {
            "shape": shape,
            "points": " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points),
            "x": f"{shape.points[0][0]:.1f}",
            "y": f"{shape.points[0][1]:.1f}",
            "max_font_size_px": f"{shape.most_text_px or 0:.1f}",
            "font_size_px": f"{shape.compute_text_size_px(image_size_px):.1f}",
        }
        for shape in shapes
    ]
    return {"svg_shapes": shape_contexts, "label_background_color": LABEL_BACKGROUND_COLOR}


@register.inclusion_tag("submissions/flood/interval.html")
def render_interval_bar(result: Measurement) -> dict[str, Any]:
    """Return the template context for a flood depth's interval bar, with positions as percentages of its axis."""
    value, low, high = result.value or 0, result.low or 0, result.high or 0
    step = 25 if high <= 150 else 50
    axis_max = max(math.ceil(high / step), 4) * step

    def format_percent(depth_cm: float) -> str:
        return f"{100 * depth_cm / axis_max:.1f}%"

    return {
        "value": format_percent(value),
        "low": format_percent(low),
        "width": format_percent(high - low),
        "ticks": [(tick, format_percent(tick)) for tick in range(0, axis_max + 1, step)],
    }
