"""Evaluates the tank on published detections and tables: 3D-ZeF's MOTA, false alarms, and the alarm substance.

python -m benchmarks.tank_published_data DATA/tank
"""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ml.arrays import FloatArray, Mask
from ml.optics.lens import Lens
from ml.optics.plane_map import PlaneMap
from ml.parsing.csv_table import read_table
from ml.tank.alarm import evaluate_alarm
from ml.tank.behavior_features import compute_windows
from ml.tank.classifier_training import METHODS, cross_validate, score_predictions
from ml.tank.motion_model import UNASSIGNED, MotionModel
from ml.tank.schema import Recording
from ml.tank.site import LabeledRange, TankSite
from ml.tank.stereo import MetricView, triangulate_tracks
from ml.tank.tracks import Tracks

FRAME_RATE, SIZE_PX, BODY_CM, MATCH_CM = 60, (2704, 1520), 3.5, 0.5
TOP_CM, FRONT_CM = (29, 29), (29, 15)
FRONT_DELAY_SECONDS = 2.37


def read_commented_json(path: Path) -> Any:
    return json.loads(re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL))


def load_view(
    directory: Path, camera: int, fish_count: int, frame_count: int, *, calibrated: bool = True
) -> MetricView:
    """Return 3D-ZeF's published detections for `camera` (1 is top, 2 is front), linked by the motion model."""
    intrinsics = read_commented_json(directory / f"cam{camera}_intrinsic.json")
    (fx, _, cx), (_, fy, cy), _ = intrinsics["K"]
    lens = Lens(
        width=SIZE_PX[0], height=SIZE_PX[1], fx=fx, fy=fy, cx=cx, cy=cy, distortion=intrinsics["Distortion"][0][:8]
    )
    corners = [
        (reference["camera"]["x"], reference["camera"]["y"])
        for reference in read_commented_json(directory / f"cam{camera}_references.json")
    ]
    face = PlaneMap.from_corners(
        lens if calibrated else Lens.create_default(*SIZE_PX), corners, *(TOP_CM, FRONT_CM)[camera - 1]
    )
    face = face.fit_rigid_pose() if calibrated else face
    rows = np.loadtxt(directory / f"yolox_cam{camera}.csv", delimiter=",")
    head_positions, motion, positions = face.to_plane(rows[:, 1:3]) / BODY_CM, MotionModel.create_empty(fish_count), []
    for frame in range(1, frame_count + 1):
        detections = head_positions[rows[:, 0] == frame]
        distances = cdist(motion.predict_positions(1 / FRAME_RATE), detections)
        assignments = motion.assign_active_tracks(distances, 1 / FRAME_RATE)
        assignments = motion.recover_lost_tracks(
            assignments, distances, ~np.isin(np.arange(len(detections)), assignments)
        )
        positions.append(
            np.where(assignments[:, None] == UNASSIGNED, np.nan, np.vstack([detections, (0, 0)])[assignments])
        )
        motion.update_tracks(positions[-1], 1 / FRAME_RATE)
    return MetricView(
        Tracks(np.arange(frame_count) / FRAME_RATE, np.array(positions) * BODY_CM, BODY_CM), face, calibrated
    )


def compute_mota(ground_truth: FloatArray, predicted: FloatArray, max_distance: float) -> tuple[float, int, int, int]:
    """Return CLEAR MOT's accuracy in percent, and its misses, false positives and identity switches.

    `ground_truth` and `predicted` are (frames, fish, axes).
    """
    misses = false_positives = switches = 0
    last_tracks: dict[int, int] = {}
    for true_positions, predicted_positions in zip(ground_truth, predicted, strict=True):
        distances = np.nan_to_num(cdist(true_positions, predicted_positions), nan=np.inf)
        continued = {track: fish for fish, track in last_tracks.items() if distances[fish, track] <= max_distance}
        costs = np.where(distances <= max_distance, distances, 1e6)
        costs[list(continued.values())] = costs[:, list(continued)] = 1e6
        new_matches = {
            fish: track for fish, track in zip(*linear_sum_assignment(costs), strict=True) if costs[fish, track] < 1e6
        }
        switches += sum(last_tracks.get(fish, track) != track for fish, track in new_matches.items())
        last_tracks |= new_matches
        misses += len(true_positions) - len(continued) - len(new_matches)
        false_positives += np.isfinite(predicted_positions[:, 0]).sum() - len(continued) - len(new_matches)
    return (
        100 * (1 - (misses + false_positives + switches) / ground_truth[..., 0].size),
        misses,
        false_positives,
        switches,
    )


