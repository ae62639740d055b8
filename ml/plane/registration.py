"""Locates the plane in a photo from whichever kind of marks it has."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Point, apply_homography, compute_convex_hull, resize_image
from ml.media.image import Photo
from ml.optics.chessboard import MAX_CORNERS_PER_SIDE, BoardSize, build_grid, find_chessboard
from ml.optics.lens import Lens
from ml.optics.plane_map import PlaneMap, build_rectangle, require_inside_image
from ml.overlay import round_points
from ml.plane.aruco import detect_markers
from ml.plane.homography_fit import MIN_GRID_MARKS, compute_shape_error, fit_plane_map, fit_plane_map_and_lens
from ml.plane.rectangle_detection import find_sheet
from ml.plane.schema import Registration
from ml.plane.site import MarkType, PlaneSite

_MIN_COVERAGE = 0.45  # the fraction of the plane that the markers' convex hull must cover
_MAX_BOARD_CANDIDATES = 16


@dataclass(frozen=True)
class _Correspondences:
    plane_points: FloatArray  # in cm
    image_points: FloatArray  # in the original photo's pixels
    squares: FloatArray | None = None  # (N, 4, 2): the corners of printed markers
    is_ambiguous: bool = False


class PlaneLocator:
    """Locates a site's plane in one photo, from corners, detected marks, printed markers, a chessboard or a sheet."""

    def __init__(self, photo: Photo, site: PlaneSite, detected_marks: list[Point]) -> None:
        """`detected_marks` are the mark centers from the site's detector, in descending confidence."""
        self._photo, self._site, self._detected_marks = photo, site, detected_marks
        self._size_cm, self._image_size = (site.width_cm, site.height_cm), (photo.header.width, photo.header.height)
        self._lens = site.lens and site.lens.adapt_to_image(*self._image_size, photo.header.orientation)
        self._has_marks = bool(detected_marks)

    def locate_plane(self) -> Registration | None:
        """Return the registration from the site's corners or the first kind of marks found, or None if none is."""
        site = self._site
        if site.corners:
            require_inside_image(site.corners, *self._image_size, "corner")
            plane_points = build_grid(site.board, *self._size_cm) if site.board and len(site.corners) > 4 else None
            site_corners = _Correspondences(
                build_rectangle(*self._size_cm) if plane_points is None else plane_points, np.array(site.corners)
            )
            return self._fit_registration("given", site_corners)
        detectors: dict[MarkType, Callable[[], _Correspondences | None]] = {
            "detector": self._match_detected_marks,
            "printed": self._match_printed_markers,
            "chessboard": self._match_chessboard,
            "sheet": self._match_sheet,
        }
        for source, detect in detectors.items():
            if site.marks in (None, source) and (correspondences := detect()):
                return self._fit_registration(source, correspondences)
        return None

    def _fit_registration(self, source: str, correspondences: _Correspondences) -> Registration:
        """Fit the map with the site's lens, or else a lens estimated from the marks, or else the default lens."""
        corrected_by = None
        if self._lens:
            plane = fit_plane_map(self._lens, correspondences.plane_points, correspondences.image_points, self._size_cm)
            corrected_by = "lens"
        elif correspondences.squares is not None or len(correspondences.image_points) >= MIN_GRID_MARKS:
            plane = fit_plane_map_and_lens(
                self._image_size,
                correspondences.plane_points,
                correspondences.image_points,
                correspondences.squares,
                self._size_cm,
            )
            corrected_by = "marks"
        else:
            plane = fit_plane_map(
                Lens.create_default(*self._image_size),
                correspondences.plane_points,
                correspondences.image_points,
                self._size_cm,
            )
        residuals_cm = np.nan_to_num(
            np.linalg.norm(plane.to_plane(correspondences.image_points) - correspondences.plane_points, axis=1),
            nan=max(self._size_cm),
        )
        fields = {
            "source": source,
            "marks": round_points(correspondences.image_points),
            "map": plane,
            "corrected_by": corrected_by,
        }
        if correspondences.squares is not None:
            fields["mark_cm"] = np.nanmedian(
                np.linalg.norm(np.diff(plane.to_plane(correspondences.squares), axis=1), axis=-1)
            )
        return Registration.model_validate(
            fields
            | {
                "misfit_cm": residuals_cm.max(),
                "rival": correspondences.is_ambiguous,
                "fisheye": _has_fisheye_vignette(self._photo.image),
            }
        )

    def _to_original_pixels(self, points: FloatArray) -> FloatArray:
        return apply_homography(self._photo.homography_to_original, points)

    def _match_printed_markers(self) -> _Correspondences | None:
        """Return the printed markers' correspondences, or None if they are too few or cover too little of the plane."""
        fractions, centers, squares = detect_markers(self._photo.image)
        self._has_marks |= len(fractions) > 1
        if len(fractions) < 4:
            return None
        hull = compute_convex_hull(fractions)
        # Markers along a triangle determine the map only if they lie on more than one of its sides.
        if cv2.contourArea(hull) < _MIN_COVERAGE or (len(hull) < 4 and len(fractions) < 6):
            return None
        return _Correspondences(
            fractions * self._size_cm, self._to_original_pixels(centers), self._to_original_pixels(squares)
        )

    def _match_chessboard(self) -> _Correspondences | None:
        """Return the corner correspondences of the first board size that is detected, or None."""
        is_requested = self._site.marks == "chessboard" or self._site.board is not None
        for board in self._list_board_candidates():
            if (corners := find_chessboard(self._photo.image, board, thorough=is_requested)) is not None:
                return _Correspondences(build_grid(board, *self._size_cm), self._to_original_pixels(corners))
        return None

    def _list_board_candidates(self) -> list[BoardSize]:
        """Return the chessboard sizes to try, the finest first. Square cells and the aspect ratio leave only a few."""
        ratio = self._size_cm[0] / self._size_cm[1]
        if board := self._site.board:
            return [min(board, board[::-1], key=lambda candidate: abs((candidate[0] - 1) / (candidate[1] - 1) - ratio))]
        spans = [(round(rows * ratio), rows) for rows in range(2, MAX_CORNERS_PER_SIDE)]
        candidates = [
            (columns + 1, rows + 1)
            for columns, rows in spans
            if 2 <= columns < MAX_CORNERS_PER_SIDE and abs(columns / rows / ratio - 1) < 0.003
        ]
        return candidates[:_MAX_BOARD_CANDIDATES][::-1]

    def _match_sheet(self) -> _Correspondences | None:
        """Return the corner correspondences of a rectangle with the site's aspect ratio, or None."""
        if self._has_marks and not self._site.marks:
            return None  # the site's size is then measured between its marks, not across the board under them
        image = self._photo.image
        sheet = find_sheet(image, *self._size_cm, self._lens and self._lens.adapt_to_image(*image.shape[1::-1]))
        return sheet and _Correspondences(
            build_rectangle(*self._size_cm), self._to_original_pixels(sheet[0]), is_ambiguous=sheet[1]
        )

    def _match_detected_marks(self) -> _Correspondences | None:
        """Match the detector's marks to the grid. They are identical, so the origin is the one nearest the top left."""
        board = self._site.board or (2, 2)
        marks, plane_points = np.array(self._detected_marks[: board[0] * board[1]]), build_grid(board, *self._size_cm)
        if len(marks) < len(plane_points):
            return None
        hull = compute_convex_hull(marks)
        while len(hull) > 4:
            hull = max((np.delete(hull, index, axis=0) for index in range(len(hull))), key=cv2.contourArea)
        if len(hull) < 4:
            return None
        lens, candidates = self._lens or Lens.create_default(*self._image_size), []
        for corners in (np.roll(hull, shift, axis=0) for shift in range(4)):
            plane = PlaneMap.from_corners(lens, corners, *self._size_cm)
            nearest = np.linalg.norm(plane.to_image(plane_points)[:, None] - marks, axis=-1).argmin(axis=1)
            if len(set(nearest)) == len(plane_points):
                shape_error = compute_shape_error(plane, is_calibrated=self._lens is not None)
                candidates.append((shape_error + 0.02 * corners[0].sum() / sum(self._image_size), marks[nearest]))
        return (
            _Correspondences(plane_points, min(candidates, key=lambda candidate: candidate[0])[1])
            if candidates
            else None
        )


def _has_fisheye_vignette(image: ImageArray) -> bool:
    """Return whether the four corners are black while at least two sides are lit, as in a circular fisheye image."""
    thumbnail = resize_image(image, 15, 15).mean(axis=2)
    return bool(thumbnail[::14, ::14].max() < 12 and np.sort(thumbnail[[1, 7, 7, 13], [7, 1, 13, 7]])[2] > 30)
