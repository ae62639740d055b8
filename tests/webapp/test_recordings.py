"""Tests for resumable video uploads, time-sliced tracking and tank alarms."""

import io
import re
from datetime import timedelta

import av
import pytest
from django.core.files.storage import default_storage
from django.test import Client
from django.utils import timezone

from ml.media.video import MAX_FILE_BYTES
from ml.training.random_sampler import RandomSampler
from ml.training.tank.videos import simulate_trajectories
from tasks import job_recovery, time_slice
from tasks.dispatch import run_job
from tests.factories.common import SAMPLE
from tests.factories.reports import post_decision
from tests.factories.tank import CORNERS, DURATION_SECONDS, FISH_COUNT, SHORT_ALARM_SETTINGS, STOP_SECONDS, TANK_SIZE
from tests.harness.tank_tracking import TIMES, write_top_clip
from webapp.jobs.models import Job
from webapp.jobs.queue import claim_next_job
from webapp.sites.models import Site
from webapp.submissions.models import Reading, Submission
from webapp.tanks.models import Upload

JSON = "application/json"
SITE_FORM = {"name": "Intake", "shape": "box", "view": "top", "alarm_features": 3, **SHORT_ALARM_SETTINGS}


@pytest.fixture
def api_client(analyst_client):
    """Return a client that authenticates with a bearer token."""
    secret = re.search(r'id="secret">([^<]+)', analyst_client.post("/tokens/", {"name": "camera"}).text)[1]
    return Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {secret}"})


@pytest.fixture(scope="module")
def short_clip(tmp_path_factory):
    """Return the path of a one-second clip, for tests that upload a video but do not track it."""
    trajectories = simulate_trajectories(RandomSampler(3), 1, 1, [1])
    return write_top_clip(tmp_path_factory.mktemp("clip") / "top.mp4", trajectories, TIMES[:25])


def start_upload(api_client, size, **fields):
    return api_client.post("/api/uploads", {"name": "clip.mp4", "size": size} | fields, JSON)


def send_chunk(api_client, upload_id, offset, chunk):
    return api_client.patch(f"/api/uploads/{upload_id}", chunk, headers={"Upload-Offset": offset})


def upload_file(api_client, path):
    """Upload the file at `path` in one chunk and return the upload ID."""
    upload_id = start_upload(api_client, path.stat().st_size).json()["id"]
    send_chunk(api_client, upload_id, 0, path.read_bytes())
    return upload_id


def submit_recording(api_client, path, **fields):
    """Upload the video at `path`, create a recording from it and return the recording's API URL."""
    response = api_client.post("/api/recordings", {"clip": upload_file(api_client, path)} | fields, JSON)
    return f"/api/recordings/{response.json()['id']}"


def post_labeled_ranges(client, recording_url, *ranges):
    """Post `ranges`, each (start, end, label), to the recording's ranges form."""
    rows = {
        f"ranges-{index}-{name}": value
        for index, labeled_range in enumerate(ranges)
        for name, value in zip(("start", "end", "label"), labeled_range, strict=True)
    }
    form = rows | {"ranges-TOTAL_FORMS": len(ranges), "ranges-INITIAL_FORMS": 0}
    return client.post(recording_url.replace("api/recordings", "submissions") + "/ranges/", form)


def test_interrupted_upload_resumes_from_offset(api_client, short_clip):
    content = short_clip.read_bytes()
    upload_id = start_upload(api_client, len(content), fingerprint="a").json()["id"]
    send_chunk(api_client, upload_id, 0, content[:500])
    assert "Only 500 of" in api_client.post("/api/recordings", {"clip": upload_id}, JSON).json()["detail"]
    assert start_upload(api_client, len(content), fingerprint="a").json() == {
        "id": upload_id,
        "size": len(content),
        "offset": 500,
    }
    duplicate_response = send_chunk(api_client, upload_id, 0, content[:500])
    assert (duplicate_response.status_code, duplicate_response.json()["offset"]) == (409, 500)
    assert send_chunk(api_client, upload_id, 500, content).status_code == 422
    send_chunk(api_client, upload_id, 500, content[500:])
    first, second = (api_client.post("/api/recordings", {"clip": upload_id}, JSON).json() for _ in range(2))
    assert (first["id"], first["state"]) == (second["id"], "queued")
    assert Submission.objects.get().photo.original.read() == content


def test_oversized_non_video_and_invalid_setup_uploads_are_rejected(api_client, short_clip):
    assert "larger than 4 GB" in start_upload(api_client, MAX_FILE_BYTES + 1).json()["detail"]
    assert (
        "not a clip"
        in send_chunk(api_client, start_upload(api_client, 10**9).json()["id"], 0, SAMPLE.read_bytes()).json()["detail"]
    )
    upload_id = upload_file(api_client, short_clip)
    for setup in (
        {"fish": 0},
        {"classifier": "/etc/hostname"},
        {"top": {"lens": "x"}},
        {"water_cm": 9, "height_cm": 5},
    ):
        assert api_client.post("/api/recordings", {"clip": upload_id, "setup": setup}, JSON).status_code in (400, 422)
    assert not Submission.objects.exists()
    assert api_client.post("/api/recordings", {"clip": upload_id}, JSON).status_code == 200


def test_abandoned_uploads_are_deleted(api_client, short_clip):
    upload_file(api_client, short_clip)
    stored_name = Upload.objects.get().stored_name
    job_recovery.run_maintenance()
    assert default_storage.exists(stored_name)
    Upload.objects.update(touched_at=timezone.now() - timedelta(days=8))
    job_recovery.run_maintenance()
    assert not default_storage.exists(stored_name)


