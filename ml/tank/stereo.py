"""Triangulates top-view and front-view tracks into 3D tracks, which keep the top view's identities."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.optimize import linear_sum_assignment, minimize

from ml.arrays import FloatArray, Mask
from ml.optics.lens import DEFAULT_FOCAL_RATIO, Lens
from ml.optics.plane_map import PlaneMap
from ml.tank.refraction import Rays, RefractiveInterface, compute_closest_approach
from ml.tank.schema import StereoPairing
from ml.tank.synchronization import find_delay_candidates
from ml.tank.tracks import Tracks

_MAX_RAY_GAP = 0.4  # between two rays to one fish, in body lengths
_CONTEXT_SECONDS = 1.5
_MAX_SAMPLED_FRAMES = 300
_CHUNK_CELLS = 300_000
_MAX_INTERPOLATION_SECONDS = 3
_MIN_COST_MARGIN = 0.1  # by which the best delay must beat the others to count as unambiguous


@dataclass(frozen=True)
class MetricView:
    """One camera's tracks in cm, and the mapping between its image and the tank face that it looks through."""

    tracks: Tracks  # in cm, on the face that the camera looks through
    face: PlaneMap
    is_calibrated: bool

    def scale_focal_length(self, log_scale: float) -> MetricView:
        """Return the view with the default focal length multiplied by exp(`log_scale`), or unchanged for 0."""
        if not log_scale:
            return self
        face, lens = self.face, self.face.lens
        lens = Lens.create_default(lens.width, lens.height, DEFAULT_FOCAL_RATIO * np.exp(np.clip(log_scale, -1.5, 2.5)))
        return replace(self, face=PlaneMap.from_corners(lens, face.project_corners(), face.width, face.height))


