"""Tests for storage failures, using a mock S3 server and local directories that reject writes."""

import errno
import os
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from tasks.dispatch import run_job
from tests.factories.reports import post_report, read_body
from tests.factories.sites import StubPipeline, make_gauge_showing, post_photo, run_jobs_with_observations
from webapp.jobs.models import Job
from webapp.jobs.queue import claim_next_job
from webapp.submissions.models import Submission
from webapp.submissions.storage import create_attachment_response

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def s3_server(settings, monkeypatch):
    """Run a mock S3 server. Its `failure` is None, an HTTP status, "short body" or "timeout"."""
    state, is_stopping = SimpleNamespace(objects={}, failure=None), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def log_message(self, *_):
            pass

        def handle_request(self):
            request_body, self.close_connection = self.rfile.read(int(self.headers.get("Content-Length", 0))), True
            if state.failure == "timeout":
                is_stopping.wait(30)
                return
            status, content = state.failure if isinstance(state.failure, int) else 200, b""
            if status == 200 and self.command == "PUT":
                state.objects[self.path] = request_body
            elif status == 200 and self.command == "DELETE":
                state.objects.pop(self.path, None)
            elif status == 200:
                status, content = 200 if self.path in state.objects else 404, state.objects.get(self.path, b"")
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Connection", "close")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content[:10] if state.failure == "short body" else content)

        do_GET = do_HEAD = do_PUT = do_DELETE = handle_request

    monkeypatch.setattr("botocore.endpoint.time", SimpleNamespace(sleep=lambda _: None))
    monkeypatch.setattr("tasks.dispatch.REQUEUE_DELAY_SECONDS", 0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        options = {"bucket_name": "waterline", "endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        options |= {"access_key": "test", "secret_key": "test", "region_name": "us-east-1", "file_overwrite": False}
        backend = {"BACKEND": "webapp.core.s3.FailFastS3Storage", "OPTIONS": options}
        settings.STORAGES = settings.STORAGES | {"default": backend}
        yield state
        is_stopping.set()
        server.shutdown()


def assert_job_stays_queued():
    """Attempt the job more often than the retry limit allows and assert that it is still queued."""
    for _ in range(4):
        run_job(claim_next_job("worker"), StubPipeline(gauge=make_gauge_showing(0.4)))
    assert Job.objects.get().state == "queued"


def assert_job_completes():
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    assert Submission.objects.get().reading.value == 0.4


@pytest.mark.parametrize("failure", [503, 507, 403])
def test_an_upload_gets_503_while_s3_rejects_it(analyst_client, s3_server, failure):
    assert (analyst_client.get("/readyz").status_code, s3_server.objects) == (200, {})
    s3_server.failure = failure
    assert [
        response.status_code for response in (post_photo(analyst_client), post_report(), analyst_client.get("/readyz"))
    ] == [503] * 3
    assert not Submission.objects.exists()


@pytest.mark.slow
@pytest.mark.parametrize("failure", [503, 507, "short body"])
def test_a_job_waits_for_s3(analyst_client, s3_server, failure):
    post_photo(analyst_client, kind="gauge")
    s3_server.failure = failure
    assert_job_stays_queued()
    s3_server.failure = None
    assert_job_completes()
    s3_server.failure = failure
    assert analyst_client.get(f"{Submission.objects.get().get_absolute_url()}photo.jpg").status_code == 503


def test_an_unresponsive_s3_times_out(analyst_client, s3_server, monkeypatch):
    from webapp.core import s3

    assert s3.MAX_ATTEMPTS * (s3.CONNECT_TIMEOUT_SECONDS + s3.READ_TIMEOUT_SECONDS) < 30
    monkeypatch.setattr(s3, "READ_TIMEOUT_SECONDS", 0.2)
    s3_server.failure = "timeout"
    assert post_photo(analyst_client).status_code == 503
    assert default_storage.connection.meta.client.meta.config.read_timeout == 0.2


def test_an_attachment_is_relayed_from_s3(s3_server):
    response = create_attachment_response(default_storage.save("clip", ContentFile(bytes(300_000))), "top.mp4")
    assert (read_body(response), response["Content-Disposition"]) == (bytes(300_000), 'attachment; filename="top.mp4"')
    assert create_attachment_response("deleted", "top.mp4").status_code == 404


def reject_writes(patch, directory, error_number):
    """Make writes under `directory` fail with `error_number`. Permission bits would have no effect on root."""
    open_file = os.open

    def open_unless_writing(path, flags, *args, **kwargs):
        if flags & (os.O_WRONLY | os.O_RDWR) and str(path).startswith(str(directory)):
            raise OSError(error_number, os.strerror(error_number), path)
        return open_file(path, flags, *args, **kwargs)

    patch.setattr(os, "open", open_unless_writing)


@pytest.mark.parametrize("error_number", [errno.EROFS, errno.EACCES])
def test_read_only_media_is_an_outage(analyst_client, settings, monkeypatch, error_number):
    monkeypatch.setattr("tasks.dispatch.REQUEUE_DELAY_SECONDS", 0)
    post_photo(analyst_client, kind="gauge")
    with monkeypatch.context() as patch:
        reject_writes(patch, settings.MEDIA_ROOT, error_number)
        for response in (post_photo(analyst_client), post_report(), analyst_client.get("/readyz")):
            assert (response.status_code, "not writable" in response.text) == (503, True)
        assert_job_stays_queued()
    assert_job_completes()
    assert analyst_client.get("/readyz").status_code == 200


def test_readiness_reports_a_full_temporary_directory(client, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    reject_writes(monkeypatch, tmp_path, errno.ENOSPC)
    response = client.get("/readyz")
    assert (response.status_code, "temporary directory" in response.text) == (507, True)
