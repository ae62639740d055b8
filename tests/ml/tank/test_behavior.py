from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.errors import BadInputError
from ml.optics.lens import Lens
from ml.optics.plane_map import PlaneMap
from ml.tank import classifier_training
from ml.tank.behavior_features import compute_features
from ml.tank.classifier_training import LabeledClip
from ml.tank.refraction import RefractiveInterface, compute_closest_approach
from ml.tank.site import TankSite
from ml.tank.solve import solve
from ml.tank.tracks import Tracks
from ml.training.tank.videos import WATER_CM
from tests.factories.tank import (
    BASELINE_FEATURES,
    FRONT,
    FROZEN_FEATURES,
    TOP,
    make_recording_observation,
    make_windows,
)

BASELINE = TankSite(ranges=[{"start_s": 0, "end_s": 40, "label": "baseline"}], least_baseline_s=40)


def build_circular_tracks(frame_rate):
    """Return two fish on opposite sides of a circle of radius 5 cm, at 5 cm/s, 4 and 8 cm deep."""
    times = np.arange(0, 20, 1 / frame_rate)
    first_fish = np.column_stack([5 * np.cos(times), 5 * np.sin(times), np.full_like(times, 4)])
    return Tracks(times, np.stack([first_fish, first_fish * (-1, -1, 2)], axis=1), 3, "xyz")


@given(st.tuples(*(st.floats(0, side) for side in WATER_CM.tolist())).map(np.array))
def test_refracted_rays_intersect_at_the_true_position(position):
    rays = []
    for renderer, size, front_y in ((TOP, (30, 22), None), (FRONT, (30, 16), 22)):
        face = PlaneMap.from_corners(
            Lens.create_default(*renderer.size, focal_ratio=0.9 * 42 / 30), renderer.project_corners(), *size
        )
        rays.append(
            RefractiveInterface.from_face(face, front_y).refract_rays(
                face.to_plane(renderer.project_points(position)[0])
            )
        )
    distance, gap = compute_closest_approach(*rays)
    assert [*rays[0].compute_points(distance), *gap] == pytest.approx([*position, 0, 0, 0], abs=0.01)


@given(st.floats(15, 75))
def test_features_match_analytic_values_at_any_frame_rate(frame_rate):
    expected = {"distance": 10 * np.sin(0.5), "speed": 5, "acceleration": 5, "turning": np.degrees(1), "freezing": 0}
    expected |= {"dispersion_x": 10 / np.pi, "dispersion_y": 10 / np.pi, "dispersion_z": 2, "shoal_area": 25 * np.pi}
    assert compute_features(build_circular_tracks(frame_rate), 1, 1 + 4 * np.pi, 16) == pytest.approx(
        expected | {"depth": 37.5}, rel=0.02
    )


def test_an_identity_switch_is_removed_as_a_speed_outlier():
    tracks = build_circular_tracks(30)
    tracks.positions[150:] = tracks.positions[150:, ::-1].copy()
    assert compute_features(tracks, 1, 11, 16)["speed"] == pytest.approx(5, rel=0.04)  # 6 without outlier removal


def test_short_gaps_are_filled_and_long_gaps_only_for_a_stationary_fish():
    tracks = build_circular_tracks(10)
    tracks.positions[:, 1] = 1
    tracks.positions[10:15] = tracks.positions[50:80] = np.nan
    assert np.isnan(tracks.fill_gaps().positions[..., 0]).sum(axis=0).tolist() == [30, 0]
    assert compute_features(replace(tracks, positions=tracks.positions * np.nan), 0, 5, 16) == {}


@pytest.mark.parametrize(
    ("later_features", "state"),
    [
        ([FROZEN_FEATURES] * 6, "raised"),
        ([FROZEN_FEATURES] * 3 + [BASELINE_FEATURES] + [FROZEN_FEATURES] * 3, "raised"),
        ([FROZEN_FEATURES] * 5 + [BASELINE_FEATURES] * 2, "quiet"),
        ([BASELINE_FEATURES | {"speed": 20}] * 9, "quiet"),
        ([BASELINE_FEATURES] * 60, "quiet"),
    ],
)
def test_the_alarm_requires_several_deviating_features_for_a_minimum_duration(later_features, state):
    alarm = solve(make_recording_observation(*[BASELINE_FEATURES] * 8, *later_features), BASELINE).details["alarm"]
    assert alarm["state"] == state
    assert [(episode["start_s"], "freezing" in episode["features"]) for episode in alarm["episodes"]] == [
        (40, True)
    ] * (state == "raised")


def test_the_alarm_is_off_instead_of_quiet_when_no_fish_is_tracked():
    alarm = solve(make_recording_observation(*[BASELINE_FEATURES] * 8, *[{}] * 20), BASELINE).details["alarm"]
    assert (alarm["state"], "could not be seen" in alarm["reason"]) == ("off", True)


def test_with_no_baseline_the_alarm_is_off():
    alarm = solve(make_recording_observation(*[BASELINE_FEATURES] * 8, *[FROZEN_FEATURES] * 8)).details["alarm"]
    assert (alarm["state"], "no baseline" in alarm["reason"]) == ("off", True)


def test_a_short_baseline_is_rejected_by_default():
    alarm = solve(
        make_recording_observation(*[BASELINE_FEATURES] * 8, *[FROZEN_FEATURES] * 8), TankSite(ranges=BASELINE.ranges)
    ).details["alarm"]
    assert (alarm["state"], "only 40 s of baseline" in alarm["reason"]) == ("off", True)


def test_a_trained_classifier_reports_contributions_and_applies_only_to_matching_recordings():
    clips = [
        LabeledClip(make_windows(*[BASELINE_FEATURES] * 6, seed=seed), make_windows(*[FROZEN_FEATURES] * 6, seed=seed))
        for seed in range(3)
    ]
    observation = make_recording_observation(*[BASELINE_FEATURES] * 2, *[FROZEN_FEATURES] * 7, seed=9)
    classifier, report = classifier_training.train_classifier(clips, observation.recording.measure)
    assert {name: score["right"] for name, score in report["scores"].items()} == {"XGBoost": 1, "SVM": 1}
    site = TankSite.model_validate_json(TankSite(classifier=classifier).model_dump_json())
    result = solve(observation, site)
    assert [window["abnormal"] for window in result.details["windows"]] == [False] * 2 + [True] * 7
    assert "dispersion_x" not in result.details["windows"][-1]["pushes"]
    assert (result.details["alarm"]["state"], "classifier" in result.models) == ("raised", True)
    assert solve(make_recording_observation(*[FROZEN_FEATURES] * 7, unit="px"), site).details["alarm"]["state"] == "off"


def test_cross_validation_does_not_leak_windows_of_the_same_clip():
    windows_by_clip = [make_windows(*[{"speed": 2.0**index}] * 10, seed=index) for index in range(7)]
    clips = [LabeledClip(*(clip_windows, [])[:: (-1) ** index]) for index, clip_windows in enumerate(windows_by_clip)]
    assert classifier_training.train_classifier(clips, "")[1]["scores"]["XGBoost"]["right"] < 0.5
    with pytest.raises(BadInputError, match="abnormal ranges in at least 2 recordings"):
        classifier_training.train_classifier(clips[:3], "")
