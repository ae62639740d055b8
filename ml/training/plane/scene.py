"""Renders synthetic photos of a marked board with objects, and of a chessboard through the same lenses."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ml.arrays import FloatArray, ImageArray
from ml.geometry import Box, compute_convex_hull, compute_homography
from ml.optics.chessboard import BoardSize, build_grid
from ml.optics.lens import Lens
from ml.optics.plane_map import PlaneMap, apply_poses, build_rectangle
from ml.plane.aruco import MARKER_CELLS, compute_marker_id, render_marker
from ml.training.camera_effects import simulate_exposure
from ml.training.plane import test_set
from ml.training.random_sampler import RandomSampler
from ml.training.surfaces import render_plain_surface, render_texture
from ml.training.textures import sample_rgb
from ml.training.vector_canvas import VectorCanvas

_PX_PER_CM = 8
_MARGIN_CM = 14
_GRID_STEP_PX = 8
_FLOOR_SEEDS = (0, 3)
_UNIT_SQUARE = build_rectangle(1, 1) - 0.5


@dataclass(frozen=True)
class SyntheticCamera:
    """A lens and its pose relative to the plane."""

    lens: Lens
    pose: FloatArray  # (6,): the rotation vector and translation from plane to camera coordinates

    @classmethod
    def sample_facing(
        cls, lens: Lens, size: FloatArray, fill_fraction: float, sampler: RandomSampler
    ) -> SyntheticCamera:
        """Return a randomly posed camera that sees all of a rectangle of `size` (width, height) and its margin."""
        tilt, azimuth = math.radians(test_set.MAX_TILT_DEG) * sampler.uniform(0.1, 1), sampler.uniform(0, 2 * math.pi)
        roll = sampler.choice([0, math.pi]) + sampler.normal(0.15)
        rotation = Rotation.from_rotvec([tilt * math.cos(azimuth), tilt * math.sin(azimuth), 0])
        rotation = rotation * Rotation.from_rotvec([0, 0, roll])
        offset = sampler.rng.uniform(-1, 1, 2) * (1.08 - fill_fraction) * (0.8, 0.4)
        outline = (build_rectangle(*size) - size / 2) * 1.13 / fill_fraction**0.3 + size / 2
        for distance in size.max() * np.geomspace(0.8 / fill_fraction, 8, 120):
            camera = cls(
                lens, np.r_[rotation.as_rotvec(), np.r_[offset, 1] * distance - rotation.apply([*size / 2, 0])]
            )
            if (np.abs(camera.project_points(outline) / (lens.width, lens.height) - 0.5) < 0.5).all():
                break
        return camera

    def project_points(self, plane_points: FloatArray, height: float = 0) -> FloatArray:
        """Return the pixels (N, 2) of `plane_points` (N, 2) that are `height` above the plane."""
        points_3d = np.column_stack([plane_points, np.full(len(plane_points), -height)])
        return self.lens.project_rays(apply_poses(self.pose[None], points_3d)[0])

    def draw_texture(self, canvas: VectorCanvas, texture: ImageArray, origin: FloatArray, px_per_unit: float) -> None:
        """Draw `texture` on `canvas` as if it lay on the plane with its top left corner at `origin`."""
        plane = PlaneMap.from_corners(self.lens, self.project_points(build_rectangle(5, 5)), 5, 5)
        x, y = ((np.arange(-1, side // _GRID_STEP_PX + 1) + 0.5) * _GRID_STEP_PX for side in canvas.size)
        coarse_map = (plane.to_plane(np.stack(np.meshgrid(x, y), axis=-1)) - origin) * px_per_unit - 0.5
        dense_map = cv2.resize(
            np.nan_to_num(coarse_map, nan=-9e3).astype(np.float32), None, None, _GRID_STEP_PX, _GRID_STEP_PX
        )
        source_pixels = np.ascontiguousarray(dense_map[_GRID_STEP_PX:-_GRID_STEP_PX, _GRID_STEP_PX:-_GRID_STEP_PX])
        cv2.remap(cv2.GaussianBlur(texture, (0, 0), 0.7), source_pixels, None, 1, canvas.image, cv2.BORDER_TRANSPARENT)


@dataclass(frozen=True)
class PlaneScene:
    """A synthetic photo of objects on a plane, and its ground truth."""

    image: ImageArray
    lens_index: int
    positions: FloatArray  # (N, 2): the centers of the objects' footprints, in cm
    height_cm: float
    boxes: list[tuple[str, Box]]  # of objects and markers, in pixels


def generate_scene(seed: int, index: int, markers_per_side: int = 2) -> PlaneScene:
    """Return scene `index` of `seed`. `markers_per_side` changes only the markers."""
    sampler, size, lens_index = RandomSampler(seed, index), np.array(test_set.AREA_CM), index % len(test_set.LENSES)
    camera = SyntheticCamera.sample_facing(test_set.LENSES[lens_index], size, 1, sampler)
    board_color = sample_rgb(sampler, saturation=(0, 0.25), value=sampler.choice([(0.6, 0.9), (0.6, 0.9), (0.2, 0.35)]))
    board = VectorCanvas(render_plain_surface(tuple((size + 2 * _MARGIN_CM) * _PX_PER_CM), board_color, sampler, 0.05))
    height, footprints = sampler.uniform(*test_set.HEIGHTS_CM), _sample_footprints(size, sampler)
    _cast_shadows(board, footprints, height, sampler)
    marks = _draw_markers(board, size, markers_per_side, RandomSampler(seed, index, 1))
    image_size = (camera.lens.width, camera.lens.height)
    canvas = VectorCanvas(
        render_texture(image_size, sampler.choice(["planks", "plaster", "masonry"]), _FLOOR_SEEDS, sampler)
    )
    camera.draw_texture(canvas, board.image, np.full(2, -_MARGIN_CM), _PX_PER_CM)
    boxes = [("corner", Box.from_points(camera.project_points(mark))) for mark in marks]
    for name, footprint in footprints:
        hue = (0.55, 0.68) if name == "robot" else (0.03, 0.12)
        color = sample_rgb(sampler, hue, (0.55, 0.95), (0.6, 0.95))
        top = camera.project_points(footprint, height * sampler.uniform(0.75, 1.25))
        silhouette = compute_convex_hull(camera.project_points(footprint), top)
        canvas.fill_polygon(silhouette, color * sampler.uniform(0.55, 0.8))
        canvas.fill_polygon(top, color)
        boxes.append((name, Box.from_points(silhouette)))
    plane_points = np.array([footprint.mean(axis=0) for _, footprint in footprints])
    return PlaneScene(
        simulate_exposure(canvas.image, 16, test_set.AUGMENTATION_STRENGTH, sampler),
        lens_index,
        plane_points,
        height,
        boxes,
    )


def render_chessboard(lens: Lens, board: BoardSize, sampler: RandomSampler) -> tuple[ImageArray, FloatArray]:
    """Return a randomly posed photo of a chessboard through `lens`, and its inner corners (N, 2) in row-major order."""
    squares = np.pad(np.indices((board[1] + 1, board[0] + 1)).sum(axis=0) % 2, 1, constant_values=1) * 200 + 25
    texture = np.dstack([np.kron(squares, np.ones((48, 48)))] * 3).astype(np.uint8)
    camera = SyntheticCamera.sample_facing(lens, np.add(board, 2.0), sampler.uniform(0.6, 1), sampler)
    canvas = VectorCanvas(render_plain_surface((lens.width, lens.height), np.full(3, 120.0), sampler))
    camera.draw_texture(canvas, texture, np.full(2, -0.5), 48)
    corners = camera.project_points(build_grid(board, board[0] - 1, board[1] - 1) + 1.5)
    return simulate_exposure(canvas.image, 12, 0, sampler), corners


def _rotate_points(points: FloatArray, angle: float) -> FloatArray:
    return np.asarray(points @ [(math.cos(angle), math.sin(angle)), (-math.sin(angle), math.cos(angle))])


def _to_board_pixels(plane_points: FloatArray) -> FloatArray:
    return (plane_points + _MARGIN_CM) * _PX_PER_CM


def _sample_footprints(size: FloatArray, sampler: RandomSampler) -> list[tuple[str, FloatArray]]:
    """Return each object's class name and footprint polygon in cm, clear of the markers and of each other."""
    occupied, footprints = list(build_grid((3, 3), *size)), []
    circle = np.column_stack([np.cos(angles := np.arange(24) * math.pi / 12), np.sin(angles)]) / 2
    for min_cm, max_cm in test_set.OBJECT_CM:
        position = occupied[0]
        while np.linalg.norm(np.array(occupied) - position, axis=1).min() < 24:
            position = sampler.rng.uniform(12, size - 12)
        occupied.append(position)
        shape = (
            _UNIT_SQUARE * sampler.rng.uniform(min_cm, max_cm, 2)
            if max_cm < 10
            else circle * sampler.uniform(min_cm, max_cm)
        )
        footprints.append(
            ("robot" if max_cm < 10 else "cart", position + _rotate_points(shape, sampler.uniform(0, math.pi)))
        )
    return footprints


