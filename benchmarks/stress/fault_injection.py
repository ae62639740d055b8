"""Crash scenarios: uploads while processes are killed in turn, and a photo that always crashes its worker."""

import json
import signal
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

import httpx2
import psutil
from PIL import Image

from benchmarks.stress.environment import FLOOD_PHOTO, GAUGE_PHOTO, StressHarness, encode_image, make_unique_content
from tests.harness.compose_stack import ComposeStack
from tests.harness.mock_receivers import run_webhook_receiver
from tests.harness.server import Server, wait_until
from tests.harness.services import Service

UPLOAD_COUNT, CLIENT_COUNT = 1000, 50
CRASH_INTERVAL_SECONDS = 9
DRAIN_TIMEOUT_SECONDS = 1200


def run_uploads_with_crashes(harness: StressHarness) -> None:
    """Check that each acknowledged upload has exactly one outcome, and that each alert arrives, despite crashes.

    Each client uploads to a separate gauge site with an alert rule. One upload in 50 is a citizen's report.
    """
    with run_webhook_receiver() as receiver, ThreadPoolExecutor(CLIENT_COUNT) as pool:
        site_ids = [harness.create_gauge_site(f"Gauge {index}", receiver.url) for index in range(CLIENT_COUNT)]
        crashes = _build_crashes(harness)
        duration_seconds = CRASH_INTERVAL_SECONDS * (len(crashes) + 1)
        upload_futures = [pool.submit(_send_uploads, harness, site_id, duration_seconds) for site_id in site_ids]
        for crash in crashes:
            time.sleep(CRASH_INTERVAL_SECONDS)
            crash()
        acknowledged = {pk for future in upload_futures for pk in future.result()}
        harness.drain_queue(DRAIN_TIMEOUT_SECONDS)
        wait_until(lambda: not harness.count_rows("alerts_delivery WHERE sent_at IS NULL"), poll_interval_seconds=0.5)

    def count_submission_ids(query: str) -> Counter[str]:
        return Counter(str(UUID(str(pk))) for (pk,) in harness.installation.query_rows(query))

    outcome_counts = count_submission_ids("SELECT submission_id FROM submissions_run")
    failures = count_submission_ids("SELECT submission_id FROM jobs_job WHERE task = 'measure' AND failure > ''")
    outcome_counts += failures
    ids_by_report_key = {
        key: str(UUID(str(pk)))
        for key, pk in harness.installation.query_rows("SELECT key, submission_id FROM reports_report")
    }
    submission_ids = {ids_by_report_key.get(identifier, identifier) for identifier in acknowledged}
    retried_count = harness.count_rows("jobs_job WHERE attempt > 1")
    harness.record_check(
        len(submission_ids) == UPLOAD_COUNT == harness.count_rows("submissions_submission"),
        f"{len(submission_ids)} uploads acknowledged, none stored twice",
    )
    harness.record_check(
        outcome_counts == Counter(submission_ids),
        f"each has exactly one outcome after {len(crashes)} crashes: {len(outcome_counts) - len(failures)} results, "
        f"{len(failures)} stated failures; {retried_count} jobs were tried again",
    )
    alerted_site_ids = {
        message["id"]: message["site"]["id"] for message in (json.loads(body) for _, body in receiver.messages)
    }
    harness.record_check(
        sorted(alerted_site_ids.values()) == site_ids,
        f"{len(alerted_site_ids)} of {CLIENT_COUNT} alerts arrived, in {len(receiver.messages)} messages",
    )