def test_photo_job_preempts_tracking_and_interrupted_time_slices_lose_no_frames(
    api_client, stereo_videos, upload_photo, pipeline, run_jobs, monkeypatch
):
    monkeypatch.setattr(time_slice, "POLL_INTERVAL_SECONDS", 0.05)
    recording_url = submit_recording(api_client, stereo_videos.top)
    run_job(claim_next_job("worker"), pipeline)
    tracking_claim = claim_next_job("worker")
    upload_photo(SAMPLE.read_bytes(), subject="tank")
    run_job(tracking_claim, pipeline)
    state = api_client.get(recording_url).json()
    assert (state["state"], 0 < state["progress"] < 0.6, state["result"]) == ("queued", True, None)
    run_job(photo_claim := claim_next_job("worker"), pipeline)
    assert Job.objects.get(pk=photo_claim.job_id).task == "measure"
    monkeypatch.setattr(time_slice, "MAX_SLICE_SECONDS", 0.1)
    for _ in range(3):
        claim_next_job("dying worker").release_job()
        run_job(claim_next_job("worker"), pipeline)
    run_jobs()
    assert api_client.get(recording_url).json()["result"]["value"] == FISH_COUNT
    rows = b"".join(api_client.get(f"{recording_url}/tracks.csv").streaming_content).splitlines()
    assert len(rows) - 1 == pytest.approx(DURATION_SECONDS * 25 * FISH_COUNT, abs=25)
    with av.open(io.BytesIO(Submission.objects.exclude(tracks="").get().photo.preview.read())) as preview:
        assert [frame.time for frame in preview.decode(video=0)] == pytest.approx(
            [frame_index / 25 for frame_index in range(DURATION_SECONDS * 25)]
        )
    workspace = Job.objects.get(task="track").workspace
    Job.objects.update(finished_at=timezone.now() - timedelta(minutes=1))
    job_recovery.run_maintenance()
    assert not default_storage.exists(workspace)


def test_tank_alarm_uses_baseline_then_trained_classifier(api_client, analyst_client, stereo_videos, run_jobs):
    analyst_client.post("/sites/new/?kind=tank", SITE_FORM)
    site = Site.objects.get()
    first_url, second_url = (
        submit_recording(api_client, stereo_videos.top, site=site.pk, setup=TANK_SIZE | {"top": CORNERS["top"]})
        for _ in range(2)
    )
    run_jobs()

    def get_alarm_state():
        run_jobs()
        alarm = api_client.get(second_url).json()["result"]["details"]["alarm"]
        return alarm["state"], alarm["method"]

    assert get_alarm_state() == ("off", None)
    post_decision(
        analyst_client, Reading.objects.latest("submission__created_at")
    )  # A review must not disable the alarm.
    assert "The alarm is off" in analyst_client.get(site.get_absolute_url()).text
    assert post_labeled_ranges(analyst_client, first_url, ("0:00", "soon", "baseline")).status_code == 422
    assert "overlaps" in post_labeled_ranges(analyst_client, first_url, (0, 12, "baseline"), (10, 20, "abnormal")).text
    post_labeled_ranges(
        analyst_client, first_url, (0, "0:12", "baseline"), (STOP_SECONDS, DURATION_SECONDS, "abnormal")
    )
    assert get_alarm_state() == ("raised", "baseline")
    assert "Training needs" in analyst_client.get(site.get_absolute_url()).text
    ranges = [
        {"start_s": 0, "end_s": 12, "label": "normal"},
        {"start_s": STOP_SECONDS, "end_s": 30, "label": "abnormal"},
    ]
    api_client.patch(f"{second_url}/setup", {"ranges": ranges}, JSON)
    analyst_client.post(f"/sites/{site.pk}/train/")
    assert get_alarm_state() == ("raised", "classifier")
    assert all(
        text in analyst_client.get(site.get_absolute_url()).text for text in ("XGBoost, in use", "SVM", "Freezing")
    )
    assert {"baseline", "classifier"} <= analyst_client.get(f"/sites/{site.pk}/site.json").json().keys()
    analyst_client.post(f"/sites/{site.pk}/train/", {"stop": ""})
    assert get_alarm_state() == ("raised", "baseline")
    assert Job.objects.filter(task="track").count() == 2


def test_recording_is_visible_only_to_its_team(api_client, analyst_client, stereo_videos, run_jobs, django_user_model):
    unused_upload_id, recording_url = (
        upload_file(api_client, stereo_videos.top),
        submit_recording(api_client, stereo_videos.top),
    )
    run_jobs()
    page_url = api_client.get(recording_url).json()["page"]
    urls = [recording_url, f"{recording_url}/features.csv", f"/api/uploads/{unused_upload_id}"]
    urls += [page_url + suffix for suffix in ("", "preview.mp4", "stretch/?minute=0", "tracks.csv", "set-up/")]
    other_client = Client()
    assert {other_client.get(url).status_code for url in urls} == {302, 401}
    other_client.force_login(django_user_model.objects.create_user("stranger"))
    assert {other_client.get(url).status_code for url in urls} == {404}
    assert {analyst_client.get(url).status_code for url in urls} == {200}
    range_response = analyst_client.get(f"{page_url}preview.mp4", headers={"Range": "bytes=4-7"})
    assert (range_response.status_code, b"".join(range_response.streaming_content)) == (206, b"ftyp")
    assert "private" in range_response["Cache-Control"]


def test_revoked_token_and_missing_csrf_token_are_rejected(api_client, analyst_client, analyst):
    session_client = Client(enforce_csrf_checks=True)
    session_client.force_login(analyst)
    assert (start_upload(session_client, 9).status_code, start_upload(api_client, 9).status_code) == (403, 200)
    analyst_client.post(f"/tokens/{analyst.tokens.get().pk}/revoke/")
    assert start_upload(api_client, 9).status_code == 401
