"""End-to-end tests of uploads and server lifecycle, with a real browser, worker and models."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.factories.common import SAMPLE, TRUE_CM, encode_image, make_noise_image
from tests.factories.gauge import E_TYPE, E_TYPE_MARKS, TRUE_LEVELS
from tests.factories.meter import DRUMS, DRUMS_POSITION, DRUMS_TEXT
from tests.harness.browser import TIMEOUT_MS, click_photo
from tests.harness.server import Server, wait_until


def get_displayed_depth_cm(page):
    """Wait for the result and return the depth that the page displays, in centimeters."""
    return int(page.locator("#value").inner_text(timeout=TIMEOUT_MS).split()[0])


def test_uploaded_photo_shows_depth_interval_and_overlay(page):
    page.locator("[type=file]").set_input_files(SAMPLE)
    assert get_displayed_depth_cm(page) == pytest.approx(TRUE_CM[SAMPLE.name], abs=12)
    expect(page.locator("#interval")).to_have_text(re.compile(r"90% interval: \d+ to \d+ cm"))
    match = page.locator(".matches img").first
    match.scroll_into_view_if_needed()
    expect(match).to_have_js_property("naturalWidth", 256, timeout=TIMEOUT_MS)

    page.get_by_label("Hide outlines").check()
    expect(page.locator(".picture .outline").first).to_be_hidden()
    expect(page.locator(".picture .waterline").first).to_be_visible()
    page.get_by_role("button", name="Zoom in").click()
    assert page.locator(".picture").evaluate("svg => svg.viewBox.baseVal.width") == 400
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert Image.open(download.value.path()).size == (1000, 750)


def test_mobile_page_shows_upload_error_and_measures_sample(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.locator("[type=file]").set_input_files({"name": "scan.jpg", "mimeType": "image/jpeg", "buffer": b"%PDF-1.7"})
    expect(page.locator("#upload-error")).to_contain_text("This is a PDF")
    page.get_by_alt_text("Try sample 1", exact=True).click()
    assert get_displayed_depth_cm(page) == pytest.approx(TRUE_CM["shallow.jpg"], abs=12)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_gauge_is_measured_tapped_and_saved_as_fixed_camera_site(server, page):
    page.get_by_label("The photo shows").select_option(label="A staff gauge")
    page.locator("[type=file]").set_input_files(E_TYPE)
    expect(page.locator("#value")).to_have_text(re.compile(r"\?\.3[01]\d m"), timeout=TIMEOUT_MS)
    page.get_by_label("Hide scale").check()
    expect(page.locator(".picture .scale").first).to_be_hidden()

    page.get_by_text("Read another staff").click()
    with page.expect_navigation():
        click_photo(page, E_TYPE_MARKS[1]["x"], E_TYPE_MARKS[1]["y"])
    expect(page.locator("#value")).to_have_text(re.compile(r"\?\.3[01]\d m"), timeout=TIMEOUT_MS)
    submission_id = UUID(page.url.split("/")[4]).hex
    tap_jobs_query = f"SELECT count(*) FROM jobs_job WHERE tap IS NOT NULL AND submission_id = '{submission_id}'"
    assert server.query_rows(tap_jobs_query) == [(1,)]

    page.get_by_text("Set up a site from this photo").click()
    page.wait_for_load_state()
    page.locator("#id_name").fill("Weir")
    page.get_by_label("Elevation of its zero").fill("100")
    for mark in E_TYPE_MARKS:
        click_photo(page, mark["x"], mark["y"])
        page.keyboard.type(str(mark["value"]))
    page.get_by_role("button", name="Save").click()
    elevation = float(page.locator("#elevation").inner_text(timeout=TIMEOUT_MS).split()[0])
    assert elevation == pytest.approx(100 + TRUE_LEVELS[E_TYPE.name], abs=0.015)


def test_meter_is_measured_tapped_and_saved_as_site(page):
    page.get_by_label("The photo shows").select_option(label="A meter or a needle gauge")
    page.locator("[type=file]").set_input_files(DRUMS)
    expect(page.locator("#value")).to_contain_text(DRUMS_TEXT[:-1], timeout=TIMEOUT_MS)
    expect(page.locator(".picture .confidence")).to_have_count(8)
    page.get_by_label("Hide confidence").check()
    expect(page.locator(".picture .confidence").first).to_be_hidden()

    page.get_by_text("Read another counter").click()
    with page.expect_navigation():
        click_photo(page, *DRUMS_POSITION)
    page.get_by_text("Set up a site from this photo").click(timeout=TIMEOUT_MS)
    expect(page.get_by_label("Digits before the point")).to_have_value("5")
    page.locator("#id_name").fill("Kitchen")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("link", name="Kitchen")).to_be_visible()
    expect(page.locator("#value")).to_contain_text(DRUMS_TEXT[:-1], timeout=TIMEOUT_MS)


@pytest.mark.parametrize("kill_target", ["child process", "process group"])
def test_job_is_retried_after_worker_is_killed(server, page, kill_target):
    worker_process, unique_content = server.wait_for_worker(), SAMPLE.read_bytes() + kill_target.encode()
    page.locator("[type=file]").set_input_files(
        {"name": "street.jpg", "mimeType": "image/jpeg", "buffer": unique_content}
    )
    ((job_id,),) = wait_until(lambda: server.query_rows("SELECT id FROM jobs_job WHERE state = 'running'"))
    worker_process.kill() if kill_target == "child process" else os.killpg(worker_process.ppid(), signal.SIGKILL)
    assert get_displayed_depth_cm(page) == pytest.approx(TRUE_CM[SAMPLE.name], abs=12)
    assert server.query_rows(f"SELECT attempt FROM jobs_job WHERE id = {job_id}") == [(2,)]
    assert server.query_rows(f"SELECT count(*) FROM submissions_run WHERE job_id = {job_id}") == [(1,)]


def test_concurrent_uploads_are_each_measured_once(server):
    client = server.sign_in()

    def post_unique_photo(index):
        return client.post("", files={"photo": ("bulk.jpg", encode_image(make_noise_image(40 + index, 40)))}).headers[
            "Location"
        ]

    with ThreadPoolExecutor(12) as pool:
        assert len(set(pool.map(post_unique_photo, range(36)))) == 36
    wait_until(lambda: not server.query_rows("SELECT id FROM jobs_job WHERE state != 'done'"))
    run_count_query = (
        "SELECT count(*) FROM submissions_run JOIN submissions_media USING (submission_id) WHERE name = 'bulk.jpg'"
    )
    assert server.query_rows(run_count_query) == [(36,)]


def test_sigint_stops_all_child_processes(tmp_path):
    server = Server(tmp_path)
    server.wait_for_worker()
    children = psutil.Process(server.process.pid).children(recursive=True)
    assert len(children) >= 2
    assert server.interrupt() == 0
    wait_until(lambda: all(not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children), 10)
    assert "Traceback" not in server.log_path.read_text()


def test_model_load_failure_stops_server_and_logs_reason(tmp_path):
    server = Server(tmp_path, WATERLINE_FLOOD_INDEX=tmp_path / "missing.safetensors")
    assert server.process.wait(180) == 1
    assert "missing.safetensors can't be read" in server.log_path.read_text()
