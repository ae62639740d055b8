"""End-to-end tests of citizen reports, with a real browser and worker. The tile server is unavailable."""

import io
import re
from base64 import b64encode
from datetime import datetime

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from ml.media.image_header import read_image_header
from tests.factories.common import SAMPLE, SAMPLES, TRUE_CM, encode_image, make_exif, make_noise_image
from tests.harness.browser import (
    DESKTOP,
    PHONE,
    TIMEOUT_MS,
    assert_accessible,
    drag_mouse,
    sign_in,
    to_screen_coordinates,
)
from tests.harness.server import wait_until
from tests.harness.slow_phone import simulate_phone_photo, throttle_page

GEOLOCATION_OPTIONS = {
    "geolocation": {"latitude": 39.4699, "longitude": -0.3763, "accuracy": 12},
    "permissions": ["geolocation"],
}


def select_photo(page, content, name="IMG_0042.jpg"):
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "image/jpeg", "buffer": content})


def count_reports(server):
    return len(server.query_rows("SELECT * FROM reports_report"))


def open_review_page(server, staff_page, private_link):
    """Wait for all jobs to finish, then open the review page of the report at `private_link` from the queue."""
    ((pk,),) = server.query_rows(
        f"SELECT submission_id FROM reports_report WHERE key = '{private_link.split('/')[-2]}'"
    )
    wait_until(lambda: not server.query_rows("SELECT * FROM jobs_job WHERE state IN ('queued', 'running')"))
    staff_page.goto("/review/")
    assert_accessible(staff_page, "queue")
    staff_page.locator(f".queue a[href*='{pk[:8]}']").click()
    staff_page.locator(".handle").wait_for()
    expect(staff_page.locator("#screening")).to_have_count(0, timeout=TIMEOUT_MS)


def parse_depth_cm(locator):
    """Return the integer depth in the locator's text, ignoring an "at least" prefix."""
    return int(locator.inner_text().removeprefix("at least").split()[0])


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_offline_report_is_sent_reviewed_corrected_mapped_and_deleted(server, open_page, screen):
    page, initial_count = open_page(**screen, **GEOLOCATION_OPTIONS), count_reports(server)
    page.goto("/report/")
    assert_accessible(page, "report")
    page.wait_for_function("() => navigator.serviceWorker.controller")
    page.context.set_offline(True)
    page.reload()
    select_photo(page, SAMPLE.read_bytes())
    page.get_by_label("Just now").check()
    page.get_by_role("button", name="Send report").click()
    expect(page.locator("#fault")).to_contain_text("Say where it is")
    page.get_by_role("button", name="Use my position").click()
    expect(page.locator("#place-said")).to_contain_text("from this device (39.4699, -0.3763, ±12 m)")
    page.get_by_text("Add your estimate").click()
    page.get_by_label("Knee").check()
    page.get_by_label("Note").fill("By the school, and rising")
    assert_accessible(page, "report-filled")
    page.get_by_role("button", name="Send report").click()
    expect(page.locator("#outcome")).to_contain_text("Not sent yet")
    assert_accessible(page, "report-offline")
    page.reload()
    expect(page.locator("#mine .badge")).to_have_text("Not sent yet")
    assert count_reports(server) == initial_count
    page.context.set_offline(False)
    expect(page.locator("#mine .badge")).to_have_text("Sent", timeout=TIMEOUT_MS)
    page.locator("#mine a").click()
    page.locator("#value").wait_for(timeout=TIMEOUT_MS)
    model_cm = parse_depth_cm(page.locator("#value"))
    assert (model_cm, count_reports(server)) == (pytest.approx(TRUE_CM[SAMPLE.name], abs=12), initial_count + 1)
    assert_accessible(page, "own")

    public_page = open_page(**screen)
    public_page.goto("/map/?bbox=-0.39,39.46,-0.36,39.48")
    expect(public_page.locator("#map-status")).to_contain_text("No reports in view")
    staff_page = sign_in(open_page(**screen), server)
    staff_page.goto("/review/map/?bbox=-0.39,39.46,-0.36,39.48")
    expect(staff_page.locator(".leaflet-marker-icon .unreviewed")).to_have_count(1)
    open_review_page(server, staff_page, page.url)
    x, y = (float(staff_page.locator(".handle").get_attribute(name)) for name in ("cx", "cy"))
    drag_mouse(staff_page, to_screen_coordinates(staff_page, x, y), to_screen_coordinates(staff_page, x, y - 20))
    expect(staff_page.locator("#accept")).to_contain_text("Accept as corrected")
    staff_page.get_by_role("button", name="Add a blur").click()
    blur_count = staff_page.locator("#blurs rect").count()
    drag_mouse(staff_page, to_screen_coordinates(staff_page, 20, 20), to_screen_coordinates(staff_page, 120, 90))
    expect(staff_page.locator("#blurs rect")).to_have_count(blur_count + 1)
    assert_accessible(staff_page, "desk")
    corrected_cm = parse_depth_cm(staff_page.locator("#corrected .big"))
    assert corrected_cm > model_cm + 5
    staff_page.locator("#accept").click()
    expect(staff_page.locator(".last")).to_contain_text(f"{corrected_cm} cm. It is on the public map.")

    public_page.reload()
    public_page.locator(".leaflet-marker-icon").click()
    expect(public_page.locator(".leaflet-popup")).to_contain_text(
        re.compile(rf"{corrected_cm}\scm.*within about 400\sm", re.S)
    )
    expect(public_page.locator(".leaflet-popup img")).to_have_js_property("naturalWidth", 640)
    expect(public_page.locator(".leaflet-popup")).to_have_css("opacity", "1")
    assert_accessible(public_page, "map")
    public_page.get_by_role("link", name="As a list").click()
    expect(public_page.locator(".report")).to_have_count(1)
    assert_accessible(public_page, "list")

    page.get_by_role("link", name="Español").click()
    expect(page.locator("#review")).to_contain_text("Está en el mapa")
    page.get_by_text("Eliminar este aviso", exact=True).click()
    assert_accessible(page, "own-spanish")
    page.get_by_role("button", name="Eliminar para siempre").click()
    assert_accessible(page, "deleted")
    page.get_by_role("link", name="Avisar de una inundación").click()
    expect(page.locator("#mine")).to_be_hidden()
    public_page.reload()
    expect(public_page.locator(".report")).to_have_count(0)
    assert count_reports(server) == initial_count


