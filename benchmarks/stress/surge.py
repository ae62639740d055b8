"""The latency of camera alerts and reviewers' edits during a surge of reports, with a batch queued."""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from uuid import UUID

import httpx2

from benchmarks.stress.environment import GAUGE_PHOTO, METER_PHOTO, StressHarness, make_unique_content
from tests.harness.mock_receivers import run_webhook_receiver
from tests.harness.server import wait_until

REPORT_COUNT, SURGE_SECONDS, BATCH_SIZE, PHONE_COUNT = 150, 120, 300, 30
PHONE_POLL_SECONDS = 2
PROBE_FRACTIONS = (0.51, 0.98, 0.25, 0.75)  # of the surge, at which a camera and a reviewer act together
MAX_LATENCY_SECONDS = 10
TIMEOUT_SECONDS = 600
_REPORT_SPACING_DEG = 0.002
_AREA = [[-4, 39], [-2, 39], [-2, 41], [-4, 41]]


def run_surge(harness: StressHarness) -> None:
    """Check the latency of alerts and reviewers' box edits during a surge, and that flood alerts and a batch still
    progress.
    """
    report_count, duration = harness.scale_count(REPORT_COUNT), harness.scale_count(SURGE_SECONDS)
    phone_count, batch_size = harness.scale_count(PHONE_COUNT), harness.scale_count(BATCH_SIZE)
    probe_fractions = sorted(PROBE_FRACTIONS[: harness.scale_count(len(PROBE_FRACTIONS))])
    links, stop = [harness.post_report()[0]], threading.Event()
    ((reviewed_id,),) = harness.installation.query_rows(
        f"SELECT submission_id FROM reports_report WHERE key = '{links[0].split('/')[-2]}'"
    )
    harness.drain_queue(TIMEOUT_SECONDS)

    def send_report(index: int) -> float:
        link, seconds = harness.post_report(latitude=str(39.5 + index * _REPORT_SPACING_DEG))
        links.append(link)
        return seconds

    with (
        run_webhook_receiver() as receiver,
        closing(harness.installation.sign_in()) as reviewer,
        ThreadPoolExecutor(report_count + phone_count + 2 * len(probe_fractions)) as pool,
    ):
        rule = {"name": "Town", "watch": "flood", "threshold": 10, "area": _AREA, "webhook": receiver.url}
        harness.api.post("api/rules", json=rule).raise_for_status()
        cameras = [_create_camera(harness, index, receiver) for index in range(len(probe_fractions))]
        batch_id = _queue_batch(harness, batch_size)
        initial_done_count, start_time = _count_measured_items(harness, batch_id), time.perf_counter()

        def schedule_action(fraction: float, action: Callable[[], float]) -> Future[float]:
            """Run `action` in the pool once `fraction` of `duration` has elapsed, and return its future."""

            def run_when_due() -> float:
                time.sleep(max(start_time + fraction * duration - time.perf_counter(), 0))
                return action()

            return pool.submit(run_when_due)

        phones = [pool.submit(_poll_links, harness, links, index, stop) for index in range(phone_count)]
        try:
            reports = [
                schedule_action(index / report_count, partial(send_report, index)) for index in range(report_count)
            ]
            alerts = [schedule_action(*pair) for pair in zip(probe_fractions, cameras, strict=True)]
            boxes = [
                schedule_action(fraction, partial(_time_box_edit, reviewer, UUID(str(reviewed_id))))
                for fraction in probe_fractions
            ]
            store_seconds, alert_seconds, box_seconds = (
                [future.result() for future in futures] for futures in (reports, alerts, boxes)
            )
        finally:
            stop.set()
        poll_count = sum(phone.result() for phone in phones)
        done_count, queued_count = (
            _count_measured_items(harness, batch_id) - initial_done_count,
            harness.count_unfinished_jobs(),
        )
        flood_count = sum(json.loads(body)["type"] == "flood" for _, body in receiver.messages)
    print(
        f"       {report_count} reports in {duration} s, the slowest stored in {max(store_seconds):.2f} s; "
        f"{phone_count} phones polled {poll_count} times; {queued_count} jobs left in the queue",
        flush=True,
    )
    for name, latencies in (
        ("a camera frame over its limit alerts", alert_seconds),
        ("a reviewer's box returns", box_seconds),
    ):
        summary = ", ".join(f"{seconds:.1f}" for seconds in latencies)
        harness.record_check(max(latencies) < MAX_LATENCY_SECONDS, f"{name} in {summary} s")
    harness.record_check(flood_count, f"{flood_count} flooded locations were announced meanwhile")
    harness.record_check(done_count, f"the batch of {batch_size} advanced by {done_count} photos meanwhile")
    harness.cancel_queued_jobs()


def _create_camera(harness: StressHarness, index: int, receiver: SimpleNamespace) -> Callable[[], float]:
    """Return a function that posts a frame over the limit, and returns the seconds until its webhook arrives."""
    site_id = harness.create_gauge_site(f"Surge camera {index}", receiver.url)
    token = harness.api.post("api/tokens", json={"name": f"Camera {index}", "site": site_id}).raise_for_status().json()

    def has_alert() -> bool:
        return any((json.loads(body)["site"] or {}).get("id") == site_id for _, body in receiver.messages)

    def time_alert() -> float:
        """Upload a gauge photo, and return the seconds until its alert exists."""
        start_time, headers = time.perf_counter(), {"Authorization": f"Bearer {token['secret']}"}
        harness.api.post(
            "api/photos", files={"photo": make_unique_content(GAUGE_PHOTO.read_bytes())}, headers=headers
        ).raise_for_status()
        wait_until(has_alert, TIMEOUT_SECONDS, 0.1)
        return time.perf_counter() - start_time

    return time_alert


def _time_box_edit(reviewer: httpx2.Client, submission_id: UUID) -> float:
    """Submit a reviewer's bounding box, and return the seconds until it has been measured."""
    start_time = time.perf_counter()
    response = reviewer.post(f"review/{submission_id}/box/", data={"box": json.dumps([[0.1, 0.2, 0.9, 0.8]])})
    progress_url = response.raise_for_status().json()["progress"]
    wait_until(lambda: reviewer.get(progress_url).json()["done"], TIMEOUT_SECONDS, 0.25)
    return time.perf_counter() - start_time


def _queue_batch(harness: StressHarness, size: int) -> int:
    """Create a batch of `size` meter photos, and return its ID."""
    batch_id = int(
        harness.api.post("api/batches", json={"name": "Surge", "kind": "meter"}).raise_for_status().json()["id"]
    )
    for index in range(size):
        files = {"photo": (f"{index}.jpg", make_unique_content(METER_PHOTO.read_bytes()))}
        harness.api.post(f"api/batches/{batch_id}/files", files=files).raise_for_status()
    return batch_id


def _count_measured_items(harness: StressHarness, batch_id: int) -> int:
    join = "batches_item JOIN submissions_run USING (submission_id)"
    return harness.count_rows(f"{join} WHERE batch_id = {batch_id}")


def _poll_links(harness: StressHarness, links: list[str], phone_index: int, stop: threading.Event) -> int:
    """Poll the private link of one of the newest reports until `stop` is set. Return the number of requests."""
    request_count = 0
    with httpx2.Client(base_url=harness.installation.url, timeout=60, trust_env=False) as phone:
        stop.wait(PHONE_POLL_SECONDS * phone_index / PHONE_COUNT)
        while not stop.wait(PHONE_POLL_SECONDS):
            phone.get(f"{links[-1 - phone_index % len(links)]}?waiting").raise_for_status()
            request_count += 1
    return request_count
