"""Computes positions, sizes and distances from a plane's observation."""

import cv2
import numpy as np

from ml.arrays import FloatArray
from ml.geometry import Point
from ml.measurement import Measurement, RefusalReason, Status
from ml.overlay import Shape, round_points
from ml.plane.homography_fit import MAX_SHAPE_ERROR, compute_shape_error, fit_focal_length
from ml.plane.schema import ObjectDetails, PlaneDetails, PlaneObject, PlaneObservation, Registration
from ml.plane.site import PlaneSite

NO_SIZE = RefusalReason("The area's real size is not known.", "Give its width and height, or choose its site.")
NO_MARKS = RefusalReason(
    "No printed marks, chessboard or sheet of these proportions was found.",
    "Keep all four corners in the photo, on a ground of another colour, and check the size. Or click the corners.",
)
BEYOND_HORIZON = RefusalReason("A point is beyond the plane's horizon.", "Choose points that lie on the surface.")
PATTERNED = RefusalReason(
    "The area was found, but its surface is too patterned to tell objects from it.",
    "Click two points for a distance, lay the objects on a plain sheet, or train a detector for them.",
)
ADVICE = "Check the corners on the overlay, and the size that was given."
MAX_DISTANCE_MATRIX_SIZE = 50
_CLICK_ERROR_PX = 1.2
# As fractions of the diagonal. Combined with the click error, these covered 90% or more of distances on real boards.
_RELATIVE_ERRORS = {"lens": 0.0012, "marks": 0.002, None: 0.012}
_MAX_RELATIVE_RESIDUAL = 0.01
_MAX_EXTRAPOLATION = 0.25


def solve(observation: PlaneObservation, site: PlaneSite | None = None) -> Measurement:
    """Return the distance in cm between the site's first two points, or else the number of points or objects."""
    registration = observation.registration
    if site is None or registration is None:
        return _build_refusal(NO_MARKS if site else NO_SIZE, observation, {"points": [], "objects": []}, [])
    points = registration.map.to_plane(np.array(site.points).reshape(-1, 2))
    shapes = _build_plane_shapes(registration)
    if np.isnan(points).any():
        return _build_refusal(BEYOND_HORIZON, observation, {"points": [], "objects": []}, shapes)
    parallax = _compute_parallax_correction(registration, site.object_height_cm)
    objects = [
        _describe_object(number, plane_object, parallax, registration)
        for number, plane_object in enumerate(observation.things, 1)
    ]
    centers = np.array([(object_details["x_cm"], object_details["y_cm"]) for object_details in objects]).reshape(-1, 2)
    details: PlaneDetails = {
        "points": (points if site.points else centers).round(4).tolist(),
        "objects": objects,
        "distances_cm": _compute_distance_matrix(centers) if len(centers) <= MAX_DISTANCE_MATRIX_SIZE else None,
        "error_cm": round(estimate_error_cm(registration), 3),
        "marks": registration.source,
        "corners": round_points(registration.map.project_corners()),
        "corrected_by": registration.corrected_by,
        "patterned": observation.patterned,
    }
    shapes += _build_object_shapes(observation.things) + _build_point_shapes(site.points)
    if observation.patterned and not site.points:
        return _build_refusal(PATTERNED, observation, details, shapes)
    value, unit, error = float(len(site.points) or len(objects)), "point" if site.points else "objects", 0.0
    if len(points) > 1:
        value, unit, error = round(float(np.linalg.norm(points[1] - points[0])), 3), "cm", details["error_cm"]
    warnings = list_warnings(registration, points)
    return Measurement(
        kind="plane",
        status=Status.UNSURE if warnings else Status.MEASURED,
        reason=" ".join(warnings) or None,
        advice=ADVICE if warnings else None,
        value=value,
        unit=unit,
        low=round(max(value - error, 0), 3),
        high=round(value + error, 3),
        details=dict(details),
        overlay=shapes,
        models=observation.models,
    )


def estimate_error_cm(registration: Registration) -> float:
    """Return the half-width, in cm, of a distance's 90% interval."""
    plane = registration.map
    mapping_error_cm = _RELATIVE_ERRORS[registration.corrected_by] * np.hypot(plane.width, plane.height)
    return float(
        np.linalg.norm([mapping_error_cm, _CLICK_ERROR_PX / plane.compute_px_per_unit(), registration.misfit_cm])
    )


