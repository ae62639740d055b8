import csv
import json

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from ml.media.video import open_video
from ml.tank import incremental_tracking
from ml.tank.site import TankSite
from ml.tank.solve import solve
from ml.training.random_sampler import RandomSampler
from ml.training.tank.videos import simulate_trajectories, write_clip
from tests.factories.common import make_noise_image
from tests.factories.tank import CORNERS, DELAY_SECONDS, FISH_COUNT, SHORT_ALARM_SETTINGS, STOP_SECONDS, TANK_SIZE
from tests.harness.tank_tracking import TIMES, assert_tracks_match, track_file, write_top_clip


@pytest.mark.models
def test_two_views_give_3d_tracks_and_an_alarm_when_the_fish_stop(stereo_videos, tmp_path, capsys):
    ranges = [{"start_s": 0, "end_s": 12, "label": "baseline"}]
    (tmp_path / "site.json").write_text(
        json.dumps({"kind": "tank", "ranges": ranges} | TANK_SIZE | CORNERS | SHORT_ALARM_SETTINGS)
    )
    options = ["--site", tmp_path / "site.json", "--tracks", tmp_path, "--overlay", tmp_path, "--json"]
    call_command("measure", *options, "--front", stereo_videos.front, stereo_videos.top)
    output = json.loads(capsys.readouterr().out)
    details = output["details"]
    assert (output["status"], output["value"], details["fish"], output["width"]) == (
        "measured",
        FISH_COUNT,
        FISH_COUNT,
        480,
    )
    assert details["pairing"]["front_delay_s"] == pytest.approx(DELAY_SECONDS, abs=0.04)
    (episode,) = details["alarm"]["episodes"]
    assert episode["start_s"] == pytest.approx(STOP_SECONDS, abs=2)
    assert details["still"] == [1, 2, 3, 4]
    rows = [row for row in csv.DictReader((tmp_path / "top.tracks.csv").open()) if float(row["time_s"]) > 2]
    expected = stereo_videos.trajectories.interpolate_positions(np.array([float(row["time_s"]) for row in rows]))
    actual = np.array([[float(row[f"{axis}_cm"]) for axis in "xyz"] for row in rows])
    assert np.quantile(np.linalg.norm(expected - actual[:, None], axis=-1).min(axis=1), 0.95) < 0.5
    *_, last = csv.DictReader((tmp_path / "top.features.csv").open())
    assert (last["judged"], last["freezing_percent"]) == ("abnormal", "100.0")
    assert float(last["depth_percent"]) == pytest.approx(
        100 * stereo_videos.trajectories.positions[-1, :, 2].mean() / 16, abs=2
    )


def test_time_slices_give_the_same_tracks_as_a_single_pass(stereo_videos, pipeline):
    with stereo_videos.top.open("rb") as file, open_video(file) as clip:
        state = pipeline.load_tank_observer().start_tracking(clip, "top", TankSite())
        single_pass, rows, result = incremental_tracking.track_slice(clip, state), b"", None
        while not (result and result.is_last):
            result = incremental_tracking.track_slice(
                clip, result.state if result else state, lambda time, _: round(time * 25) % 97 != 96
            )
            rows += result.rows
    assert rows == single_pass.rows


@pytest.mark.parametrize(
    "stop_times", [[0], [0, 0, 0], [1.5]], ids=["one never moves", "none moves", "one stops early"]
)
def test_a_fish_that_does_not_move_is_tracked(pipeline, tmp_path, stop_times):
    trajectories = simulate_trajectories(RandomSampler(4), 3, 8, stop_times)
    recording_result = track_file(pipeline, write_top_clip(tmp_path / "still.mp4", trajectories))
    assert_tracks_match(recording_result, trajectories)
    assert len(recording_result.observation.recording.still) == stop_times.count(0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("phone.mov", {"rotation_deg": -90}),
        ("phone.mp4", {"rotation_deg": 180, "times": TIMES + 0.5 * np.sin(TIMES * 1.6)}),
        ("lab.avi", {"codec": "mjpeg"}),
        ("b-frames.avi", {}),
        ("dimming.mp4", {"transform": lambda time, image: (image * (1 - 0.04 * time)).astype(np.uint8)}),
        ("light-fish.mp4", {"transform": lambda _, image: 255 - image}),
    ],
)
def test_tracking_handles_rotation_variable_frame_rates_codecs_and_lighting(pipeline, tmp_path, name, options):
    trajectories = simulate_trajectories(RandomSampler(6), 3, 9)
    assert_tracks_match(track_file(pipeline, write_top_clip(tmp_path / name, trajectories, **options)), trajectories)


def test_identities_are_recovered_after_a_gap(pipeline, tmp_path):
    trajectories, times = (
        simulate_trajectories(RandomSampler(8), 4, 14),
        np.r_[np.arange(0, 6, 0.04), np.arange(10, 14, 0.04)],
    )
    assert_tracks_match(
        track_file(pipeline, write_top_clip(tmp_path / "gap.mp4", trajectories, times)), trajectories, 0.95
    )


def test_fewer_fish_than_the_site_states_gives_a_warning(pipeline, tmp_path):
    recording_result = track_file(
        pipeline, write_top_clip(tmp_path / "two.mp4", simulate_trajectories(RandomSampler(6), 2, 8)), fish=5
    )
    assert solve(recording_result.observation, TankSite(fish=5)).reason == "2 of the 5 fish were found."


@pytest.mark.parametrize(("pan_px", "reason"), [(0, "No fish"), (3, "camera or the whole scene moves")])
def test_a_clip_with_no_fish_is_refused(pipeline, tmp_path, pan_px, reason):
    background = np.array(make_noise_image(12, 9).resize((320, 240)))
    write_clip(tmp_path / "bare.mp4", (np.roll(background, pan_px * index, axis=1) for index in range(75)), TIMES[:75])
    result = solve(track_file(pipeline, tmp_path / "bare.mp4").observation)
    assert (result.status, reason in result.reason) == ("refused", True)


@pytest.mark.models
def test_each_invalid_clip_gets_its_own_error_line(stereo_videos, tmp_path, capsys):
    complete = write_top_clip(tmp_path / "whole.avi", stereo_videos.trajectories).read_bytes()
    files = {
        "cut.mp4": stereo_videos.top.read_bytes()[:30_000],
        "cut.avi": complete[: len(complete) // 2],
        "list.mp4": b"#EXTM3U\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(CommandError, match="3 of 3"):
        call_command("measure", "--kind=tank", *(tmp_path / name for name in files))
    assert ["cut short" in line for line in capsys.readouterr().out.splitlines()] == [True, True, False]
    with pytest.raises(CommandError):
        call_command("measure", "--kind=flood", stereo_videos.top)
    assert "This is a video, not a photo" in capsys.readouterr().out


def test_a_real_shoal_is_counted_without_a_stated_count(pipeline, real_data_directory):
    recording = track_file(
        pipeline, real_data_directory / "tank" / "clips" / "idtrackerai_test_B.avi"
    ).observation.recording
    assert (recording.fish, recording.tracked > 0.99) == (8, True)