def run_poison_photo(harness: StressHarness) -> None:
    """Check that a photo that crashes every worker fails without affecting other jobs.

    No real photo is known to do this, so each worker that claims a designated slow photo is killed.
    """
    slow_photo = encode_image(Image.new("RGB", (12_000, 12_000), "grey"), "PNG")
    for content in (slow_photo, *(make_unique_content(GAUGE_PHOTO.read_bytes()) for _ in range(10))):
        harness.api.post("api/photos", data={"kind": "gauge"}, files={"photo": content}).raise_for_status()
        if content is slow_photo:
            ((job_id,),) = harness.installation.query_rows("SELECT max(id) FROM jobs_job")
            initial_run_count = harness.count_rows("submissions_run")

    def kill_worker_unless_finished() -> bool:
        """Kill the job's worker if the job is running. Return whether the job is done or failed."""
        ((state, worker),) = harness.installation.query_rows(f"SELECT state, worker FROM jobs_job WHERE id = {job_id}")
        with suppress(psutil.NoSuchProcess):
            if state == "running":
                psutil.Process(int(worker.rpartition(":")[2])).kill()
        return bool(state in ("failed", "done"))

    wait_until(kill_worker_unless_finished, 300)
    harness.drain_queue(120)
    ((failure,),) = harness.installation.query_rows(f"SELECT failure FROM jobs_job WHERE id = {job_id}")
    measured_count = harness.count_rows("submissions_run") - initial_run_count
    harness.record_check(
        failure and measured_count == 10,
        f"a photo that kills its worker fails alone ({measured_count} of 10 others measured): {failure}",
    )


def _send_uploads(harness: StressHarness, site_id: int, duration_seconds: float) -> list[str]:
    """Send one client's uploads evenly over `duration_seconds`.

    Return the acknowledged submission IDs and report keys.
    """
    acknowledged, client, upload_count = [], harness.create_client(), UPLOAD_COUNT // CLIENT_COUNT
    for index in range(upload_count):
        time.sleep(duration_seconds / upload_count)
        if (site_id * upload_count + index) % 50 == 0:
            fields = {"when": "now", "token": f"{site_id:016}{index}", "latitude": "40", "longitude": "-3"}
            acknowledged.append(
                _post_with_retries(client, "report/", fields, make_unique_content(FLOOD_PHOTO.read_bytes()))[
                    "link"
                ].split("/")[-2]
            )
        else:
            fields = {"site": str(site_id), "taken_at": datetime.now(UTC).isoformat()}
            acknowledged.append(
                _post_with_retries(client, "api/photos", fields, make_unique_content(GAUGE_PHOTO.read_bytes()))["id"]
            )
    return acknowledged


def _post_with_retries(client: httpx2.Client, url: str, fields: dict[str, str], photo: bytes) -> dict[str, str]:
    """Post `photo`, retrying after transport errors and statuses 429 and 503. Return the response's JSON."""

    def try_post() -> dict[str, str] | None:
        """Return the JSON response, or None after a 1 s delay on a transport error, a 429 or a 503."""
        with suppress(httpx2.TransportError):
            response = client.post(url, data=fields, files={"photo": photo}, headers={"Accept": "application/json"})
            if response.status_code not in (429, 503):
                return dict(response.raise_for_status().json())
        time.sleep(1)
        return None

    return wait_until(try_post, 300)


def _build_crashes(harness: StressHarness) -> list[Callable[[], None]]:
    """Return functions that each crash one process. All but the worker's also restart that process."""

    def kill_worker() -> None:
        harness.installation.wait_for_worker().kill()

    def make_restart(
        service: Service | Server, terminate: Callable[[], object], downtime_seconds: float = 1
    ) -> Callable[[], None]:
        """Return a function that calls `terminate`, waits `downtime_seconds` and starts `service` again."""

        def restart() -> None:
            terminate()
            time.sleep(downtime_seconds)
            service.start()

        return restart

    if not isinstance(installation := harness.installation, ComposeStack):
        server = installation

        def kill_server() -> None:
            server.process.kill()
            server.process.wait()

        return [kill_worker, make_restart(server, kill_server)] * 3
    redis, postgres = installation.backing_services.redis, installation.backing_services.postgres
    return [
        kill_worker,
        *(
            make_restart(installation.services[name], installation.services[name].kill)
            for name in ("web", "worker 0", "scheduler", "web")
        ),
        make_restart(redis, redis.kill, 4),
        make_restart(postgres, lambda: postgres.stop(signal.SIGINT), 4),
        make_restart(postgres, lambda: postgres.stop(signal.SIGQUIT), 4),  # with no checkpoint, as after a crash
    ]
