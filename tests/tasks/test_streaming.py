"""Tests of streamed responses on an in-process HTTP server, with clients that stop reading."""

import errno
import socket
import threading
from contextlib import ExitStack
from itertools import count

import httpx2
import pytest
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import FileResponse, HttpResponse
from django.urls import include, path
from django.utils import timezone
from waitress import wasyncore
from whitenoise.middleware import WhiteNoiseMiddleware
from whitenoise.responders import StaticFile

from tasks.web_server import create_web_server
from tests.factories.common import encode_image, make_noise_image
from tests.harness.server import wait_until
from webapp.core.streaming import build_streaming_response
from webapp.options.models import Options
from webapp.reports.models import Report

pytestmark = [pytest.mark.urls(__name__), pytest.mark.django_db(transaction=True)]

CHUNK = b"x" * (1 << 16)
FILE_BYTES = 33 << 20
generated_bytes = {}  # by stream that is still open
stream_ids = count()


def generate_forever():
    """Yield CHUNK indefinitely, counting the bytes in `generated_bytes` while the stream is open."""
    generated_bytes[stream_id := next(stream_ids)] = 0
    try:
        while True:
            generated_bytes[stream_id] += len(CHUNK)
            yield CHUNK
    finally:
        del generated_bytes[stream_id]


def generate_then_fail():
    yield b"first row"
    raise ValueError("second row")


def stream_numbers(request):
    return build_streaming_response((f"{number:01000}" for number in range(20_000)), "text/plain")


def stream_time_zone(request):
    return build_streaming_response((timezone.get_current_timezone_name() for _ in range(1)), "text/plain")


def get_file_path():
    return settings.DATA / "download.bin"


VIEWS = {
    "endless": lambda request: build_streaming_response(generate_forever(), "text/plain"),
    "failing": lambda request: build_streaming_response(generate_then_fail(), "text/plain"),
    "numbers": stream_numbers,
    "zone": stream_time_zone,
    "file": lambda request: FileResponse(get_file_path().open("rb")),
    "range": lambda request: WhiteNoiseMiddleware.serve(StaticFile(str(get_file_path()), []), request),
    "large": lambda request: HttpResponse(CHUNK * 128),
}
urlpatterns = [
    *(path(name, login_not_required(view)) for name, view in VIEWS.items()),
    path("", include("webapp.urls")),
]


@pytest.fixture
def http_server():
    """Run the production HTTP server in a thread on a free loopback port."""
    with get_file_path().open("wb") as file:
        file.truncate(FILE_BYTES)
    server = create_web_server("127.0.0.1", 0)
    (thread := threading.Thread(target=server.run)).start()
    yield server
    server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))
    thread.join()
    server.task_dispatcher.shutdown()
    get_file_path().unlink()


@pytest.fixture
def http_client(http_server):
    with httpx2.Client(
        base_url=f"http://127.0.0.1:{http_server.effective_port}", timeout=30, trust_env=False
    ) as client:
        yield client


def open_paused_download(server, name, request_count=1):
    """Send `request_count` pipelined requests for view `name`, read 10 bytes and return the open socket."""
    connection = socket.create_connection(("127.0.0.1", server.effective_port), timeout=30)
    connection.sendall(f"GET /{name} HTTP/1.1\r\nHost: localhost\r\nRange: bytes=1-\r\n\r\n".encode() * request_count)
    assert connection.recv(10) == b"HTTP/1.1 2"
    return connection


def post_report(client, photo):
    client.get("/report/")
    headers = {"Accept": "application/json", "X-CSRFToken": client.cookies.get("csrftoken", "")}
    return client.post("/report/", files={"photo": ("street.png", photo)}, headers=headers)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "request_count"), [("endless", 1), ("file", 1), ("range", 1), ("file", 3)])
def test_fifty_paused_downloads_occupy_no_thread(http_server, http_client, name, request_count):
    with ExitStack() as connections:
        for _ in range(50):
            connections.enter_context(open_paused_download(http_server, name, request_count))
        wait_until(lambda: http_server.task_dispatcher.active_count == 0, 30)
        assert post_report(http_client, encode_image()).is_success
        assert Report.objects.count() == 1
        assert len(http_client.get("/numbers").content) == 20_000_000
        assert max(generated_bytes.values(), default=0) < 8 << 20
    wait_until(lambda: not generated_bytes, 30)


@pytest.mark.slow
def test_a_paused_download_resumes_intact(http_client):
    with http_client.stream("GET", "/numbers") as paused:
        assert http_client.get("/range", headers={"Range": "bytes=1-"}).content == bytes(FILE_BYTES - 1)
        assert paused.read().decode() == "".join(f"{number:01000}" for number in range(20_000))


def test_an_idle_download_is_closed_after_the_timeout(http_server):
    with open_paused_download(http_server, "endless"):
        wait_until(lambda: generated_bytes, 30)
        http_server.adj.channel_timeout = http_server.adj.cleanup_interval = http_server.next_channel_cleanup = 0
        wait_until(lambda: not generated_bytes, 30)


def test_a_stream_that_fails_is_not_terminated_as_complete(http_client):
    with pytest.raises(httpx2.RemoteProtocolError):
        http_client.get("/failing")


def test_a_stream_keeps_the_time_zone_of_its_request(http_client):
    Options.objects.update_or_create(pk=Options.get_current().pk, defaults={"time_zone": "Pacific/Auckland"})
    assert http_client.get("/zone").text == "Pacific/Auckland"


def test_a_head_request_does_not_run_the_stream(http_client):
    assert http_client.head("/endless").status_code == 200
    wait_until(lambda: not generated_bytes, 30)


@pytest.mark.parametrize(("error_number", "expected_status"), [(errno.ENOSPC, 507), (errno.EACCES, 503)])
def test_an_upload_that_cannot_be_spooled_gets_a_response(http_client, monkeypatch, error_number, expected_status):
    def fail_to_create_file(_):
        raise OSError(error_number, "cannot write")

    photo = encode_image(make_noise_image(1200, 1200), "PNG")
    with monkeypatch.context() as patch:
        patch.setattr("waitress.buffers.TempfileBasedBuffer.newfile", fail_to_create_file)
        assert post_report(http_client, photo).status_code == expected_status
        chunked = http_client.post("/api/photos", content=iter([photo]))
        assert (chunked.status_code, "not stored" in chunked.json()["detail"]) == (expected_status, True)
        assert len(http_client.get("/large").content) == 128 * len(CHUNK)
    assert not Report.objects.exists()
    assert post_report(http_client, photo).is_success
