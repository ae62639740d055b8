"""Hooks and fixtures for all tests."""

import gc
import os

import pytest
from hypothesis import settings

from tests.factories.common import ROOT
from tests.harness.model_guard import forbid_model_loading
from tests.harness.strict_templates import enable_strict_templates

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

MARKERS = {
    "models": "loads model weights; applied automatically to tests that use the `pipeline` fixture",
    "e2e": "needs a running installation or a browser; applied automatically in tests/e2e and tests/compose",
    "slow": "takes several seconds of CPU time, or needs the network",
}


def pytest_configure(config):
    """Register the markers that `make test-fast` deselects."""
    for name, description in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {description}")


def pytest_itemcollected(item):
    """Apply the markers that follow from the test's fixtures and directory."""
    if "pipeline" in item.fixturenames:
        item.add_marker(pytest.mark.models)
    if item.path.parent in (ROOT / "tests" / "e2e", ROOT / "tests" / "compose"):
        item.add_marker(pytest.mark.e2e)


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, which would otherwise traverse PyTorch repeatedly."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Fail a test that loads model weights, in its body or fixtures, without the `models` or `e2e` marker."""
    if item.get_closest_marker("models") or item.get_closest_marker("e2e"):
        return (yield)
    with forbid_model_loading():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Report skipped tests as failures in CI."""
    report = yield
    if report.skipped and os.getenv("CI"):
        report.outcome, report.longrepr = "failed", f"In CI nothing may be skipped. {report.longrepr[2]}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group the tests that share the server on one xdist worker, and use real transactions on PostgreSQL."""
    for item in (item for item in items if "server" in item.fixturenames):
        item.add_marker(pytest.mark.xdist_group("one server"))
    # The per-test transaction would hide select_for_update() outside atomic(), which only PostgreSQL rejects.
    for item in items if os.getenv("CITY_FOR_TESTS") else ():
        uses_database = "db" in item.fixturenames or item.get_closest_marker("django_db")
        if uses_database and "django_capture_on_commit_callbacks" not in item.fixturenames:
            item.add_marker(pytest.mark.django_db(transaction=True), append=False)


@pytest.fixture(scope="session", autouse=True)
def strict_templates():
    """Fail each test that renders an undefined template variable."""
    with enable_strict_templates():
        yield


@pytest.fixture(scope="session", autouse=True)
def disabled_fsync():
    """Make os.fsync a no-op in the test process, as no test data must survive a power failure."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session")
def real_data_directory():
    """Return the directory of real photos, or skip the test if it is missing."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real photos are not in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def pipeline():
    from ml.pipeline import Pipeline
    from ml.settings import ModelSettings

    return Pipeline(ModelSettings(device="cpu"))


@pytest.fixture(scope="session")
def flood_observer(pipeline):
    return pipeline.load("flood")


@pytest.fixture
def run_jobs(pipeline):
    """Return a function that runs all queued jobs with the real pipeline."""
    from tasks.dispatch import run_job
    from webapp.jobs.queue import claim_next_job

    def run_queued_jobs():
        while claim := claim_next_job("worker"):
            run_job(claim, pipeline)

    return run_queued_jobs


@pytest.fixture
def analyst(django_user_model):
    return django_user_model.objects.create_user("analyst")


@pytest.fixture
def analyst_client(client, analyst):
    """Return a test client that is signed in as `analyst`."""
    client.force_login(analyst)
    return client


@pytest.fixture
def create_user_client(django_user_model):
    """Return a function that creates a user and returns a signed-in client, with the user as `client.user`."""
    from django.test import Client

    def create_client(name, role, **fields):
        client = Client()
        client.user = django_user_model.objects.create_user(name, role=role, **fields)
        client.force_login(client.user)
        return client

    return create_client


@pytest.fixture
def reviewer_client(create_user_client):
    return create_user_client("reviewer", "reviewer")


@pytest.fixture
def upload_photo(analyst_client):
    """Return a function that posts a file to the upload form and returns the response."""
    from django.core.files.uploadedfile import SimpleUploadedFile

    return lambda content, name="street.jpg", **fields: analyst_client.post(
        "/", {"photo": SimpleUploadedFile(name, content), **fields}
    )


@pytest.fixture(scope="session")
def stereo_videos(tmp_path_factory):
    """Return synthetic top and front videos of one tank, with the true trajectories."""
    from tests.factories.tank import render_stereo_videos

    return render_stereo_videos(tmp_path_factory.mktemp("clips"))


@pytest.fixture(scope="session")
def board_photos(tmp_path_factory):
    """Return the paths of synthetic chessboard photos for lens calibration."""
    from tests.factories.plane import write_board_photos

    return write_board_photos(tmp_path_factory.mktemp("boards"))


@pytest.fixture(scope="session")
def unknown_kind_photo():
    """Return a JPEG that shows no measurable kind: a portrait from Matplotlib's sample data."""
    from matplotlib.cbook import get_sample_data

    with get_sample_data("grace_hopper.jpg") as file:
        return file.read()
