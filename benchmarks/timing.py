"""Helpers that measure the duration of photo processing and HTTP requests, and peak memory."""

import re
import time
from argparse import ArgumentParser
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median

import httpx2
import numpy as np
import psutil

from ml.training.labels import read_labels

Step = Callable[[Path], object]


def parse_photo_arguments(description: str | None) -> tuple[list[Path], list[Path]]:
    """Parse the command line. Return the paths of the labeled directory's photos, and those of the large photos."""
    parser = ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="with a labels.csv")
    parser.add_argument("large", nargs="*", type=Path, help="photos to time one by one")
    arguments = parser.parse_args()
    return [label.path for label in read_labels(arguments.folder)], arguments.large


def time_each_photo(title: str, step: Step, photos: Sequence[Path], large: Sequence[Path] = ()) -> float:
    """Print the durations of `step` on `photos`, after a warm-up, and on each of `large`.

    Return the median for `photos` in seconds.
    """

    def time_step(path: Path) -> float:
        start_time = time.perf_counter()
        step(path)
        return time.perf_counter() - start_time

    step(photos[0])
    durations = [time_step(path) for path in photos]
    print(f"{title}: median {median(durations):.3f} s, slowest {max(durations):.3f} s, {len(durations)} photos")
    for path in large:
        print(f"  {path.name}: {time_step(path):.3f} s")
    return median(durations)


def get_peak_memory_gb(*processes: psutil.Process) -> float:
    """Return the sum of the peak resident memory of `processes`, in GB. Linux only."""
    status_texts = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return sum(int(re.findall(r"VmHWM:\s*(\d+)", status_text)[0]) for status_text in status_texts) * 1024 / 1e9


def time_request_ms(client: httpx2.Client, url: str) -> float:
    """Return the duration of a GET request for `url` in milliseconds, including redirects."""
    start_time = time.perf_counter()
    client.get(url, follow_redirects=True).raise_for_status()
    return 1000 * (time.perf_counter() - start_time)


def time_pages(client: httpx2.Client, url_factories: Mapping[str, Callable[[], str]], request_count: int = 60) -> None:
    """Print the median and 95th percentile latency of `request_count` requests for each of `url_factories`."""
    print(f"Median and 95th percentile of {request_count}, in ms")
    for name, make_url in url_factories.items():
        median_ms, p95_ms = np.percentile([time_request_ms(client, make_url()) for _ in range(request_count)], (50, 95))
        print(f"{name:<44}{median_ms:>6.0f}{p95_ms:>6.0f}", flush=True)
