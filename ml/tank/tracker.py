"""Multi-fish tracking-learning-detection (TLD): takes one frame at a time and returns each fish's position."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ml.arrays import FloatArray, ImageArray, IntArray, Mask
from ml.tank.appearance import AppearanceModel, compute_descriptor
from ml.tank.background_model import BackgroundModel
from ml.tank.blobs import Blob, split_blob
from ml.tank.motion_model import UNASSIGNED, MotionModel

_MIN_AREA_RATIO, _MAX_AREA_RATIO = 0.3, 4  # a fish's blob area, relative to the typical area
_CONTACT_DISTANCE = 0.35  # body lengths from a blob
_MAX_OCCLUSION_SECONDS = 1.2  # how long a fish may stay assigned to a blob without adding to its area
_AMBIGUITY_DISTANCE = 0.7  # body lengths between two fish in one blob
_RESTING_SPEED = 0.3  # body lengths per second
_CONFIRMATION_FRAMES = 3  # consecutive frames for which a blob must be unassigned to count as another fish
_SWAP_CHECK_INTERVAL, _BACKGROUND_UPDATE_INTERVAL = 5, 15  # frames
_BACKGROUND_ADAPTATION_SECONDS = 8
_MAX_STEP_SECONDS = 0.6


@dataclass
class Tracker:
    """The tracking state. It holds only numbers and arrays, so that it can be serialized between time slices.

    Field names, including those of the nested models, are checkpoint keys: increment STATE_VERSION when they change.
    """

    background: BackgroundModel
    motion: MotionModel
    appearance: AppearanceModel
    shapes: FloatArray  # (fish, 4): heading, length, width and area, from when it was last isolated
    occluded_seconds: FloatArray
    unassigned_blobs: FloatArray  # (N, 3): x, y and age in frames of the previous frame's unassigned blobs
    swaps: IntArray  # (N, 4): two fish, and the start and end frames between which they were swapped
    frame_count: int = 0
    time_s: float = -1
    unusable_frames: int = 0

    @classmethod
    def create_empty(cls, background: BackgroundModel, track_count: int) -> Tracker:
        """Return a tracker with `track_count` unused tracks."""
        empty_arrays = (np.zeros((track_count, 4)), np.zeros(track_count), np.zeros((0, 3)), np.zeros((0, 4), int))
        return cls(
            background, MotionModel.create_empty(track_count), AppearanceModel.create_empty(track_count), *empty_arrays
        )

    def track_frame(self, image: ImageArray, time_s: float) -> tuple[FloatArray, Mask]:
        """Return each fish's position (fish, 2) in `image`, NaN if undetected, and whether it has a blob to itself."""
        body_px, step_seconds = self.background.body_px or 1, time_s - self.time_s if self.frame_count else 0.04
        blobs = self.background.extract_blobs(self.background.compute_contrast(image))
        self.unusable_frames += blobs is None
        blobs = blobs if blobs and self.background.area_px else []
        if step_seconds > _MAX_STEP_SECONDS:
            # All tracks count as lost, and must be recovered by appearance.
            self.motion.seconds_since_detection += step_seconds
        predicted = self.motion.predict_positions(step_seconds) * body_px
        distances = self._compute_blob_distances(predicted, blobs) / body_px
        assignments = self._recover_lost_tracks(
            self._assign_active_tracks(distances, blobs, step_seconds), distances, blobs
        )
        positions, is_isolated = self._locate_fish(assignments, predicted, blobs)
        self._update_appearance(assignments, is_isolated, blobs)
        self.motion.update_tracks(positions / body_px, step_seconds)
        self.frame_count, self.time_s = self.frame_count + 1, time_s
        if self.frame_count % _SWAP_CHECK_INTERVAL == 0:
            self._correct_swaps()
        if self.frame_count % _BACKGROUND_UPDATE_INTERVAL == 0:
            self.unusable_frames += _BACKGROUND_UPDATE_INTERVAL * self.background.has_shifted(image)
            last_positions = self.motion.positions[np.isfinite(self.motion.seconds_since_detection)] * body_px
            self.background.blend_frame(
                image,
                last_positions,
                min(_BACKGROUND_UPDATE_INTERVAL * step_seconds / _BACKGROUND_ADAPTATION_SECONDS, 0.3),
            )
        return positions, is_isolated

    def _compute_blob_distances(self, predicted: FloatArray, blobs: list[Blob]) -> FloatArray:
        """Return pixel distances (fish, blobs): to a blob's centroid, or to its nearest point if it is oversized."""
        distances = cdist(predicted, np.array([blob.center for blob in blobs]).reshape(-1, 2))
        for blob_index, blob in enumerate(blobs):
            if blob.area > 1.4 * self.background.area_px:  # may be several fish, none of them at the centroid
                nearest = cdist(predicted, blob.sample_points()).min(axis=1) + 0.15 * self.background.body_px
                distances[:, blob_index] = np.minimum(distances[:, blob_index], nearest)
        return np.asarray(distances)

    def _assign_active_tracks(self, distances: FloatArray, blobs: list[Blob], step_seconds: float) -> IntArray:
        """Return each fish's blob index, or UNASSIGNED.

        A blob has one slot for each fish that its area can hold. A fish with no slot may join a nearby blob for up to
        _MAX_OCCLUSION_SECONDS.
        """
        is_weak = np.array([self._is_weak_blob(blob) for blob in blobs], bool)
        capacities = [int(np.clip(blob.area / self.background.area_px + 0.45, 1, len(distances))) for blob in blobs]
        slots = np.repeat(np.arange(len(blobs)), np.array(capacities, int) * ~is_weak)
        sharing_penalty = 0.3 * (np.diff(slots, prepend=UNASSIGNED) == 0)
        assignments = np.append(slots, UNASSIGNED)[
            self.motion.assign_active_tracks(distances[:, slots] + sharing_penalty, step_seconds)
        ]
        for fish in np.flatnonzero((assignments == UNASSIGNED) & self.motion.active_mask) if blobs else ():
            nearest = int((distances[fish] + _CONTACT_DISTANCE * is_weak).argmin())
            if distances[fish, nearest] < 2 * _CONTACT_DISTANCE:
                assignments[fish] = nearest
        previous_seconds, self.occluded_seconds = self.occluded_seconds, np.zeros_like(self.occluded_seconds)
        for blob_index in np.flatnonzero((np.bincount(assignments + 1, minlength=len(blobs) + 1)[1:] > 1) | is_weak):
            if len(occupants := np.flatnonzero(assignments == blob_index)):
                suspect = min(occupants.tolist(), key=lambda fish: (-previous_seconds[fish], self.shapes[fish, 3]))
                self.occluded_seconds[suspect] = previous_seconds[suspect] + step_seconds * self._estimate_absence_rate(
                    suspect, occupants, blobs[blob_index]
                )
        return np.asarray(np.where(self.occluded_seconds < _MAX_OCCLUSION_SECONDS, assignments, UNASSIGNED))

    def _estimate_absence_rate(self, fish: int, occupants: IntArray, blob: Blob) -> float:
        """Return the rate, from 0 to 1, at which `fish` accumulates occlusion time in `blob`.

        It is 0 for a resting fish, which may lie beside another or in a dim corner indefinitely, unless the blob is too
        small to hold it.
        """
        other_areas, fish_area = self.shapes[occupants[occupants != fish], 3], self.shapes[fish, 3]
        is_resting = np.linalg.norm(self.motion.velocities[fish]) < _RESTING_SPEED
        if len(other_areas) and blob.area < 0.35 * other_areas.max() + 0.6 * other_areas.sum() + 0.25 * fish_area:
            return 1
        return 0 if is_resting else 0.35 if len(other_areas) else 1

    def _is_weak_blob(self, blob: Blob) -> bool:
        return blob.peak < self.background.peak_threshold or blob.area < _MIN_AREA_RATIO * self.background.area_px

    def _recover_lost_tracks(self, assignments: IntArray, distances: FloatArray, blobs: list[Blob]) -> IntArray:
        """Return `assignments` with unassigned blobs given to lost or new fish.

        Like the TLD detector, it is a cascade: contrast and size, then persistence, then similarity to a lost fish.
        """
        typical_area, assigned = self.background.area_px, set(assignments.tolist())
        candidates = [
            index
            for index, blob in enumerate(blobs)
            if index not in assigned and not self._is_weak_blob(blob) and blob.area < _MAX_AREA_RATIO * typical_area
        ]
        if not candidates:
            self.unassigned_blobs = self.unassigned_blobs[:0]
            return assignments
        centers = np.array([blobs[blob_index].center for blob_index in candidates])
        ages = (
            (cdist(centers, self.unassigned_blobs[:, :2]) < self.background.body_px) * self.unassigned_blobs[:, 2]
        ).max(axis=1, initial=0)
        self.unassigned_blobs = np.column_stack([centers, ages + 1])
        lost = np.flatnonzero((assignments == UNASSIGNED) & np.isfinite(self.motion.seconds_since_detection))
        skip_confirmation = not self.motion.active_mask.any() or (distances[lost][:, candidates] < 1.5).any(axis=0)
        is_available = np.isin(
            np.arange(len(blobs)), np.array(candidates)[(ages + 1 >= _CONFIRMATION_FRAMES) | skip_confirmation]
        )
        if not is_available.any():
            return assignments
        # A fish that adds no area to its blob may really be one of these candidates.
        is_occluded = self.occluded_seconds > _MAX_OCCLUSION_SECONDS / 8
        appearance_costs = np.zeros_like(distances)
        appearance_costs[:, candidates] = self.appearance.compute_dissimilarity(
            np.array([compute_descriptor(blobs[index], self.background.body_px) for index in candidates])
        )
        recovered = self.motion.recover_lost_tracks(
            np.where(is_occluded, UNASSIGNED, assignments),
            distances,
            is_available,
            appearance_costs.clip(max=4) + 3 * is_occluded[:, None],
        )
        self.occluded_seconds[is_occluded & (recovered != UNASSIGNED)] = 0
        if len(lost) > 1:
            self.appearance.mark_ambiguous(lost, self.frame_count)
        return np.where(recovered == UNASSIGNED, assignments, recovered)

    def _locate_fish(self, assignments: IntArray, predicted: FloatArray, blobs: list[Blob]) -> tuple[FloatArray, Mask]:
        """Return the positions (fish, 2) and the mask of isolated fish.

        Shared blobs are split, and marked as contacts.
        """
        positions = np.full_like(predicted, np.nan)
        occupant_counts = np.bincount(assignments + 1, minlength=len(blobs) + 1)
        is_isolated = (assignments != UNASSIGNED) & (occupant_counts[assignments + 1] == 1)
        for fish in np.flatnonzero(is_isolated).tolist():
            blob = blobs[assignments[fish]]
            positions[fish], self.shapes[fish, 0] = blob.center, blob.heading
        for blob_index in np.flatnonzero(occupant_counts[1:] > 1):
            occupants = np.flatnonzero(assignments == blob_index)
            shapes = self.shapes[occupants]
            positions[occupants], self.shapes[occupants, 0] = split_blob(
                blobs[blob_index], predicted[occupants], shapes[:, 0], shapes[:, 1:3]
            )
            is_near = cdist(positions[occupants], positions[occupants]) < _AMBIGUITY_DISTANCE * self.background.body_px
            self.appearance.mark_ambiguous(occupants, self.frame_count, is_near)
        return positions, is_isolated

    def _update_appearance(self, assignments: IntArray, is_isolated: Mask, blobs: list[Blob]) -> None:
        """Update the size and the appearance model of each isolated fish."""
        if not len(fish_indices := np.flatnonzero(is_isolated)):
            return
        isolated_blobs, background = [blobs[blob_index] for blob_index in assignments[fish_indices]], self.background
        sizes = np.array([(blob.length, blob.width, blob.area) for blob in isolated_blobs])
        sizes = np.minimum(sizes, (2 * background.body_px, background.body_px, _MAX_AREA_RATIO * background.area_px))
        gain = np.where(self.shapes[fish_indices, 3:] > 0, 0.1, 1)
        self.shapes[fish_indices, 1:] += gain * (sizes - self.shapes[fish_indices, 1:])
        self.appearance.add_descriptors(
            fish_indices, np.array([compute_descriptor(blob, background.body_px) for blob in isolated_blobs])
        )

    def _correct_swaps(self) -> None:
        """Exchange the state of fish whose appearance shows an identity swap, and record it in `swaps`."""
        for first, second, start_frame in self.appearance.resolve_swaps():
            self.swaps = np.vstack([self.swaps, (first, second, start_frame, self.frame_count)])
            for values in (*vars(self.motion).values(), self.shapes, self.occluded_seconds):
                values[[first, second]] = values[[second, first]]
