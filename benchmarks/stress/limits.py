"""Resource scenarios: requests that exceed each size limit, and a full disk."""

import resource
import struct
import subprocess
import time
import zlib
from typing import Any

import httpx2
from PIL import Image

from benchmarks.stress.environment import GAUGE_PHOTO, StressHarness, encode_image, make_unique_content
from ml.media import image_header, video

MEMORY_HEADROOM_BYTES = 150 << 20  # the additional memory that the web process may allocate
MAX_REJECTION_SECONDS = 3


def run_oversized_requests(harness: StressHarness) -> None:
    """Check that each oversized request is rejected within MAX_REJECTION_SECONDS under a memory limit, and stores
    nothing.
    """
    upload_id = harness.api.post("api/uploads", json={"name": "a.mp4", "size": 10**9}).json()["id"]
    csv_files = {"file": ("a.csv", b"time,value\n" + b"2024-01-01,1\n" * 300_000)}
    import_id = harness.api.post("api/imports", data={"holds": "readings"}, files=csv_files).json()["id"]
    jpeg = GAUGE_PHOTO.read_bytes()
    requests: dict[str, tuple[str, str, dict[str, Any]]] = {
        "a photo of too many bytes": (
            "POST",
            "api/photos",
            {"files": {"photo": jpeg.ljust(image_header.MAX_FILE_BYTES + 1)}},
        ),
        "the same from a citizen": (
            "POST",
            "report/",
            {"files": {"photo": jpeg.ljust(image_header.MAX_FILE_BYTES + 1)}},
        ),
        "a photo of 3,600 megapixels": ("POST", "api/photos", {"files": {"photo": _make_oversized_png(60_000)}}),
        "too long a clip": ("POST", "api/uploads", {"json": {"name": "b.mp4", "size": video.MAX_FILE_BYTES + 1}}),
        "too large a part": (
            "PATCH",
            f"api/uploads/{upload_id}",
            {"content": bytes(65 << 20), "headers": {"Upload-Offset": "0"}},
        ),
        "too large a table": ("POST", "api/imports", {"data": {"holds": "sites"}, "files": {"file": bytes(50 << 20)}}),
        "a table of too many rows": ("GET", f"api/imports/{import_id}/rows", {}),
        "too much JSON": ("POST", "api/sites", {"json": {"name": "x" * (50 << 20)}}),
    }
    web_process, initial_count = harness.get_web_process(), harness.count_rows("submissions_submission")
    original_limits = web_process.rlimit(resource.RLIMIT_DATA)
    web_process.rlimit(
        resource.RLIMIT_DATA, (web_process.memory_info().data + MEMORY_HEADROOM_BYTES, original_limits[1])
    )
    try:
        for name, (method, url, options) in requests.items():
            start_time, response = time.perf_counter(), harness.api.request(method, url, **options)
            seconds = time.perf_counter() - start_time
            harness.record_check(
                response.is_client_error and seconds < MAX_REJECTION_SECONDS,
                f"{name}: {response.status_code} in {seconds:.2f} s",
            )
    finally:
        web_process.rlimit(resource.RLIMIT_DATA, original_limits)
    harness.record_check(
        harness.count_rows("submissions_submission") == initial_count,
        f"none was stored, with {MEMORY_HEADROOM_BYTES >> 20} MB of memory to spare",
    )


def run_full_disk(harness: StressHarness) -> None:
    """Check that uploads to a full disk return 507 and leave no files, and succeed once space is available.

    This mounts a 1 MB tmpfs over the media directory, which requires the mount privilege.
    """
    media_directory = harness.installation.data_directory / "media"
    initial_count = harness.count_rows("submissions_submission")
    photo = make_unique_content(GAUGE_PHOTO.read_bytes(), 2 << 20)

    def post_photo(url: str) -> httpx2.Response:
        return harness.create_client().post(url, data={"kind": "gauge", "when": "now"}, files={"photo": photo})

    media_directory.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", media_directory], check=True)
    try:
        responses = [post_photo("api/photos"), post_photo("report/")]
        leftover_paths = [path for path in media_directory.rglob("*") if path.is_file()]
    finally:
        subprocess.run(["umount", media_directory], check=True)
    is_error_reported = all(response.status_code == 507 and "disk is full" in response.text for response in responses)
    harness.record_check(
        is_error_reported and not leftover_paths and harness.count_rows("submissions_submission") == initial_count,
        f"a full disk leaves nothing, and says: {responses[1].text[:200]}",
    )
    harness.record_check(post_photo("api/photos").is_success, "the same photo is taken once there is room")
    harness.drain_queue(60)


def _make_oversized_png(size_px: int) -> bytes:
    """Return a 1 x 1 PNG whose header declares a width and height of `size_px`."""
    png = encode_image(Image.new("L", (1, 1)), "PNG")
    header_chunk = b"IHDR" + struct.pack(">II", size_px, size_px) + png[24:29]
    return png[:12] + header_chunk + struct.pack(">I", zlib.crc32(header_chunk)) + png[33:]
