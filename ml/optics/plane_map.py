"""Maps between image pixels and coordinates on a planar rectangle of known size."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import AfterValidator, BaseModel, Field, FiniteFloat
from scipy.spatial.transform import Rotation

from ml.arrays import FloatArray, ImageArray, normalize_vectors
from ml.errors import BadInputError
from ml.geometry import Box, Point
from ml.media.image_header import ImageHeader
from ml.optics.lens import Lens, project_to_image_plane

_GRID_STEP_PX = 8  # spacing of the exactly projected points in a rectified image; the rest are interpolated


def validate_corner_order(corners: list[Point]) -> list[Point]:
    """Return `corners` if they are a convex quadrilateral in either winding order. Otherwise raise ValueError."""
    if len(corners) != 4:
        raise ValueError("give four corners")
    edges = np.roll(corners, -1, axis=0) - corners
    cross_products = edges[:, 0] * np.roll(edges[:, 1], -1) - edges[:, 1] * np.roll(edges[:, 0], -1)
    if not ((cross_products > 1).all() or (cross_products < -1).all()):
        raise ValueError("the corners must go once round the rectangle, with no three in a line")
    return corners


FinitePoint = tuple[FiniteFloat, FiniteFloat]
Length = Annotated[float, Field(ge=0.01, le=1e6)]
Corners = Annotated[list[FinitePoint], AfterValidator(validate_corner_order)]


def build_rectangle(width: float, height: float) -> FloatArray:
    """Return the corners (4, 2) of a `width` x `height` rectangle, clockwise from the origin at its top left."""
    return np.array([(0, 0), (width, 0), (width, height), (0, height)], float)


def to_homogeneous(points: FloatArray) -> FloatArray:
    """Return `points` (..., D) with a final coordinate of 1, as (..., D + 1)."""
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def require_inside_image(points: list[Point], width: int, height: int, point_name: str) -> None:
    """Raise BadInputError, naming `point_name`, if a point is outside the `width` x `height` image."""
    for x, y in points:
        if not Box(0, 0, width, height).expand_by(1.01).contains_point((x, y)):
            raise BadInputError(f"The {point_name} {x:g},{y:g} is outside the picture, which is {width} x {height}.")


def fit_ray_homography(plane_points: FloatArray, rays: FloatArray) -> FloatArray:
    """Return the 3 x 3 homography from `plane_points` (N, 2) to `rays` (N, 3), by normalized DLT.

    Fitting to rays instead of pixels works at any angle from the optical axis. Raises BadInputError for a NaN ray.
    """
    if not np.isfinite(rays).all():
        raise BadInputError("A corner lies where the lens file does not reach. Calibrate with boards near the edges.")
    center, scale = plane_points.mean(axis=0), plane_points.std()
    normalization = np.array([(1, 0, -center[0]), (0, 1, -center[1]), (0, 0, scale)]) / scale
    normalized = to_homogeneous(plane_points) @ normalization.T
    constraints = np.einsum("nij,nk->nijk", np.cross(rays[:, None], np.eye(3)), normalized).reshape(-1, 9)
    homography = np.linalg.svd(constraints, full_matrices=False)[2][-1].reshape(3, 3)
    return np.asarray(homography @ normalization * np.sign((normalized @ homography.T * rays).sum()))


def compute_pose(homography: FloatArray) -> FloatArray:
    """Return the plane-to-camera pose (6,) of a ray homography: a rotation vector, then a translation."""
    x, y, translation = (homography / np.linalg.norm(homography[:, :2], axis=0).mean()).T
    left, _, right = np.linalg.svd(np.column_stack([x, y, np.cross(x, y)]))
    return np.concatenate([Rotation.from_matrix(left @ right).as_rotvec(), translation])


def apply_poses(poses: FloatArray, plane_points: FloatArray) -> FloatArray:
    """Return camera coordinates (P, N, 3) of `plane_points` (N, 2 or 3) under each of `poses` (P, 6)."""
    rotations = Rotation.from_rotvec(poses[:, :3]).as_matrix()
    return np.asarray(plane_points @ rotations[..., : plane_points.shape[-1]].transpose(0, 2, 1) + poses[:, None, 3:])


class PlaneMap(BaseModel, frozen=True):
    """The projection of a rectangle into an image. Plane coordinates have the unit of `width` and `height`."""

    lens: Lens
    homography: list[list[float]]  # 3 x 3, from homogeneous plane coordinates to a camera ray
    width: float
    height: float

    @classmethod
    def from_corners(cls, lens: Lens, corners: FloatArray | list[Point], width: float, height: float) -> PlaneMap:
        """Return the map of a `width` x `height` rectangle whose four `corners` are seen at these pixels."""
        homography = fit_ray_homography(build_rectangle(width, height), lens.unproject_pixels(np.array(corners, float)))
        return cls(lens=lens, homography=homography.tolist(), width=width, height=height)

    @classmethod
    def from_site_camera(cls, header: ImageHeader, lens: Lens | None, corners: list[Point], size: Point) -> PlaneMap:
        """Return the map for a site's `corners` and optional `lens`, validated against and adapted to the image."""
        require_inside_image(corners, header.width, header.height, "corner")
        lens = lens and lens.adapt_to_image(header.width, header.height, header.orientation)
        return cls.from_corners(lens or Lens.create_default(header.width, header.height), corners, *size)

    def to_image(self, plane_points: FloatArray) -> FloatArray:
        """Return the pixel coordinates (..., 2) of `plane_points` (..., 2)."""
        return self.lens.project_rays(to_homogeneous(plane_points) @ np.array(self.homography).T)

    def to_plane(self, pixels: FloatArray) -> FloatArray:
        """Return the plane coordinates (..., 2) of `pixels` (..., 2); NaN beyond the plane's horizon."""
        homogeneous = self.lens.unproject_pixels(pixels) @ np.linalg.inv(self.homography).T
        return np.asarray(homogeneous[..., :2] / np.where(homogeneous[..., 2:] > 0, homogeneous[..., 2:], np.nan))

    def project_corners(self) -> FloatArray:
        """Return the rectangle's corners (4, 2) in pixels."""
        return self.to_image(build_rectangle(self.width, self.height))

    def project_border(self) -> FloatArray:
        """Return the rectangle's outline (48, 2) in pixels, including the curvature from lens distortion."""
        corners = build_rectangle(self.width, self.height)
        return self.to_image(np.linspace(corners, np.roll(corners, -1, axis=0), 12, False, axis=1).reshape(-1, 2))

    def compute_px_per_unit(self) -> float:
        """Return the rectangle's mean image scale, in pixels per plane unit."""
        return float(np.sqrt(cv2.contourArea(self.project_border().astype(np.float32)) / (self.width * self.height)))

    def fit_rigid_pose(self) -> PlaneMap:
        """Return the nearest map that a rigid camera pose can produce.

        This averages out errors in the corners, provided that the lens is correct.
        """
        corners = build_rectangle(self.width, self.height)
        rays = normalize_vectors(to_homogeneous(corners) @ np.array(self.homography).T)
        # Solve in a virtual camera that faces the rectangle, so that all corners are in front even with a fisheye.
        forward = normalize_vectors(rays.mean(axis=0))
        right = normalize_vectors(np.cross(np.cross(forward, rays[1] - rays[0]), forward))
        virtual_axes = np.column_stack([right, np.cross(forward, right), forward])
        pnp_arguments = (
            to_homogeneous(corners) * (1, 1, 0),
            project_to_image_plane(rays @ virtual_axes, "pinhole"),
            np.eye(3),
            np.zeros(4),
        )
        try:
            _, rotation, translation = cv2.solvePnP(*pnp_arguments, flags=cv2.SOLVEPNP_SQPNP)
        except cv2.error as error:
            raise BadInputError("The corners are too close together, or too nearly in a line.") from error
        rotation, translation = cv2.solvePnPRefineLM(*pnp_arguments, rotation, translation)
        homography = virtual_axes @ np.column_stack([cv2.Rodrigues(rotation)[0][:, :2], translation])
        return self.model_copy(update={"homography": homography.tolist()})

    def estimate_camera(self) -> tuple[FloatArray, float]:
        """Return the camera's position (3,) in plane coordinates, and the shape error.

        The shape error is the corners' deviation from the rigid fit, as a fraction of the rectangle's apparent size.
        """
        rigid = np.array(self.fit_rigid_pose().homography)
        corners = to_homogeneous(build_rectangle(self.width, self.height))
        observed, fitted = (
            normalize_vectors(corners @ homography.T) for homography in (np.array(self.homography), rigid)
        )
        axes = np.array([rigid[:, 0], rigid[:, 1], np.cross(rigid[:, 0], rigid[:, 1])])
        return -axes @ rigid[:, 2], float(
            np.linalg.norm(observed - fitted) / np.linalg.norm(observed - observed.mean(axis=0))
        )

    def rectify_image(self, image: ImageArray, area: Box, size: tuple[int, int]) -> ImageArray:
        """Return a fronto-parallel image, of `size` (width, height), of `area` in plane coordinates.

        `image` may be a downscaled copy of the one that the lens describes.
        """
        required_width_px = np.sqrt(size[0] * size[1] / area.area) / self.compute_px_per_unit() * self.lens.width * 1.3
        if (reduction := int(image.shape[1] / required_width_px + 0.3)) > 1:  # otherwise thin lines would alias
            image = np.asarray(cv2.resize(image, None, None, 1 / reduction, 1 / reduction, cv2.INTER_AREA), np.uint8)
        x, y = ((np.arange(-1, size_px // _GRID_STEP_PX + 2) + 0.5) * _GRID_STEP_PX / size_px for size_px in size)
        coarse_map = self.to_image(np.stack(np.meshgrid(area.x0 + x * area.width, area.y0 + y * area.height), axis=-1))
        coarse_map = (coarse_map * image.shape[1::-1] / (self.lens.width, self.lens.height) - 0.5).clip(-3e4, 3e4)
        dense_map = cv2.resize(coarse_map.astype(np.float32), None, None, _GRID_STEP_PX, _GRID_STEP_PX)
        source_pixels = dense_map[_GRID_STEP_PX:, _GRID_STEP_PX:][: size[1], : size[0]]
        rectified = cv2.remap(image, source_pixels, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(rectified, np.uint8)
