"""Printable pages of fiducial marks and of a calibration chessboard."""

import numpy as np
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ml.arrays import Mask
from ml.optics.chessboard import build_grid
from ml.plane.aruco import MARKER_CELLS, compute_marker_id, render_marker
from webapp.planes.forms import MarksForm


@require_safe
def show_printable_marks(request: HttpRequest) -> HttpResponse:
    """Render each mark of the requested grid as SVG, with its position on the plane in cm."""
    form = MarksForm({"per_side": 2, "side_cm": 14, "width_cm": 100, "height_cm": 100} | request.GET.dict())
    mark_contexts, cleaned_data = [], form.cleaned_data if form.is_valid() else {}
    for x_fraction, y_fraction in build_grid((cleaned_data["per_side"],) * 2, 1, 1).tolist() if cleaned_data else ():
        position_cm = {"x": x_fraction * cleaned_data["width_cm"], "y": y_fraction * cleaned_data["height_cm"]}
        mark_contexts.append(
            position_cm | {"path": _build_svg_path(render_marker(compute_marker_id(x_fraction, y_fraction)) == 0)}
        )
    context = {
        "form": form,
        "marks": mark_contexts,
        "paper_cm": f"{cleaned_data.get('side_cm', 0) * (MARKER_CELLS + 2) / MARKER_CELLS:.2f}",
    }
    return render(request, "planes/marks.html", context, status=200 if cleaned_data else 422)


@require_safe
def show_printable_chessboard(request: HttpRequest) -> HttpResponse:
    """Render a chessboard with 9x6 inner corners as SVG."""
    return render(
        request, "planes/chessboard.html", {"path": _build_svg_path(np.indices((10, 7)).sum(axis=0) % 2 == 0)}
    )


def _build_svg_path(black_mask: Mask) -> str:
    """Return SVG path data with a unit square for each true cell of `black_mask` (rows, columns)."""
    return "".join(f"M{x},{y}h1v1h-1z" for y, x in np.argwhere(black_mask).tolist())