def test_report_page_is_small_and_resizes_large_photo_on_slow_device(server, open_page):
    page = open_page(**PHONE, service_workers="block")
    response_sizes = throttle_page(page)
    page.goto("/report/", wait_until="networkidle")
    assert sum(response_sizes) < 100_000
    gps = {1: "S", 2: (33, 27, 0), 3: "W", 4: (70, 39, 36)}
    exif = make_exif({0x9003: "2026:06:13 17:45:10", 0x9011: "-04:00"}, gps, orientation=6)
    select_photo(page, encode_image(simulate_phone_photo(SAMPLE).rotate(90, expand=True), quality=92, exif=exif))
    expect(page.locator("#place-said")).to_contain_text("from the photo (-33.4500, -70.6600)", timeout=TIMEOUT_MS)
    expect(page.locator("#time-said")).to_contain_text("a flood of that time, not of now")
    page.get_by_role("button", name="Send report").click()
    page.get_by_text("Your report has arrived").wait_for(timeout=TIMEOUT_MS)
    columns = "taken_at, latitude, longitude, place_source, width, height, original"
    *row, original = server.query_rows(
        f"SELECT {columns} FROM submissions_media m JOIN submissions_submission s ON s.id = submission_id ORDER BY m.id"
    )[-1]
    assert row == ["2026-06-13 21:45:10", -33.45, -70.66, "photo", 1600, 1200]
    assert (server.data_directory / "media" / original).stat().st_size < 400_000


def test_lost_response_is_retried_idempotently_and_heic_is_uploaded_unmodified(server, open_page):
    page, initial_count = open_page(**PHONE, service_workers="block"), count_reports(server)
    page.add_init_script("""{
        const send = fetch;
        let lost = false;
        self.fetch = async (...request) => {
            const response = await send(...request);
            if (request[1]?.method !== "POST" || lost) return response;
            lost = true;
            throw new TypeError("The answer was lost");
        };
    }""")
    page.goto("/report/")
    select_photo(page, heic := encode_image(make_noise_image(900, 700), "HEIF", quality=100), "IMG_0043.HEIC")
    page.get_by_label("Earlier").check()
    page.get_by_label("Date and time").fill("2026-01-02T08:30")
    page.get_by_role("button", name="Put a pin on the map").click()
    for _ in range(4):  # The first three clicks zoom in from the world view.
        page.locator("#map.leaflet-container").click(delay=300)
    expect(page.locator("#place-said")).to_contain_text("your pin")
    assert_accessible(page, "report-pin")
    page.get_by_role("button", name="Send report").click()
    expect(page.locator("#outcome")).to_contain_text("Not sent yet", timeout=TIMEOUT_MS)
    page.evaluate("dispatchEvent(new Event('online'))")
    page.locator("#mine a[href]").click()
    page.get_by_text("Flooding, depth unknown").wait_for(timeout=TIMEOUT_MS)
    assert_accessible(page, "own-no-depth")
    page.get_by_label("Waist").check()
    page.get_by_role("button", name="Add my estimate").click()
    expect(page.locator("#result")).to_contain_text("Your estimate: waist")
    ((original,),) = server.query_rows("SELECT original FROM submissions_media WHERE name = 'IMG_0043.HEIC'")
    assert (count_reports(server), (server.data_directory / "media" / original).read_bytes()) == (
        initial_count + 1,
        heic,
    )