def _cast_shadows(
    board: VectorCanvas, footprints: list[tuple[str, FloatArray]], height: float, sampler: RandomSampler
) -> None:
    """Draw on `board` the soft shadows of objects of `height` cm, for one random light direction."""
    offset = sampler.rng.normal(0, 0.6, 2) * height
    hulls = (compute_convex_hull(footprint, footprint + offset) for _, footprint in footprints)
    shadow_mask = cv2.GaussianBlur(
        board.rasterize_mask(map(_to_board_pixels, hulls)), (0, 0), sampler.uniform(0.2, 0.8) * _PX_PER_CM
    )
    board.blend_image(
        np.zeros_like(board.image), shadow_mask.astype(np.uint8), sampler.uniform(0.1, test_set.MAX_SHADOW_OPACITY)
    )


def _draw_markers(
    board: VectorCanvas, size: FloatArray, markers_per_side: int, sampler: RandomSampler
) -> list[FloatArray]:
    """Draw the markers on `board`, and return their outlines (4, 2) in cm."""
    outlines = []
    for fractions in build_grid((markers_per_side, markers_per_side), 1, 1):
        cells = np.pad(render_marker(compute_marker_id(*fractions)), 1, constant_values=255)
        marker_image = np.dstack([np.kron(cells, np.ones((16, 16))) * 0.82 + 22] * 3).astype(np.uint8)
        outline = fractions * size + _rotate_points(
            _UNIT_SQUARE * test_set.MARK_CM * (MARKER_CELLS + 2) / MARKER_CELLS, sampler.normal(0.08)
        )
        transform = compute_homography(build_rectangle(*marker_image.shape[:2]) - 0.5, _to_board_pixels(outline) - 0.5)
        cv2.warpAffine(marker_image, transform[:2], board.size, board.image, 1, cv2.BORDER_TRANSPARENT)
        outlines.append(outline)
    return outlines