def list_warnings(registration: Registration, points: FloatArray) -> list[str]:
    """Return the reasons to mark a result as unsure. `points` (N, 2) are in cm."""
    plane, warnings = registration.map, []
    if registration.misfit_cm > _MAX_RELATIVE_RESIDUAL * np.hypot(plane.width, plane.height):
        warnings.append(f"A mark is {registration.misfit_cm:.1f} cm from where it should be.")
    if compute_shape_error(plane, is_calibrated=registration.corrected_by == "lens") > MAX_SHAPE_ERROR:
        warnings.append(
            f"The corners don't look like a rectangle of {plane.width:g} x {plane.height:g} cm. "
            "Its sides may be swapped, or the lens may be a wide one that needs calibrating."
        )
    if registration.fisheye and not registration.corrected_by:
        warnings.append("The photo looks like a fisheye's, which needs a lens file or nine marks.")
    if registration.rival:
        warnings.append("Two outlines could be the sheet. The outer one was taken.")
    if (np.abs(points / (plane.width, plane.height) - 0.5) > 0.5 + _MAX_EXTRAPOLATION).any():
        warnings.append("A point is far outside the marked area, where errors grow quickly.")
    return warnings


def _build_refusal(
    refusal: RefusalReason, observation: PlaneObservation, details: PlaneDetails, shapes: list[Shape]
) -> Measurement:
    """Return a refused measurement that retains `details` and has `shapes` as its overlay."""
    fields = {"details": details, "overlay": shapes, "models": observation.models}
    return Measurement.model_validate(
        {"kind": "plane", "status": Status.REFUSED, "unit": "cm"} | refusal._asdict() | fields
    )


def _compute_parallax_correction(registration: Registration, height_cm: float) -> FloatArray:
    """Return (scale, x offset, y offset), which maps the apparent position of an object's top to its base, in cm."""
    if not height_cm:
        return np.array([1.0, 0, 0])
    is_calibrated = registration.corrected_by == "lens" or registration.map.lens.model == "fisheye"
    camera = (registration.map if is_calibrated else fit_focal_length(registration.map)).estimate_camera()[0]
    height_ratio = min(height_cm / abs(camera[2]), 0.5)
    return np.array([1 - height_ratio, *camera[:2] * height_ratio])


def _describe_object(
    number: int, plane_object: PlaneObject, parallax: FloatArray, registration: Registration
) -> ObjectDetails:
    """Return the object's centroid and dimensions in cm, corrected for `parallax`."""
    silhouette = registration.map.to_plane(np.array(plane_object.outline)).astype(np.float32)
    base = silhouette
    if parallax[0] < 1:  # the silhouette is the union of the base and the displaced top
        corrected = (silhouette * parallax[0] + parallax[1:]).astype(np.float32)
        intersection_area, intersection = cv2.intersectConvexConvex(
            cv2.convexHull(silhouette), cv2.convexHull(corrected)
        )
        base = (
            np.asarray(intersection, np.float32).reshape(-1, 2)
            if intersection_area > 0
            else (silhouette + corrected) / 2
        )
    moments, sides = cv2.moments(base), cv2.minAreaRect(base)[1]
    x, y = np.array([moments["m10"], moments["m01"]]) / moments["m00"] if moments["m00"] else base.mean(axis=0)
    width, height = np.ptp(base, axis=0)
    return {
        "number": number,
        "name": plane_object.name,
        "cut": plane_object.cut,
        "x_cm": round(float(x), 2),
        "y_cm": round(float(y), 2),
        "length_cm": round(max(sides), 2),
        "breadth_cm": round(min(sides), 2),
        "width_cm": round(float(width), 2),
        "height_cm": round(float(height), 2),
        "area_cm2": round(moments["m00"], 2),
    }


def _compute_distance_matrix(positions: FloatArray) -> list[list[float]]:
    matrix: list[list[float]] = np.linalg.norm(positions[:, None] - positions, axis=-1).round(2).tolist()
    return matrix


def _build_plane_shapes(registration: Registration) -> list[Shape]:
    """Return overlay polygons for the plane's border and for each mark."""
    marks = [
        Shape(layer="scale", form="polygon", points=_build_mark_outline(mark, registration), main=False)
        for mark in registration.marks
    ]
    return [Shape(layer="scale", form="polygon", points=round_points(registration.map.project_border())), *marks]


def _build_mark_outline(center: Point, registration: Registration) -> list[Point]:
    radius = 0.006 * max(registration.map.lens.width, registration.map.lens.height)
    return round_points(np.add(center, radius * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])))


def _build_object_shapes(objects: list[PlaneObject]) -> list[Shape]:
    """Return an outline and a numbered label for each of `objects`."""
    shapes = []
    for number, plane_object in enumerate(objects, 1):
        outline = np.array(plane_object.outline)
        label_position = round_points(np.array([(outline[:, 0].mean(), outline[:, 1].min() - 2)]))
        shapes.append(Shape(layer="outline", form="polygon", points=plane_object.outline, doubtful=plane_object.cut))
        shapes.append(
            Shape(
                layer="label",
                form="text",
                points=label_position,
                text=f"{number} {plane_object.name or ''}".strip(),
                main=False,
            )
        )
    return shapes


def _build_point_shapes(points: list[Point]) -> list[Shape]:
    dots = [Shape(layer="waterline", form="line", points=[(x, y), (x + 0.1, y)]) for x, y in points]
    return dots + ([Shape(layer="waterline", form="line", points=points[:2], main=False)] if len(points) > 1 else [])
