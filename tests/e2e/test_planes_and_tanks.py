"""End-to-end tests of planes and tanks, with a real browser, worker and models."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from ml.plane.aruco import detect_markers
from tests.factories.plane import BOARD
from tests.factories.tank import FISH_COUNT, FRONT, SHORT_ALARM_SETTINGS, TANK_SIZE, TOP
from tests.harness.browser import TIMEOUT_MS, click_photo


def test_plane_setup_and_two_ruler_clicks_give_distance(page):
    page.get_by_label("The photo shows").select_option(label="Objects on a flat area")
    page.locator("[type=file]").set_input_files(BOARD)
    page.get_by_text("Size, corners and lens").click(timeout=TIMEOUT_MS)
    page.get_by_label("Width, in cm").fill("207")
    page.get_by_label("Height, in cm", exact=False).first.fill("171")
    page.get_by_role("button", name="Save and measure").click()
    expect(page.locator("#objects tbody tr")).to_have_count(12, timeout=TIMEOUT_MS)
    left, top, scale = (float(page.locator(".flat").get_attribute(f"data-{name}")) for name in ("left", "top", "scale"))
    for click_count, (x, y) in enumerate([(20, 20), (50, 60)], 1):
        click_photo(page, left + x * scale, top + y * scale, image_index=1)
        expect(page.locator(".pins .pin")).to_have_count(2 * click_count)
    assert float(page.locator("#ruler output").inner_text().split()[0]) == pytest.approx(50, abs=0.7)


def test_printed_markers_are_detected_at_expected_positions_and_size(page, server):
    page.goto(f"{server.url}print/marks/?per_side=3&side_cm=3")
    page.emulate_media(media="print")
    relative_positions, centers, squares = detect_markers(
        np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
    )
    in_page_order = relative_positions[np.lexsort((centers[:, 0], centers[:, 1].round(-1)))]
    assert in_page_order.tolist() == [[x, y] for y in (0, 0.5, 1) for x in (0, 0.5, 1)]
    assert np.ptp(squares[0], axis=0) == pytest.approx([3 / 2.54 * 96] * 2, abs=1.5)


def test_stereo_upload_survives_disconnect_and_raises_alarm_after_labeling(page, server, stereo_videos):
    page.goto(f"{server.url}sites/new/?kind=tank")
    for name, value in ({"name": "Intake"} | TANK_SIZE | SHORT_ALARM_SETTINGS).items():
        page.locator(f"[name={name}]").fill(str(value))
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Add a recording").click()
    page.get_by_label("From above").set_input_files(stereo_videos.top)
    page.get_by_label("From the front").set_input_files(stereo_videos.front)
    page.route("**/api/uploads/*", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("Trying again")

    page.get_by_text("Corners, size and fish").click(timeout=TIMEOUT_MS)
    page.wait_for_load_state()
    for image_index, camera_view in enumerate((TOP, FRONT)):
        for corner in camera_view.project_corners():
            click_photo(page, *corner, image_index=image_index)
    page.get_by_label("Keep this for the site").check()
    page.get_by_role("button", name="Save and measure").click()
    expect(page.locator("#alarm")).to_contain_text("The alarm is off", timeout=TIMEOUT_MS)
    expect(page.locator("#plots svg")).to_have_count(2)
    expect(page.locator("#charts .uplot")).to_have_count(10)

    chart = page.locator("#charts .u-over").first
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 30, steps=4)
    page.mouse.up()
    expect(page.locator("[name=ranges-0-end]")).to_have_value("0:12")
    page.get_by_role("button", name="Save the ranges").click()
    expect(page.locator("#alarm")).to_contain_text("Abnormal behaviour", timeout=TIMEOUT_MS)
    page.get_by_role("button", name=re.compile("to 0:2")).click()
    page.wait_for_function(
        "() => [...document.querySelectorAll('video')].every(v => v.currentTime > 10 && v.readyState > 1)"
    )
    expect(page.locator(".view circle")).to_have_count(2 * FISH_COUNT)
    with page.expect_download() as download:
        page.get_by_text("Tracks as CSV").click()
    assert download.value.path().read_text().startswith("frame,time_s,fish,sight,x_px,y_px,x_cm,y_cm,z_cm\n")
    page.set_viewport_size({"width": 360, "height": 740})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