def evaluate_zef_sequence(directory: Path) -> None:
    """Print the 3D MOTA with the clips as published, with a delayed front clip, and without calibration."""
    rows = np.loadtxt(directory / "gt.txt", delimiter=",", skiprows=1)
    fish_count = len(set(rows[:, 1]))
    ground_truth = rows[np.lexsort((rows[:, 1], rows[:, 0])), 2:5].reshape(-1, fish_count, 3)
    top, front = (load_view(directory, camera, fish_count, len(ground_truth)) for camera in (1, 2))
    skipped_frames = round(FRONT_DELAY_SECONDS * FRAME_RATE)
    delayed_front = replace(
        front, tracks=Tracks(front.tracks.times[:-skipped_frames], front.tracks.positions[skipped_frames:], BODY_CM)
    )
    uncalibrated = [load_view(directory, camera, fish_count, len(ground_truth), calibrated=False) for camera in (1, 2)]
    for condition, views, first in (
        ("as given", (top, front), 0),
        ("front starts later", (top, delayed_front), skipped_frames),
        ("no lens file", uncalibrated, 0),
    ):
        tracks, pairing = triangulate_tracks(*views)
        accuracy, *errors = compute_mota(ground_truth[first:], tracks.positions[first:], MATCH_CM)
        print(
            f"3D-ZeF {directory.name}, {condition}: MOTA {accuracy:.1f}",
            "({} missed, {} false, {} switches);".format(*errors),
            end=" ",
        )
        print(f"delay {pairing.front_delay_s:.3f} s, truly {first / FRAME_RATE:.3f} s; clear: {pairing.delay_is_clear}")


def evaluate_false_alarms(directory: Path) -> None:
    """Print how many baselines raise an alarm on idTracker's tracks of six undisturbed fish, where all are false."""
    for view, axes in (("top", "xy"), ("side", "xz")):
        positions = np.genfromtxt(directory / f"{view}.txt", skip_header=1)[:, :18].reshape(-1, 6, 3)[..., :2]
        tracks = Tracks(np.arange(len(positions)) / 50, positions, 24 * BODY_CM, axes).fill_gaps()
        fields = {"seconds": tracks.times[-1], "views": ["top"], "unit": "px", "window_s": 5, "fish": 6, "tracked": 1}
        recording = Recording.model_validate(fields | {"windows": compute_windows(tracks, 5, None)})
        for length in (30, 60, 120):
            starts = range(0, 300 - length + 1, 30)
            sites = [
                TankSite(
                    ranges=[LabeledRange(start_s=start, end_s=start + length, label="baseline")], least_baseline_s=0
                )
                for start in starts
            ]
            raised = sum(evaluate_alarm(recording, site)[0]["state"] == "raised" for site in sites)
            print(
                f"Control group, {view}: {raised} of {len(sites)} baselines of {length} s raise an alarm in 5 minutes"
            )


def predict_with_regression(matrix: FloatArray, is_abnormal: Mask, test_matrix: FloatArray) -> Mask:
    return np.asarray(
        make_pipeline(StandardScaler(), LogisticRegression()).fit(matrix, is_abnormal).predict(test_matrix)
    )


def evaluate_alarm_substance(directory: Path) -> None:
    """Print each classifier's leave-one-experiment-out accuracy in detecting exposure to alarm substance."""
    rows = []
    for experiment, path in enumerate(sorted(directory.glob("*.csv"))):
        for _, row in read_table(path, ("treatment", "dose")):
            if float(row["dose"].split()[0]) == 0:
                columns = (
                    next(column for column in row if word in column)
                    for word in ("top", "bottom", "turn", "speed", "freez")
                )
                rows.append([experiment, row["treatment"] == "CAS", *(float(row[name]) for name in columns)])
    table = np.array(rows)
    groups, is_abnormal = table[:, 0].astype(int), table[:, 1] > 0
    print(f"Alarm substance, {len(table)} fish, each of {len(set(groups))} experiments left out in turn")
    for name, fit_predict in (METHODS | {"logistic regression": predict_with_regression}).items():
        predicted = cross_validate(fit_predict, table[:, 2:], is_abnormal, groups)
        print(f"  {name:22}{score_predictions(is_abnormal, predicted)['right']:.1%}")


if __name__ == "__main__":
    for sequence in sorted(Path(sys.argv[1], "zef").iterdir()):
        evaluate_zef_sequence(sequence)
    evaluate_false_alarms(Path(sys.argv[1], "f3la_control"))
    evaluate_alarm_substance(Path(sys.argv[1], "exposure", "alarm_substance"))
