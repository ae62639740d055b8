"""The short-term motion model: predicts each fish's position from its velocity, and assigns detections to it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from ml.arrays import FloatArray, IntArray, Mask

UNASSIGNED = -1
_COASTING_SECONDS = 0.15  # a track stays active for this long without a detection, before it counts as lost
_DRAG_SECONDS = 0.25
_VELOCITY_SMOOTHING_SECONDS = 0.03
_MIN_GATE, _MAX_SPEED = 0.6, 25  # body lengths, and body lengths per second


@dataclass
class MotionModel:
    """Each fish's position and velocity, (fish, 2). Distances are in body lengths."""

    positions: FloatArray
    velocities: FloatArray
    seconds_since_detection: FloatArray  # infinite until a fish is first detected

    @classmethod
    def create_empty(cls, fish_count: int) -> MotionModel:
        """Return a model of `fish_count` fish, none of them detected yet."""
        return cls(np.zeros((fish_count, 2)), np.zeros((fish_count, 2)), np.full(fish_count, np.inf))

    @property
    def active_mask(self) -> Mask:
        """Whether each fish was detected within the last _COASTING_SECONDS."""
        return self.seconds_since_detection <= _COASTING_SECONDS

    def predict_positions(self, step_seconds: float) -> FloatArray:
        """Return the positions (fish, 2) expected after `step_seconds`, with exponentially decaying velocity."""
        horizon = (self.seconds_since_detection + step_seconds).clip(max=_DRAG_SECONDS)[:, None]
        return np.asarray(self.positions + self.velocities * _DRAG_SECONDS * (1 - np.exp(-horizon / _DRAG_SECONDS)))

    def assign_active_tracks(self, distances: FloatArray, step_seconds: float) -> IntArray:
        """Return each fish's detection index or UNASSIGNED, from `distances` (fish, detections) to its prediction."""
        gate = min(_MIN_GATE + _MAX_SPEED * step_seconds, 3)
        return _solve_assignment(np.where(self.active_mask[:, None], distances**1.3, np.inf), gate**1.3)

    def recover_lost_tracks(
        self, assignments: IntArray, distances: FloatArray, is_available: Mask, appearance_costs: FloatArray | float = 0
    ) -> IntArray:
        """Return `assignments` with the available detections given to lost fish first, and then to unused tracks.

        A lost fish's cost is its distance, relative to how far it could have swum, plus `appearance_costs`.
        """
        motion_costs = distances / (1 + 3 * self.seconds_since_detection.clip(max=5))[:, None]
        costs = np.where(np.isinf(self.seconds_since_detection)[:, None], 1e3, motion_costs + appearance_costs)
        return np.maximum(
            assignments,
            _solve_assignment(np.where((assignments == UNASSIGNED)[:, None] & is_available, costs, np.inf), 1e4),
        )

    def update_tracks(self, measured_positions: FloatArray, step_seconds: float) -> None:
        """Advance by `step_seconds` with `measured_positions` (fish, 2), which are NaN for undetected fish."""
        is_detected = ~np.isnan(measured_positions[:, 0])
        elapsed = (self.seconds_since_detection + step_seconds)[:, None]
        measured_velocities = np.where(self.active_mask[:, None], (measured_positions - self.positions) / elapsed, 0)
        gain = 1 - np.exp(-elapsed / _VELOCITY_SMOOTHING_SECONDS)
        self.velocities[is_detected] += (gain * (measured_velocities - self.velocities))[is_detected]
        self.positions[is_detected], self.seconds_since_detection = (
            measured_positions[is_detected],
            np.where(is_detected, 0, elapsed[:, 0]),
        )


def _solve_assignment(costs: FloatArray, max_cost: float) -> IntArray:
    """Return each row's column in the minimum-cost matching, or UNASSIGNED where that costs `max_cost` or more."""
    rows, columns = linear_sum_assignment(costs.clip(max=max_cost))
    assignments = np.full(len(costs), UNASSIGNED)
    assignments[rows] = np.where(costs[rows, columns] < max_cost, columns, UNASSIGNED)
    return assignments
