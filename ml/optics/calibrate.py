"""Calibrates a lens from photos of a chessboard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from ml.arrays import FloatArray
from ml.errors import BadInputError
from ml.geometry import apply_homography
from ml.media.image import Photo
from ml.optics.chessboard import BoardSize, build_grid, find_chessboard
from ml.optics.lens import Lens, LensModel, apply_distortion, count_quarter_turns, project_to_image_plane
from ml.optics.plane_map import apply_poses, compute_pose, fit_ray_homography

MIN_PHOTOS, MAX_PHOTOS = 3, 60
_INTRINSIC_COUNT = 9  # fx, fy, cx, cy, k1, k2, p1, p2, k3
# Deviations that each cost as much as a one-pixel residual: of fx / fy from 1, of the principal point from the image
# center, and of k2, p1, p2 and k3 from 0. They regularize fits to few photos, and the image's far corners.
_PRIOR_SIGMAS = np.array([0.02, 0.05, 0.05, 1, 0.01, 0.01, 0.3])
_MAX_RELATIVE_ERROR = 0.002  # RMS reprojection error, as a fraction of the longer image side
_MAX_FOCAL_UNCERTAINTY = 0.15
_FISHEYE_ERROR_RATIO = 0.97  # the fisheye model is chosen only below this fraction of the pinhole model's error
_MAX_EVALUATIONS = 60


@dataclass(frozen=True)
class BoardView:
    """The chessboard corners (N, 2) in one upright photo, with its (width, height) and EXIF orientation."""

    corners: FloatArray
    size: tuple[int, int]
    orientation: int

    @classmethod
    def from_photo(cls, photo: Photo, board: BoardSize) -> BoardView:
        """Detect `board` in `photo`, in original pixels. Raises BadInputError if it is not fully visible."""
        corners, header = find_chessboard(photo.image, board), photo.header
        if corners is None:
            raise BadInputError(f"No whole chessboard with {board[0]} x {board[1]} inner corners was found.")
        return cls(
            apply_homography(photo.homography_to_original, corners), (header.width, header.height), header.orientation
        )

    def rotate_to_sensor(self, sensor_size: tuple[int, int]) -> FloatArray:
        """Return the corners (N, 2) in unrotated sensor pixels. Raises BadInputError if the sizes differ."""
        corners, (width, height) = self.corners, self.size
        for _ in range(count_quarter_turns(sensor_size, self.size, self.orientation)):
            corners, width, height = np.column_stack([corners[:, 1], width - corners[:, 0]]), height, width
        if (width, height) != sensor_size:
            raise BadInputError(
                f"The photos are of different sizes, {sensor_size[0]} x {sensor_size[1]} and {width} x {height}. "
                "Take them all with one camera, at one setting."
            )
        return corners


@dataclass(frozen=True)
class _LensFit:
    lens: Lens
    errors_px: FloatArray  # RMS reprojection error of each photo
    focal_uncertainty: float  # standard deviation of fx, relative to fx


def calibrate_camera(views: Sequence[BoardView], board: BoardSize) -> Lens:
    """Return the pinhole or fisheye lens, whichever fits `views` better.

    Duplicate photos are ignored, and those above three times the median error are dropped before a second fit. Raises
    BadInputError if the photos are too few, too similar or fit no lens.
    """
    views = list({view.corners.tobytes(): view for view in views}.values())
    if len(views) < MIN_PHOTOS:
        raise BadInputError(
            f"The board was found in {len(views)} different photos, and at least {MIN_PHOTOS} are needed; "
            "10 to 20 are better. Count the corners where four squares meet, not the squares."
        )
    sensor_size = views[0].size[::-1] if views[0].orientation in (6, 8) else views[0].size
    image_points = np.array([view.rotate_to_sensor(sensor_size) for view in views])
    board_points = build_grid(board, board[0] - 1, board[1] - 1)
    pinhole = _fit_lens("pinhole", sensor_size, board_points, image_points)
    fisheye = _fit_lens("fisheye", sensor_size, board_points, image_points)
    fit = fisheye if fisheye.errors_px.mean() < _FISHEYE_ERROR_RATIO * pinhole.errors_px.mean() else pinhole
    is_inlier = fit.errors_px < 3 * np.median(fit.errors_px)
    if MIN_PHOTOS <= is_inlier.sum() < len(is_inlier):
        fit = _fit_lens(fit.lens.model, sensor_size, board_points, image_points[is_inlier])
    if not (fit.lens.error_px or 0) <= _MAX_RELATIVE_ERROR * max(sensor_size):
        raise BadInputError(
            f"No lens fits these photos: the corners are {fit.lens.error_px:.1f} pixels off. "
            "Keep the board flat, and the zoom unchanged."
        )
    if not fit.focal_uncertainty <= _MAX_FOCAL_UNCERTAINTY:
        raise BadInputError("The photos are too much alike to tell the lens. Tilt the board a different way in each.")
    return fit.lens


def _fit_lens(
    model: LensModel, sensor_size: tuple[int, int], board_points: FloatArray, image_points: FloatArray
) -> _LensFit:
    """Fit the intrinsics and one pose per photo to `image_points` (photos, corners, 2) by Levenberg-Marquardt."""

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        """Return the reprojection residuals in pixels, then the intrinsics' deviations from their priors in sigmas."""
        normalized = project_to_image_plane(
            apply_poses(parameters[_INTRINSIC_COUNT:].reshape(-1, 6), board_points), model
        )
        residuals_px = (
            apply_distortion(normalized, parameters[4:_INTRINSIC_COUNT].tolist()) * parameters[:2]
            + parameters[2:4]
            - image_points
        )
        deviations = np.r_[
            parameters[0] / parameters[1] - 1,
            (parameters[2:4] - np.divide(sensor_size, 2)) / max(sensor_size),
            parameters[5:9],
        ]
        return np.concatenate([residuals_px.ravel(), deviations / _PRIOR_SIGMAS])

    def guess_parameters(focal: float) -> FloatArray:
        lens = Lens.create_default(*sensor_size, focal).model_copy(update={"model": model})
        poses = [compute_pose(fit_ray_homography(board_points, rays)) for rays in lens.unproject_pixels(image_points)]
        return np.concatenate([[lens.fx, lens.fy, lens.cx, lens.cy, 0, 0, 0, 0, 0], *poses])

    initial = min(
        map(guess_parameters, np.geomspace(0.2, 4, 14)),
        key=lambda parameters: np.abs(compute_residuals(parameters)).mean(),
    )
    jacobian = _build_jacobian(compute_residuals, len(image_points), board_points.size)
    fit = least_squares(
        compute_residuals, initial, jacobian, method="lm", x_scale="jac", ftol=1e-6, max_nfev=_MAX_EVALUATIONS
    )
    errors = np.sqrt(2 * (fit.fun[: image_points.size].reshape(len(image_points), -1) ** 2).mean(axis=1))
    error = float(np.sqrt((errors**2).mean()))
    fx, fy, cx, cy, *distortion = (float(f"{value:.7g}") for value in fit.x[:_INTRINSIC_COUNT])
    lens = Lens.create_default(*sensor_size).model_copy(
        update={"model": model, "fx": abs(fx), "fy": abs(fy), "cx": cx, "cy": cy, "distortion": distortion}
        | {"error_px": round(error, 3), "photos": len(image_points)}
    )
    fx_sigma = np.sqrt(abs(np.linalg.inv(fit.jac.T @ fit.jac + 1e-9 * np.eye(len(initial)))[0, 0]))
    return _LensFit(lens, errors, float(fx_sigma * max(error, 0.1) / abs(fx)))


