"""Times one input file through each interface: the CLI, the API and a browser."""

import json
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.speed.inputs import InputFile
from benchmarks.timing import get_peak_memory_gb
from ml.recording_measurement import is_video
from tests.harness.server import Server, build_clean_environment, wait_until

PHOTO_REPEAT_COUNT = 3
CHUNK_BYTES = 4 << 20
_TIMEOUT_SECONDS = 1800


class CliTiming(NamedTuple):
    """The result status, durations and peak memory of `waterline measure` on one input."""

    status: str
    seconds: float  # the median duration with the models loaded
    cold_seconds: float  # from the command's start to its first result
    peak_gb: float


def get_repeat_count(input_file: InputFile) -> int:
    """Return how many times to measure `input_file`: once for a clip, PHOTO_REPEAT_COUNT times for a photo."""
    return 1 if is_video(str(input_file.path)) else PHOTO_REPEAT_COUNT


def time_cli(input_file: InputFile) -> CliTiming:
    """Run `waterline measure` on `input_file` in a new process, and return its timing."""
    site_options = [f"--site={input_file.path.parent / 'scenes' / 'site.json'}"] if input_file.site else []
    command = [sys.executable, "-m", "webapp", "measure", "--json", f"--kind={input_file.kind}", *site_options]
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [*command, *[str(input_file.path)] * get_repeat_count(input_file)],
        stdout=subprocess.PIPE,
        env=build_clean_environment(),
    )
    samples = [
        (json.loads(line), time.perf_counter() - start_time, get_peak_memory_gb(psutil.Process(process.pid)))
        for line in process.stdout or ()
    ]
    process.wait()
    reports, elapsed_seconds, peaks_gb = zip(*samples, strict=True)
    return CliTiming(
        reports[0]["status"], median(report["seconds"] for report in reports), elapsed_seconds[0], max(peaks_gb)
    )


class WebTimer:
    """Times measurements on a running server, through its API and a browser page."""

    def __init__(self, server: Server, page: Page) -> None:
        self.server, self._page, self._api = server, page, server.create_api_client()

    def time_api(self, input_file: InputFile) -> float:
        """Return the seconds from the start of the upload until the API returns the result."""
        content, subject = _make_unique_content(input_file.path), self._prepare_subject(input_file)
        start_time = time.perf_counter()
        if is_video(str(input_file.path)):
            recording = self._api.post("api/recordings", json={"clip": self._upload_clip(content)}).json()
            url = f"api/recordings/{recording['id']}"
        else:
            fields = {"site" if input_file.site else "kind": subject}
            url = f"api/photos/{self._api.post('api/photos', data=fields, files={'photo': content}).json()['id']}"
        wait_until(lambda: self._api.get(url).json()["result"], _TIMEOUT_SECONDS, 1 if "recordings" in url else 0.05)
        return time.perf_counter() - start_time

    def time_photo_during_clip(self, clip: InputFile, photo: InputFile) -> list[float]:
        """Submit `clip`, and return the API durations in seconds of 10 uploads of `photo` while the clip is tracked."""
        self._api.post("api/recordings", json={"clip": self._upload_clip(_make_unique_content(clip.path))})
        durations = []
        for _ in range(10):
            time.sleep(1.3)
            durations.append(self.time_api(photo))
        return durations

    def time_browser(self, input_file: InputFile) -> tuple[float, float]:
        """Return the seconds from file selection until the result is displayed, and the overhead: the part that is
        neither upload nor pipeline.
        """
        page, is_recording = self._page, is_video(str(input_file.path))
        with TemporaryDirectory() as directory:
            (file := Path(directory, input_file.path.name)).write_bytes(_make_unique_content(input_file.path))
            subject = self._prepare_subject(input_file)
            page.goto("/recordings/new/" if is_recording else f"/?subject={subject}")
            start_time = time.time()
            page.locator("[type=file]").first.set_input_files(file)
            if is_recording:
                page.get_by_role("button", name="Send").click()
            display_time_handle = page.wait_for_function(
                "() => document.querySelector('.answer') && Date.now()", polling=10, timeout=1000 * _TIMEOUT_SECONDS
            )
        end_time = display_time_handle.json_value() / 1000
        query = "SELECT j.created_at, seconds FROM jobs_job j JOIN submissions_run ON job_id = j.id"
        ((job_created_at, pipeline_seconds),) = self.server.query_rows(f"{query} ORDER BY j.id DESC LIMIT 1")
        return end_time - start_time, end_time - datetime.fromisoformat(
            f"{job_created_at}Z"
        ).timestamp() - pipeline_seconds

    def _prepare_subject(self, input_file: InputFile) -> str:
        """Return the upload form's `subject`: a new site ID if `input_file` has site settings, or else its kind."""
        if not input_file.site:
            return input_file.kind
        payload = {"name": secrets.token_hex(), "kind": input_file.kind, "settings": input_file.site}
        return str(self._api.post("api/sites", json=payload).raise_for_status().json()["id"])

    def _upload_clip(self, content: bytes) -> str:
        """Upload `content` in chunks, and return the upload's ID."""
        upload_id = self._api.post("api/uploads", json={"name": "clip.mp4", "size": len(content)}).json()["id"]
        for offset in range(0, len(content), CHUNK_BYTES):
            chunk, headers = content[offset : offset + CHUNK_BYTES], {"Upload-Offset": str(offset)}
            self._api.patch(f"api/uploads/{upload_id}", content=chunk, headers=headers).raise_for_status()
        return str(upload_id)


@contextmanager
def open_web_timer(server: Server) -> Iterator[WebTimer]:
    """Yield a WebTimer with a Chromium page that is signed in to `server`."""
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context(
            base_url=server.url, bypass_csp=True
        )
        context.add_cookies(
            [{"name": name, "value": value, "url": server.url} for name, value in server.sign_in().cookies.items()]
        )
        yield WebTimer(server, context.new_page())


def _make_unique_content(path: Path) -> bytes:
    """Return the file's bytes with a random ISO BMFF `free` box appended, which decoders ignore.

    The server deduplicates uploads by content, so it would not measure the same bytes twice.
    """
    return path.read_bytes() + b"\0\0\0\x18free" + secrets.token_bytes(16)
