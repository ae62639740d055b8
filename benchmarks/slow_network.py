"""Times a citizen's report in a browser throttled to 400 kbit/s, 400 ms of latency and a 4x CPU slowdown.

Usage: python -m benchmarks.slow_network PHOTO
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.harness.server import Server
from tests.harness.slow_phone import simulate_phone_photo, throttle_page


def main(photo_path: Path) -> None:
    """Submit the photo through the report page, and print the elapsed time after each step."""
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        simulate_phone_photo(photo_path).save(large_photo_path := Path(directory, "photo.jpg"), quality=92)
        server = Server(Path(directory))
        try:
            server.wait_for_worker()
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(
                geolocation={"latitude": 40, "longitude": -3}, permissions=["geolocation"], service_workers="block"
            )
            response_sizes, start_time = throttle_page(page), time.perf_counter()

            def print_elapsed(step: str) -> None:
                print(f"{time.perf_counter() - start_time:5.1f} s  {step}")

            page.goto(f"{server.url}report/")
            print_elapsed(f"the page works: {sum(response_sizes) / 1000:.0f} kB in {len(response_sizes)} requests")
            page.locator("[type=file]").set_input_files(large_photo_path)
            page.get_by_label("Just now").check()
            page.get_by_role("button", name="Use my position").click()
            page.get_by_text("from this device").wait_for()
            page.get_by_role("button", name="Send report").click()
            page.get_by_text("Your report has arrived").wait_for(timeout=300_000)
            (uploaded_path,) = (server.data_directory / "media" / "originals").rglob("*.*")
            original_mb, uploaded_kb = large_photo_path.stat().st_size / 1e6, uploaded_path.stat().st_size / 1000
            print_elapsed(f"it has arrived: {original_mb:.1f} MB sent as {uploaded_kb:.0f} kB")
            page.locator("#result:not([data-measuring])").wait_for()
            print_elapsed("the depth is shown")
        finally:
            server.interrupt()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