def _build_jacobian(
    compute_residuals: Callable[[FloatArray], FloatArray], photo_count: int, residuals_per_photo: int
) -> Callable[[FloatArray], FloatArray]:
    """Return a finite-difference Jacobian function for `compute_residuals`.

    A pose affects only its own photo's residuals, so one evaluation perturbs a pose parameter in all photos.
    """
    rows, step = np.arange(photo_count * residuals_per_photo), 1e-6

    def compute_jacobian(parameters: FloatArray) -> FloatArray:
        """Return the forward-difference Jacobian. Poses are independent, so all photos are perturbed at once."""
        residuals = compute_residuals(parameters)
        jacobian = np.zeros((len(residuals), len(parameters)))
        for column in range(_INTRINSIC_COUNT + 6):
            perturbed = parameters.copy()
            perturbed[column if column < _INTRINSIC_COUNT else slice(column, None, 6)] += step
            derivative = (compute_residuals(perturbed) - residuals) / step
            if column < _INTRINSIC_COUNT:
                jacobian[:, column] = derivative
            else:
                jacobian[rows, column + rows // residuals_per_photo * 6] = derivative[rows]
        return jacobian

    return compute_jacobian


def validate_photo_count(photo_count: int) -> None:
    """Raise BadInputError if `photo_count` exceeds MAX_PHOTOS."""
    if photo_count > MAX_PHOTOS:
        raise BadInputError(f"There are {photo_count} photos; the limit is {MAX_PHOTOS}. 10 to 20 are enough.")
