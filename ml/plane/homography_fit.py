"""Fits the plane-to-image mapping, and optionally the lens, to the detected marks."""

import numpy as np
from scipy.optimize import least_squares

from ml.arrays import FloatArray
from ml.optics.lens import Lens, LensModel, apply_distortion, project_to_image_plane
from ml.optics.plane_map import PlaneMap, fit_ray_homography, to_homogeneous

MAX_SHAPE_ERROR = 0.06  # real sheets and boards stay under 0.03; a side that is 15% too long gives about 0.07
MIN_GRID_MARKS = 9
_FOCAL_RATIOS = np.geomspace(0.4, 3.2, 13)  # focal length over the longer image side
_MARK_SIGMA = 0.0004  # as a fraction of the longer image side
_UNIT_SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
# Each model's initial focal ratio, and the prior sigmas of log(focal length), cx, cy, k1 and k2.
_LENS_PRIORS: dict[LensModel, tuple[float, tuple[float, ...]]] = {
    "pinhole": (0.8, (1e-3, 0.015, 0.015, 0.25, 0.15)),
    "fisheye": (0.45, (0.5, 0.03, 0.03, 0.03, 0.01)),
}


def fit_plane_map(
    lens: Lens, plane_points: FloatArray, image_points: FloatArray, size_cm: tuple[float, float]
) -> PlaneMap:
    """Return the map that takes `plane_points` (N, 2), in cm, to `image_points` (N, 2) through a known `lens`."""
    homography = fit_ray_homography(plane_points, lens.unproject_pixels(image_points))
    return PlaneMap(lens=lens, homography=homography.tolist(), width=size_cm[0], height=size_cm[1])


def fit_plane_map_and_lens(
    image_size: tuple[int, int],
    plane_points: FloatArray,
    image_points: FloatArray,
    squares: FloatArray | None,
    size_cm: tuple[float, float],
) -> PlaneMap:
    """Return the map with a lens that is estimated from the marks themselves.

    Distortion curves a grid's rows and deforms printed markers, so even four markers' corners, `squares` (N, 4, 2),
    constrain it.
    """
    models: tuple[LensModel, ...] = ("pinhole", "fisheye") if len(image_points) >= MIN_GRID_MARKS else ("pinhole",)
    lens = min(
        (_fit_lens(model, image_size, plane_points, image_points, squares, size_cm) for model in models),
        key=lambda fit: fit[0],
    )[1]
    if not np.isfinite(lens.unproject_pixels(image_points)).all():
        lens = Lens.create_default(*image_size)
    return fit_plane_map(lens, plane_points, image_points, size_cm)


def fit_focal_length(plane: PlaneMap) -> PlaneMap:
    """Return `plane` refitted with the focal length that minimizes its shape error, with a weak prior on its own."""
    lens, corners = plane.lens, plane.project_corners()
    undistorted_corners = project_to_image_plane(lens.unproject_pixels(corners), "pinhole") * lens.fx + (
        lens.width / 2,
        lens.height / 2,
    )

    def compute_cost(candidate: PlaneMap) -> float:
        return candidate.estimate_camera()[1] + 0.004 * abs(float(np.log(candidate.lens.fx / lens.fx)))

    lenses = (Lens.create_default(lens.width, lens.height, focal_ratio) for focal_ratio in _FOCAL_RATIOS)
    return min(
        (
            PlaneMap.from_corners(candidate_lens, undistorted_corners, plane.width, plane.height)
            for candidate_lens in lenses
        ),
        key=compute_cost,
    )


def compute_shape_error(plane: PlaneMap, *, is_calibrated: bool) -> float:
    """Return the corners' deviation from any view of the stated rectangle, as a fraction of its apparent size."""
    return (plane if is_calibrated or plane.lens.model == "fisheye" else fit_focal_length(plane)).estimate_camera()[1]


def _fit_lens(
    model: LensModel,
    image_size: tuple[int, int],
    plane_points: FloatArray,
    image_points: FloatArray,
    squares: FloatArray | None,
    size_cm: tuple[float, float],
) -> tuple[float, Lens]:
    """Return the final least-squares cost and the fitted lens.

    The parameters are 5 intrinsics, 8 homography corrections and, with `squares`, the markers' common half size and
    each one's angle.
    """
    (focal_ratio, prior_sigmas), longer_side_px = _LENS_PRIORS[model], max(image_size)
    initial_lens = Lens.create_default(*image_size, focal_ratio).model_copy(update={"model": model})
    initial_map = fit_plane_map(initial_lens, plane_points, image_points, size_cm)
    initial_homography, marker_parameters, observed = np.array(initial_map.homography), np.zeros(0), image_points
    if squares is not None:
        marker_transforms = (initial_map.to_plane(squares) - plane_points[:, None]) @ (1, 1j) / _UNIT_SQUARE
        marker_parameters = np.array([np.abs(marker_transforms).mean(), *np.angle(marker_transforms.mean(axis=1))])
        observed = np.vstack([image_points, *squares])

    def unpack_intrinsics(parameters: FloatArray) -> tuple[float, FloatArray, list[float]]:
        """Return the focal length and principal point in pixels, and two distortion coefficients."""
        return (
            initial_lens.fx * np.exp(parameters[0]),
            np.divide(image_size, 2) + parameters[1:3] * longer_side_px,
            parameters[3:5].tolist(),
        )

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        """Return the reprojection residuals, then the intrinsics' deviations from their priors, in sigmas."""
        homography = initial_homography + np.append(parameters[5:13], 0).reshape(3, 3) * initial_homography[2, 2] / (
            *size_cm,
            1,
        )
        points = plane_points
        if squares is not None:
            corner_offsets = parameters[13] * np.exp(1j * parameters[14:, None]) * _UNIT_SQUARE
            points = np.vstack(
                [plane_points, *(plane_points[:, None] + np.stack([corner_offsets.real, corner_offsets.imag], axis=-1))]
            )
        focal_px, principal_point, distortion = unpack_intrinsics(parameters)
        residuals_px = (
            apply_distortion(project_to_image_plane(to_homogeneous(points) @ homography.T, model), distortion)
            * focal_px
            + principal_point
            - observed
        )
        return np.concatenate([residuals_px.ravel() / (_MARK_SIGMA * longer_side_px), parameters[:5] / prior_sigmas])

    fit = least_squares(
        compute_residuals, np.concatenate([np.zeros(13), marker_parameters]), method="lm", ftol=1e-6, max_nfev=1500
    )
    focal_px, (cx, cy), distortion = unpack_intrinsics(fit.x)
    intrinsics = {
        "fx": float(focal_px),
        "fy": float(focal_px),
        "cx": float(cx),
        "cy": float(cy),
        "distortion": distortion,
    }
    return float(fit.cost), initial_lens.model_copy(update=intrinsics)
