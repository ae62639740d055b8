"""The stress test's harness: a running installation of either setup, and helpers that the scenarios share."""

import io
import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
from PIL import Image

from tests.harness.compose_stack import ComposeStack
from tests.harness.server import Server, find_free_port, wait_until

SAMPLES_DIRECTORY = Path(__file__).parents[2] / "static" / "samples"
GAUGE_PHOTO, METER_PHOTO, FLOOD_PHOTO = (
    SAMPLES_DIRECTORY / "gauge/e-type.jpg",
    SAMPLES_DIRECTORY / "meter/drums.jpg",
    SAMPLES_DIRECTORY / "flood/doors.jpg",
)


def make_unique_content(content: bytes, min_size_bytes: int = 0) -> bytes:
    """Return `content` with at least 16 random bytes appended, up to `min_size_bytes`.

    Decoders ignore data after a JPEG's end.
    """
    return content + secrets.token_bytes(max(min_size_bytes - len(content), 16))


def encode_image(image: Image.Image, image_format: str) -> bytes:
    image.save(buffer := io.BytesIO(), image_format)
    return buffer.getvalue()


class StressHarness:
    """A running installation with an API client, and the list of failed checks."""

    def __init__(self, directory: Path, use_compose_stack: bool, scale: float = 1) -> None:
        """Start the installation and wait for its workers. `scale` is the factor that `scale_count` applies."""
        self._scale = scale
        variables = {"WATERLINE_WEBHOOK_NETWORKS": "127.0.0.1"}
        self.installation = (
            ComposeStack(directory, 2, None, **variables)
            if use_compose_stack
            else Server(directory, find_free_port(), **variables)
        )
        self.api, self.failures = self.installation.create_api_client(), list[str]()
        wait_until(
            lambda: len(self.list_worker_processes()) == (2 if use_compose_stack else 1), poll_interval_seconds=0.5
        )

    def record_check(self, passed: object, description: str) -> None:
        """Print the outcome of a check, and record `description` if it failed."""
        print(f"{'  ok  ' if passed else 'FAILED'} {description}", flush=True)
        self.failures += [] if passed else [description]

    def scale_count(self, full_count: int) -> int:
        """Return `full_count` multiplied by the scale, rounded, and at least 1."""
        return max(round(full_count * self._scale), 1)

    def post_report(self, **fields: str) -> tuple[str, float]:
        """Send a citizen's report from a new device. Return its private link and the seconds that storing it took."""
        with httpx2.Client(base_url=self.installation.url, timeout=60, trust_env=False) as device:
            device.get("report/")
            files, start_time = {"photo": make_unique_content(FLOOD_PHOTO.read_bytes())}, time.perf_counter()
            data = {"when": "now", "latitude": "40", "longitude": "-3"} | fields
            response = device.post("report/", data=data, files=files, headers={"Accept": "application/json"})
            return response.raise_for_status().json()["link"], time.perf_counter() - start_time

    def cancel_queued_jobs(self) -> None:
        """Mark all queued jobs as done, and wait for the running ones."""
        self.installation.run_python(
            "from webapp.jobs.models import Job; Job.objects.filter_queued().update(state='done')"
        )
        self.drain_queue(60)

    def create_gauge_site(self, name: str, webhook: str | None = None) -> int:
        """Create a gauge site and return its ID. With `webhook`, add a rule that the sample gauge photo triggers."""
        payload = {"name": name, "kind": "gauge", "settings": {"staffs": [{"highest": 1}]}}
        site_id = int(self.api.post("api/sites", json=payload).raise_for_status().json()["id"])
        if webhook:
            rule = {"name": "High", "watch": "above", "site_id": site_id, "threshold": 0.01, "webhook": webhook}
            self.api.post("api/rules", json=rule).raise_for_status()
        return site_id

    def create_client(self) -> httpx2.Client:
        """Return an API client with separate cookies, so that the report rate limits count it as a new device."""
        client = httpx2.Client(base_url=self.installation.url, headers=self.api.headers, timeout=60, trust_env=False)
        client.get("report/")
        return client

    def count_rows(self, from_clause: str) -> int:
        """Return the result of `SELECT count(*) FROM {from_clause}`."""
        return int(self.installation.query_rows(f"SELECT count(*) FROM {from_clause}")[0][0])

    def count_unfinished_jobs(self) -> int:
        return self.count_rows("jobs_job WHERE state IN ('queued', 'running')")

    def drain_queue(self, timeout_seconds: float) -> None:
        """Wait until no job is queued or running."""
        wait_until(lambda: not self.count_unfinished_jobs(), timeout_seconds, 0.5)

    def get_web_process(self) -> psutil.Process:
        """Return the process that serves the web app, in either setup."""
        return psutil.Process(
            (
                self.installation.services["web"] if isinstance(self.installation, ComposeStack) else self.installation
            ).process.pid
        )

    def list_worker_processes(self) -> list[psutil.Process]:
        """Return the registered workers' processes that still exist."""
        pids = (
            int(name.rpartition(":")[2]) for (name,) in self.installation.query_rows("SELECT name FROM jobs_worker")
        )
        return [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]

    @contextmanager
    def suspend_workers(self) -> Iterator[None]:
        """Suspend the workers within the context, so that they use no CPU, as if they ran on other machines."""
        workers = self.list_worker_processes()
        for worker in workers:
            worker.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for worker in workers:
                worker.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        self.installation.stop() if isinstance(self.installation, ComposeStack) else self.installation.interrupt()