def test_report_form_works_without_javascript_and_is_installable(open_page):
    page = open_page(**PHONE, java_script_enabled=False)
    page.goto("/report/")
    select_photo(page, (SAMPLES / "wheels.jpg").read_bytes())
    page.get_by_label("Street, landmark").fill("Calle Mayor, by the bridge")
    page.get_by_role("button", name="Send report").click()
    expect(page.locator("#missing")).to_contain_text("A reviewer will look for “Calle Mayor, by the bridge”")
    page.get_by_label("Just now").check()
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".facts")).to_contain_text("Taken")
    page = open_page(**PHONE)
    page.goto("/report/")
    errors = page.context.new_cdp_session(page).send("Page.getInstallabilityErrors")["installabilityErrors"]
    assert {error["errorId"] for error in errors} <= {"in-incognito"}


def test_browser_and_server_parse_same_capture_time_and_location(open_page, real_data_directory):
    page, timestamp_count = open_page(), 0
    page.goto("/report/")
    read_capture_script = """async (base64) => (await import("/static/js/report/exif.js"))
        .readCapture(new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]))"""
    synthetic_photos = [
        encode_image(
            format=image_format,
            exif=make_exif(
                {0x9003: time}, {1: "N", 2: (latitude, 0, 0), 3: "E", 4: (0, 0, 0), 7: (4, 31, 0), 29: "2025:03:01"}
            ),
        )
        for image_format, time, latitude in (
            ("JPEG", "2025:03:01 10:00:00", 0),
            ("PNG", "2025:02:30 10:00:00", 5),
            ("HEIF", "0000:00:00 00:00:00", 95),
        )
    ]
    real_paths = [
        path
        for path in sorted((real_data_directory / "uploads").iterdir())
        if path.suffix != ".csv" and "Reconyx" not in path.name
    ]
    for content in synthetic_photos + [path.read_bytes() for path in real_paths]:
        expected = read_image_header(io.BytesIO(content)).capture
        actual = page.evaluate(read_capture_script, b64encode(content).decode())
        assert actual.get("latitude") == pytest.approx(expected.latitude, abs=1e-6)
        assert actual.get("longitude") == pytest.approx(expected.longitude, abs=1e-6)
        expected_time = expected.taken_at.replace(tzinfo=None) if expected.is_zone_inferred else expected.taken_at
        assert (actual.get("time") and datetime.fromisoformat(actual["time"])) == expected_time
        timestamp_count += expected.taken_at is not None
    assert timestamp_count > 6


