"""A tracking job that release 0.1.0 paused finishes after an upgrade.

The archive is a data directory with a generated 6-second clip of three fish, tracked halfway. Never change it.
"""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.factories.common import ROOT
from tests.harness.archives import unpack_archive

ARCHIVE = ROOT / "tests" / "compatibility" / "paused_tracking.tar.xz"


def select_row(installation, query):
    with closing(sqlite3.connect(installation.data_directory / "waterline.sqlite3")) as database:
        (row,) = database.execute(query).fetchall()
    return row


@pytest.mark.models
def test_a_paused_tracking_job_finishes_with_every_frame_tracked_once(tmp_path):
    installation = unpack_archive(tmp_path, ARCHIVE)
    (checkpoint,) = select_row(installation, "SELECT checkpoint FROM jobs_job")
    assert [(len(clip["rows"]), clip["done"]) for clip in json.loads(checkpoint)["clips"]] == [(1, False)]

    installation.run_command("migrate", "-v0")
    installation.run_python(f"from {__name__} import run_queued_jobs; run_queued_jobs()")

    assert select_row(installation, "SELECT state FROM jobs_job WHERE task = 'track'") == ("done",)
    measurement = json.loads(*select_row(installation, "SELECT measurement FROM submissions_run"))
    assert (measurement["status"], measurement["value"]) == ("measured", 3)
    (tracks_name,) = select_row(installation, "SELECT tracks FROM submissions_submission")
    with np.load(installation.data_directory / "media" / tracks_name) as tracks:
        np.testing.assert_allclose(tracks["0.times"], np.arange(150) / 25, atol=1e-3)


def run_queued_jobs():
    """Run in a subprocess whose settings point to the unpacked data directory."""
    from ml.pipeline import Pipeline
    from ml.settings import ModelSettings
    from tasks.dispatch import run_job
    from webapp.jobs.queue import claim_next_job

    pipeline = Pipeline(ModelSettings(device="cpu"))
    while claim := claim_next_job("worker"):
        run_job(claim, pipeline)
