"""Load scenarios: upload throughput, page latency with a long queue, and memory use over many jobs."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from queue import SimpleQueue

import httpx2
import numpy as np

from benchmarks.stress.environment import (
    FLOOD_PHOTO,
    GAUGE_PHOTO,
    METER_PHOTO,
    SAMPLES_DIRECTORY,
    StressHarness,
    make_unique_content,
)
from benchmarks.timing import time_request_ms

UPLOADS_PER_SECOND, DURATION_SECONDS, PHOTO_BYTES = 50, 20, 1_000_000
QUEUE_LENGTH, JOB_COUNT = 10_000, 2000
PAGES = ("", "results/", "sites/", "review/", "map/", "operations/", "metrics", "api/readings")
_ENQUEUE_SCRIPT = """
from webapp.jobs.models import Job
Job.objects.bulk_create(Job(submission=job.submission, priority=30) for job in list(Job.objects.filter_queued()) * {})
"""


def run_upload_load(harness: StressHarness) -> None:
    """Check the upload latency at UPLOADS_PER_SECOND, and then the page latency with QUEUE_LENGTH jobs queued.

    Each upload is timed from its scheduled start, so that the latency includes any backlog.
    """
    idle_clients = SimpleQueue[httpx2.Client]()
    for _ in range(UPLOADS_PER_SECOND):
        idle_clients.put(harness.create_client())
    base_photo = make_unique_content(GAUGE_PHOTO.read_bytes(), PHOTO_BYTES - 16)

    def time_upload(scheduled_time: float) -> float:
        """Upload a photo at `scheduled_time` (perf_counter), and return the latency from that time, in ms."""
        time.sleep(max(scheduled_time - time.perf_counter(), 0))
        (client := idle_clients.get()).post(
            "api/photos", data={"kind": "gauge"}, files={"photo": make_unique_content(base_photo)}
        ).raise_for_status()
        idle_clients.put(client)
        return 1000 * (time.perf_counter() - scheduled_time)

    def measure_latency(seconds: int) -> tuple[float, str]:
        """Upload at UPLOADS_PER_SECOND for `seconds`. Return the 95th percentile latency in ms, and a summary."""
        with ThreadPoolExecutor(UPLOADS_PER_SECOND) as pool:
            start_time = time.perf_counter() + 0.5
            median_ms, p95_ms = np.percentile(
                list(pool.map(time_upload, start_time + np.arange(UPLOADS_PER_SECOND * seconds) / UPLOADS_PER_SECOND)),
                (50, 95),
            )
        return p95_ms, f"for {seconds} s: median {median_ms:.0f} ms, 95th percentile {p95_ms:.0f} ms"

    with harness.suspend_workers():
        p95_ms, summary = measure_latency(DURATION_SECONDS)
        harness.record_check(p95_ms < 500, f"{UPLOADS_PER_SECOND} photos of 1 MB a second {summary}")
        harness.installation.run_python(_ENQUEUE_SCRIPT.format(QUEUE_LENGTH // (UPLOADS_PER_SECOND * DURATION_SECONDS)))
    print(f"       with the workers busy on the same cores, {measure_latency(DURATION_SECONDS // 2)[1]}", flush=True)
    client, unfinished_count = harness.installation.sign_in(), harness.count_unfinished_jobs()
    newest_page = harness.api.post("api/photos", files={"photo": make_unique_content(base_photo)}).json()["page"]
    slowest_ms, page = max(
        (float(np.percentile([time_request_ms(client, url) for _ in range(20)], 95)), url)
        for url in (*PAGES, newest_page)
    )
    harness.record_check(
        unfinished_count >= QUEUE_LENGTH and slowest_ms < 300,
        f"behind {unfinished_count} jobs, workers busy, the slowest page is /{page[-50:]}: {slowest_ms:.0f} ms",
    )
    harness.cancel_queued_jobs()


def run_memory_soak(harness: StressHarness) -> None:
    """Check that memory use does not grow over JOB_COUNT jobs of all kinds, of which 1 in 50 is a flood.

    The first fifth of the jobs is the warm-up.
    """
    other_paths = [GAUGE_PHOTO, METER_PHOTO] * 23 + [
        SAMPLES_DIRECTORY / "tank/aquarium.jpg",
        SAMPLES_DIRECTORY / "plane/board.jpg",
        SAMPLES_DIRECTORY / "meter/needle.jpg",
    ]
    photos, rss_samples_mb, processes = (
        cycle([FLOOD_PHOTO, *other_paths]),
        [],
        [harness.get_web_process(), *harness.list_worker_processes()],
    )
    for _ in range(10):
        for path in islice(photos, JOB_COUNT // 10):
            files = {"photo": make_unique_content(path.read_bytes())}
            harness.api.post("api/photos", data={"kind": path.parent.name}, files=files).raise_for_status()
        harness.drain_queue(600)
        rss_samples_mb.append([process.memory_info().rss / 1e6 for process in processes])
    for name, (_, warm_mb, *_, final_mb) in zip(
        ("web", "worker", "worker"), np.transpose(rss_samples_mb), strict=False
    ):
        harness.record_check(
            final_mb < 1.05 * warm_mb + 10,
            f"a {name} process held {warm_mb:.0f} MB after {JOB_COUNT // 5} jobs "
            f"and {final_mb:.0f} MB after {JOB_COUNT}",
        )