def triangulate_tracks(
    top: MetricView, front: MetricView, delay_s: float | None = None
) -> tuple[Tracks, StereoPairing]:
    """Return the 3D tracks in cm, at the top view's times, and the pairing's statistics.

    `delay_s` is how much later the front clip starts. If it is None, it is estimated.
    """
    if delay_s is None:
        candidates = sorted(
            (_StereoRig.from_views(top, front, delay) for delay in find_delay_candidates(top.tracks, front.tracks)),
            key=lambda candidate: candidate.compute_cost(3),
        )
        rig, *others = sorted(
            (candidate.optimize_parameters(top, front, fit_delay=True) for candidate in candidates[:3]),
            key=_StereoRig.compute_cost,
        )
        other_costs = [candidate.compute_cost() for candidate in others if abs(candidate.delay_s - rig.delay_s) > 0.5]
        is_delay_clear = rig.compute_cost() < min(other_costs, default=1) - _MIN_COST_MARGIN
    else:
        rig = _StereoRig.from_views(top, front, delay_s).optimize_parameters(top, front, fit_delay=False)
        is_delay_clear = True
    chunk_frames = max(_CHUNK_CELLS // (top.tracks.positions.shape[1] * front.tracks.positions.shape[1]), 1)
    is_visible, interpolated = np.isfinite(top.tracks.positions[..., 0]), top.tracks.fill_gaps()
    chunks = (slice(first, first + chunk_frames) for first in range(0, len(is_visible), chunk_frames))
    parts = [replace(rig, top=interpolated).match_fish(chunk, is_visible[chunk]) for chunk in chunks]
    ray_distances, gaps = (np.concatenate(values) for values in zip(*parts, strict=True))
    is_paired, times = ~np.isnan(ray_distances), top.tracks.times
    positions = np.full((*ray_distances.shape, 3), np.nan, np.float32)
    for fish in np.flatnonzero(is_paired.any(axis=0)):
        # Move halfway to the front view's ray, or all the way where the fish is hidden from above.
        shifts = gaps[:, fish] * np.where(is_visible[:, fish, None], 0.5, 1)
        depth, shift = _interpolate_depths(times, ray_distances[:, fish], shifts, top.tracks.body_length)
        positions[:, fish] = (
            rig.top_interface.refract_rays(interpolated.positions[:, fish]).compute_points(depth) + shift
        )
    pairing = StereoPairing(
        front_delay_s=round(rig.delay_s, 3),
        delay_is_clear=is_delay_clear,
        gap_cm=round(float(np.median(np.linalg.norm(gaps[is_paired], axis=-1))), 3) if is_paired.any() else 0,
        share=round((is_paired & is_visible).sum() / max(is_visible[rig.find_overlap()].sum(), 1), 3),
    )
    return replace(top.tracks, positions=positions, axes="xyz"), pairing


@dataclass(frozen=True)
class _StereoRig:
    """The top and front views' tracks and refractive interfaces. The front clip starts `delay_s` seconds later."""

    top: Tracks
    front: Tracks
    top_interface: RefractiveInterface
    front_interface: RefractiveInterface
    delay_s: float

    @classmethod
    def from_views(cls, top: MetricView, front: MetricView, delay_s: float) -> _StereoRig:
        return cls(
            top.tracks,
            front.tracks,
            RefractiveInterface.from_face(top.face, None),
            RefractiveInterface.from_face(front.face, top.face.height),
            delay_s,
        )

    def find_overlap(self) -> slice:
        """Return the top view's frames that the front clip also covers."""
        return slice(*np.searchsorted(self.top.times, self.front.times[[0, -1]] + self.delay_s + (-1e-3, 1e-3)))

    def compute_cost(self, tolerance_scale: float = 1) -> float:
        """Return 0 if every front-view fish lies on a top-view ray, rising to 1 if none is near one."""
        frames = np.arange(len(self.top.times))[self.find_overlap()]
        gaps = np.linalg.norm(self._compute_approaches(frames[:: len(frames) // _MAX_SAMPLED_FRAMES + 1])[1], axis=-1)
        nearest = np.fmin.reduce(gaps, axis=1) / (tolerance_scale * _MAX_RAY_GAP * self.top.body_length)
        return float(np.nanmean(nearest.clip(max=1))) if np.isfinite(nearest).any() else 1

    def optimize_parameters(self, top: MetricView, front: MetricView, *, fit_delay: bool) -> _StereoRig:
        """Return the rig with the delay (if `fit_delay`) and any uncalibrated focal length fitted to the tracks."""
        steps = np.array([0.1 * fit_delay, 0.4 * (not top.is_calibrated), 0.4 * (not front.is_calibrated)])
        if not steps.any():
            return self

        def build_rig(parameters: FloatArray) -> _StereoRig:
            """Return the rig with its delay and two log focal lengths offset by `parameters`, in units of `steps`."""
            changes = np.zeros(3)
            changes[steps > 0] = parameters * steps[steps > 0]
            return _StereoRig.from_views(
                top.scale_focal_length(changes[1]),
                front.scale_focal_length(changes[2]),
                self.delay_s + float(changes[0]),
            )

        def compute_objective(parameters: FloatArray) -> float:
            return build_rig(parameters).compute_cost(2) + 0.001 * float(parameters @ parameters)

        parameter_count = int(np.count_nonzero(steps))
        options = {
            "initial_simplex": np.vstack([np.zeros(parameter_count), np.eye(parameter_count)]),
            "xatol": 0.03,
            "fatol": 1e-3,
        }
        return build_rig(
            minimize(compute_objective, np.zeros(parameter_count), method="Nelder-Mead", options=options).x
        )

    def match_fish(self, frames: slice, is_visible: Mask) -> tuple[FloatArray, FloatArray]:
        """Return each top-view fish's distance along its ray, and the vector from there to its front-view ray.

        The shapes are (frames, fish), with NaN where it is unmatched, and (frames, fish, 3).
        """
        ray_distances, gap_vectors = self._compute_approaches(frames)
        gaps = np.linalg.norm(gap_vectors, axis=-1) / (_MAX_RAY_GAP * self.top.body_length)
        valid_mask, step_s = np.isfinite(gaps), float(np.median(np.diff(self.top.times[:1000])))
        # Two fish can share an epipolar plane briefly but seldom for long, so add costs averaged over time.
        costs = np.where(valid_mask, gaps.clip(max=1), 0.0)
        for seconds in (_CONTEXT_SECONDS / 4, _CONTEXT_SECONDS, 4 * _CONTEXT_SECONDS):
            size = round(seconds / step_s) | 1
            total, count = (
                uniform_filter1d(values, size, axis=0)
                for values in (np.where(valid_mask, gaps.clip(max=1), 0), 1.0 * valid_mask)
            )
            costs += total / np.maximum(count, 1e-6)
        costs[~is_visible] += 0.5
        costs[~(gaps < 1)] = max_cost = 5
        depths, matched_gaps = np.full(gaps.shape[:2], np.nan, np.float32), np.zeros((*gaps.shape[:2], 3), np.float32)
        for frame, cost_matrix in enumerate(costs):
            top_indices, front_indices = linear_sum_assignment(cost_matrix)
            is_accepted = cost_matrix[top_indices, front_indices] < max_cost
            pairs = frame, top_indices[is_accepted], front_indices[is_accepted]
            depths[pairs[:2]], matched_gaps[pairs[:2]] = ray_distances[pairs], gap_vectors[pairs]
        return depths, matched_gaps

    def _compute_approaches(self, frames: slice | np.ndarray) -> tuple[FloatArray, FloatArray]:
        """Return `compute_closest_approach` for every (frame, top-view fish, front-view fish)."""
        top_rays: Rays = self.top_interface.refract_rays(self.top.positions[frames])
        front_rays = self.front_interface.refract_rays(
            self.front.interpolate_positions(self.top.times[frames] - self.delay_s)
        )
        return compute_closest_approach(top_rays[:, :, None], front_rays[:, None])


def _interpolate_depths(
    times: FloatArray, ray_distances: FloatArray, shifts: FloatArray, body_length: float
) -> tuple[FloatArray, FloatArray]:
    """Return one fish's distances along its rays (frames,) and its `shifts` (frames, 3), with outliers replaced.

    Gaps are interpolated. A distance is NaN if no inlier is within _MAX_INTERPOLATION_SECONDS.
    """
    matched_frames = np.flatnonzero(~np.isnan(ray_distances))
    running_median = median_filter(
        ray_distances[matched_frames], round(0.3 / np.median(np.diff(times[:1000]))) | 1, mode="nearest"
    )
    inlier_frames = matched_frames[np.abs(ray_distances[matched_frames] - running_median) < 0.15 * body_length]
    nearest = np.interp(times, times[inlier_frames], np.arange(len(inlier_frames))).round().astype(int)
    is_too_far = np.abs(times - times[inlier_frames][nearest]) > _MAX_INTERPOLATION_SECONDS
    depth, *gap = (
        np.interp(times, times[inlier_frames], values[inlier_frames]) for values in (ray_distances, *shifts.T)
    )
    return np.where(is_too_far, np.nan, depth), np.column_stack(gap)