def test_reviewer_workflow_with_keyboard_3d_annotator_and_map(server, open_page):
    report_fields = {"latitude": 51.5, "longitude": -0.1, "when": "now", "exact": "true"}
    client, staff_page = server.sign_in(), sign_in(open_page(**DESKTOP), server)
    links = [
        client.post(
            "report/",
            data=report_fields | {"longitude": -0.1 + index / 100},
            files={"photo": (SAMPLES / name).read_bytes()},
        ).headers["Location"]
        for index, name in enumerate(("windows.jpg", "shallow.jpg"))
    ]
    open_review_page(server, staff_page, links[0])
    review_url, keyboard = staff_page.url, staff_page.keyboard
    keyboard.press("h")
    keyboard.press("Shift+ArrowDown")
    expect(staff_page.locator("#corrected")).to_be_visible()
    assert parse_depth_cm(staff_page.locator("#corrected .big")) < parse_depth_cm(staff_page.locator("#model"))
    keyboard.press("b")
    expect(staff_page.locator("#hint")).to_contain_text("Drag a box")
    x0, y0, x1, y1 = staff_page.evaluate("JSON.parse(document.querySelector('#draft').textContent).vehicles[0].box")
    drag_mouse(staff_page, to_screen_coordinates(staff_page, x0, y0), to_screen_coordinates(staff_page, x1, y1))
    expect(staff_page.locator("[name=boxed]")).not_to_have_value("", timeout=TIMEOUT_MS)
    expect(staff_page.locator("#accept")).to_be_enabled()

    keyboard.press("d")
    expect(staff_page.locator("[name=reference]").first).to_be_focused(timeout=TIMEOUT_MS)
    assert_accessible(staff_page, "annotator-1")
    with staff_page.expect_response(re.compile("sedan/typical.json")):
        keyboard.press("2")
    initial_depth_cm, canvas = int(staff_page.locator("#water").input_value()), staff_page.locator("#annotator canvas")

    def count_car_pixels():
        image = np.asarray(Image.open(io.BytesIO(canvas.screenshot())).convert("RGB"), int)[10:-10, 10:-10]
        return (np.abs(image - image[:, :1]).sum(axis=2) > 40).sum()

    initial_pixel_count = wait_until(lambda: (pixel_count := count_car_pixels()) > 2000 and pixel_count, 60)
    for key in ("PageDown", "PageDown", "PageDown", "ArrowUp"):
        keyboard.press(key)
    expect(staff_page.locator("#corrected .big")).to_have_text(f"{initial_depth_cm - 29} cm")
    assert count_car_pixels() > 1.2 * initial_pixel_count
    assert_accessible(staff_page, "annotator-2")
    keyboard.press("a")
    expect(staff_page.locator(".last")).to_contain_text(f"Corrected the last one: {initial_depth_cm - 29} cm")
    staff_page.wait_for_load_state()
    keyboard.press("z")
    staff_page.wait_for_url(review_url.partition("?")[0] + "*")
    expect(staff_page.locator("#history li")).to_have_count(2)
    keyboard.press("r")
    assert_accessible(staff_page, "desk-reject")
    keyboard.press("3")
    expect(staff_page.locator(".last")).to_contain_text("Rejected")
    assert "It was already reported" in client.get(links[0]).text

    staff_page.goto("/review/?source=citizens")
    for key in "jxa":
        keyboard.press(key)
    expect(staff_page.get_by_role("status")).to_contain_text("1 accepted")
    staff_page.goto(review_url)
    keyboard.press("v")
    keyboard.type("95")
    keyboard.press("Enter")
    expect(staff_page.locator(".last")).to_contain_text("95 cm")
    staff_page.goto("/review/accuracy/")
    expect(staff_page.locator("#errors")).to_contain_text("Flood, cm")
    assert_accessible(staff_page, "accuracy")

    staff_page.goto("/review/map/?bbox=-0.115,51.495,-0.075,51.505")
    expect(staff_page.locator("#map-status")).to_have_text("Reports in view: 2")
    staff_page.get_by_role("button", name="Draw an area").click()
    marker_box = staff_page.locator(".leaflet-marker-icon:has(.shade5)").bounding_box()
    for dx, dy in ((-60, -60), (90, -40), (10, 110)):
        staff_page.mouse.click(marker_box["x"] + dx, marker_box["y"] + dy)
    staff_page.get_by_role("button", name="Finish the area").click()
    expect(staff_page.locator("#map-status")).to_have_text("Reports in view: 1")
    assert_accessible(staff_page, "staff-map")
    with staff_page.expect_download() as download:
        staff_page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_text().count("POINT") == 1

    staff_page.goto("/studies/new/")
    staff_page.get_by_label("Name").fill("Two streets")
    staff_page.get_by_label("At most").fill("1")
    assert_accessible(staff_page, "study-new")
    staff_page.get_by_role("button", name="Begin").click()
    staff_page.get_by_role("link", name="Label (1 left)").click()
    expect(staff_page.locator("[name=reference]").first).to_be_focused(timeout=TIMEOUT_MS)
    for key in ("4", "PageUp", "PageUp"):
        keyboard.press(key)
    assert_accessible(staff_page, "study-label")
    keyboard.press("a")
    staff_page.get_by_role("link", name="Finish and see the results").click()
    expect(staff_page.locator("tbody td").nth(1)).to_have_text("20")
    assert_accessible(staff_page, "study")
    for url in ("studies/", "review/map/list/", "", "sign-in/", "admin/options/options/"):
        staff_page.goto(f"/{url}")
        assert_accessible(staff_page, f"page-{url.replace('/', '-')}")
