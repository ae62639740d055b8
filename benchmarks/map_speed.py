"""Measures the HTTP latency of the maps and the review queue on a database with many reports.

Usage: python -m benchmarks.map_speed [REPORT_COUNT [ACCEPTED_FRACTION]]
"""

import math
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.timing import time_pages, time_request_ms
from tests.harness.server import Server

_SEED_SCRIPT = """
from tests.factories.seed_reports import seed_reports
from webapp.accounts.models import User
seed_reports({count}, User.objects.get(), {accepted})
"""
_FILTERS = (
    "source=citizens",
    "source=team",
    "kind=flood",
    "kind=gauge",
    "status=unsure",
    "hours=3",
    "decision=accepted",
)
rng = np.random.default_rng(0)


def sample_viewport_query(zoom: int) -> str:
    """Return the query string of a 1,400 x 900 px viewport at `zoom`, at a random position among the reports."""
    y, x = rng.normal((39.45, -0.4), 0.02)
    half_width_deg, half_height_deg = np.array([1400, 900 * math.cos(math.radians(y))]) * 360 / 256 / 2**zoom / 2
    return f"zoom={zoom}&bbox={x - half_width_deg},{y - half_height_deg},{x + half_width_deg},{y + half_height_deg}"


def sample_area_query(vertex_count: int) -> str:
    """Return the query string of a random polygon with `vertex_count` vertices around the reports."""
    angles = np.linspace(0, 2 * math.pi, vertex_count, endpoint=False)
    vertices = (-0.4, 39.45) + np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(
        0.04, 0.08, (vertex_count, 1)
    )
    return "area=" + ",".join(f"{degrees:.5f}" for degrees in vertices.ravel())


URL_FACTORIES: dict[str, Callable[[], str]] = {
    "public map, page": lambda: "map/",
    "public map, every report in view": lambda: f"map/clusters/?{sample_viewport_query(10)}",
    "public map, zooms 10 to 17": lambda: f"map/clusters/?{sample_viewport_query(int(rng.integers(10, 18)))}",
    "public list": lambda: f"map/list/?page={rng.integers(1, 1000)}",
    "a marker's reports": lambda: f"map/list/?popup=1&{sample_viewport_query(19)}",
    "staff map, every report in view": lambda: f"review/map/clusters/?{sample_viewport_query(10)}",
    "staff map, zooms 10 to 17": lambda: f"review/map/clusters/?{sample_viewport_query(int(rng.integers(10, 18)))}",
    "staff map, area of 8 corners": lambda: f"review/map/clusters/?{sample_viewport_query(11)}&{sample_area_query(8)}",
    "staff map, area of 30 corners": lambda: (
        f"review/map/clusters/?{sample_viewport_query(11)}&{sample_area_query(30)}"
    ),
    "queue": lambda: f"review/?page={rng.integers(1, 1000)}",
    "queue, filtered": lambda: f"review/?{rng.choice(_FILTERS)}",
    "the next report's desk": lambda: "review/next/",
}


def main(count: int = 100_000, accepted: float = 0.6) -> None:
    """Seed `count` reports, with the fraction `accepted` accepted, and print the latency of each page."""
    with tempfile.TemporaryDirectory() as directory:
        server = Server(Path(directory))
        try:
            server.run_python(_SEED_SCRIPT.format(count=count, accepted=accepted))
            server.wait_for_worker()
            client = server.sign_in()
            print(f"{count} reports, {accepted:.0%} accepted")
            time_pages(client, URL_FACTORIES)
            print(f"{'the whole GeoJSON feed, once':<36}{time_request_ms(client, 'map/reports.geojson'):>6.0f}")
        finally:
            server.interrupt()


if __name__ == "__main__":
    main(*(parse(argument) for parse, argument in zip((int, float), sys.argv[1:], strict=False)))
