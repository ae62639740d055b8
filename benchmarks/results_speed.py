"""Measures the HTTP latency of the results table, site pages and CSV export on a database with many readings.

Usage: python -m benchmarks.results_speed [READING_COUNT]
"""

import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.timing import time_pages
from tests.harness.server import Server

_SEED_SCRIPT = """
from benchmarks.seed_readings import seed_readings
from webapp.accounts.models import User
seed_readings({}, User.objects.get())
"""
_FILTERS = ("kind=meter", "status=measured", "checked=no", "site=1", "first=2023-01-01&last=2023-06-30", "gallery=1")
_FILTERS_WITHOUT_MATCHES = ("kind=tank", "status=refused", "checked=yes", "site=1&status=unsure")
_END_TIMESTAMP, _DAY_SECONDS = 1767225600, 86400
rng = random.Random(0)
URL_FACTORIES: dict[str, Callable[[], str]] = {
    "table": lambda: "results/",
    "table, a page far back": lambda: f"results/?after=2023-0{rng.randint(1, 9)}-01T00:00:00Z_{'0' * 32}",
    "table, filtered": lambda: f"results/?{rng.choice(_FILTERS)}",
    "table, a filter that nothing fits": lambda: f"results/?{rng.choice(_FILTERS_WITHOUT_MATCHES)}",
    "list of sites": lambda: f"sites/?page={rng.randint(1, 11)}",
    "a site's page": lambda: f"sites/{rng.randint(3, 540)}/",
    "the page of the gauge that has half": lambda: "sites/1/",
    "the page of the meter that has a fifth": lambda: "sites/2/",
    "that gauge's chart, as it opens": lambda: f"results/sites/1/charts/0/?since={_END_TIMESTAMP - 60 * _DAY_SECONDS}",
    "the home page": lambda: "",
    "the API, 100 readings": lambda: "api/readings",
}


def main(count: int = 1_000_000) -> None:
    """Seed `count` readings. Print each page's latency, and the duration and memory use of the CSV export."""
    with tempfile.TemporaryDirectory() as directory:
        server = Server(Path(directory))
        try:
            server.run_python(_SEED_SCRIPT.format(count))
            server.wait_for_worker()
            client, web_process = server.sign_in(), psutil.Process(server.process.pid)
            time_pages(client, URL_FACTORIES)
            time_pages(client, {"that gauge's chart, of all its readings": lambda: "results/sites/1/charts/0/"}, 3)
            start_time, line_count, rss_samples_mb = time.perf_counter(), 0, [web_process.memory_info().rss >> 20]
            with client.stream("GET", "results/results.csv") as download:
                for chunk in download.iter_bytes(1 << 20):
                    line_count += chunk.count(b"\n")
                    rss_samples_mb.append(web_process.memory_info().rss >> 20)
            print(f"The CSV: {line_count:,} lines in {time.perf_counter() - start_time:.0f} s.", end=" ")
            print(f"The server held {rss_samples_mb[0]} MB before, and at most {max(rss_samples_mb)} MB meanwhile.")
        finally:
            server.interrupt()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
