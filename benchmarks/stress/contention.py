"""Measures the time to store a citizen's report while downloads are paused, and during large imports."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from statistics import median

import httpx2

from benchmarks.stress.environment import GAUGE_PHOTO, StressHarness, make_unique_content

MAX_STORE_SECONDS = 1
REPORT_INTERVAL_SECONDS = 0.6  # within the default limit for one address
DOWNLOAD_COUNT, DOWNLOAD_BYTES, REPORT_COUNT = 50, 33 << 20, 20
READING_COUNT, SITE_COUNT = 20_000, 5_000
IMPORT_TIMEOUT_SECONDS = 600


def run_paused_downloads(harness: StressHarness) -> None:
    """Check the report latency while many downloads have had their headers read, but not their bodies."""
    files = {"photo": make_unique_content(GAUGE_PHOTO.read_bytes(), DOWNLOAD_BYTES)}
    page = harness.api.post("api/photos", data={"kind": "gauge"}, files=files).raise_for_status().json()["page"]
    download_count = harness.scale_count(DOWNLOAD_COUNT)
    with ExitStack() as stack:
        client = stack.enter_context(
            httpx2.Client(cookies=harness.installation.sign_in().cookies, timeout=20, trust_env=False)
        )
        try:
            for _ in range(download_count):
                stack.enter_context(client.stream("GET", f"{page}original/")).raise_for_status()
            durations = [_time_report(harness) for _ in range(harness.scale_count(REPORT_COUNT))]
        except httpx2.TimeoutException:
            harness.record_check(False, f"the server stopped answering with up to {download_count} paused downloads")
        else:
            _check_durations(harness, durations, f"with {download_count} paused downloads of {DOWNLOAD_BYTES >> 20} MB")
    harness.cancel_queued_jobs()


def run_large_imports(harness: StressHarness) -> None:
    """Check the report latency during a large import of readings, and then one of sites."""
    start_time, site_id = datetime(2020, 1, 1, tzinfo=UTC), harness.create_gauge_site("Imported history")
    readings = [
        f"{(start_time + timedelta(minutes=15 * index)).isoformat()},{index % 90 / 100}"
        for index in range(harness.scale_count(READING_COUNT))
    ]
    _run_import(
        harness, "readings", ["time,value", *readings], "submissions_reading WHERE decision = 'imported'", site_id
    )
    sites = [f"Imported meter {index},meter" for index in range(harness.scale_count(SITE_COUNT))]
    _run_import(harness, "sites", ["name,kind", *sites], "sites_site WHERE kind = 'meter'")


def _run_import(
    harness: StressHarness, content_kind: str, lines: list[str], stored_rows_sql: str, site_id: int | None = None
) -> None:
    """Import the CSV `lines` while posting reports.

    Check the latency, and the row count that `stored_rows_sql` selects.
    """
    files, initial_count = {"file": ("table.csv", "\n".join(lines).encode())}, harness.count_rows(stored_rows_sql)
    import_id = (
        harness.api.post("api/imports", data={"holds": content_kind}, files=files).raise_for_status().json()["id"]
    )
    durations, start_time = list[float](), time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        url, params = f"api/imports/{import_id}/rows", {"site": site_id} if site_id else {}
        request = pool.submit(harness.api.post, url, params=params, timeout=IMPORT_TIMEOUT_SECONDS)
        while not (durations and request.done()):
            durations.append(_time_report(harness))
    request.result().raise_for_status()
    row_count, import_seconds = harness.count_rows(stored_rows_sql) - initial_count, time.perf_counter() - start_time
    harness.record_check(
        row_count == len(lines) - 1,
        f"{row_count} of {len(lines) - 1} {content_kind} imported in {import_seconds:.0f} s",
    )
    _check_durations(harness, durations, f"during the import of {content_kind}")
    harness.cancel_queued_jobs()


def _time_report(harness: StressHarness) -> float:
    """Wait REPORT_INTERVAL_SECONDS, post a report, and return the seconds that storing it took."""
    time.sleep(REPORT_INTERVAL_SECONDS)
    return harness.post_report()[1]


def _check_durations(harness: StressHarness, durations: list[float], scenario: str) -> None:
    summary = f"median {median(durations):.2f} s, maximum {max(durations):.2f} s"
    harness.record_check(max(durations) < MAX_STORE_SECONDS, f"{len(durations)} reports stored {scenario}: {summary}")
