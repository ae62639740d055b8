"""End-to-end tests of the report form, its outbox and the private link, with a real browser, server and worker."""

import io
import re
from base64 import b64encode
from uuid import uuid4

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.factories.common import SAMPLE, TRUE_CM, encode_image, make_exif, make_noise_image
from tests.harness.browser import PHONE, TIMEOUT_MS, assert_accessible
from tests.harness.server import wait_until

GPS_TAGS = {1: "S", 2: (33, 27, 0), 3: "W", 4: (70, 39, 36)}
GEOTAGGED_PHOTO = encode_image(
    make_noise_image(900, 700), quality=95, exif=make_exif({0x9003: "2026:06:13 17:45:10"}, GPS_TAGS)
)
GEOLOCATION = {
    "geolocation": {"latitude": 39.4699, "longitude": -0.3763, "accuracy": 12},
    "permissions": ["geolocation"],
}
# As Safari does to a background tab: closes every connection, and can fail to open new ones.
INDEXED_DB_MOCK = """{
    const open = indexedDB.open.bind(indexedDB);
    const connections = [];
    self.closeConnections = () => connections.forEach((connection) => connection.close());
    indexedDB.open = (...parameters) => {
        if (self.isDatabaseDown) throw new DOMException("Connection to Indexed Database server lost", "UnknownError");
        const request = open(...parameters);
        request.addEventListener("success", () => connections.push(request.result));
        return request;
    };
}"""
# Holds an upload before or after the server gets it. It ignores the abort signal, as bytes already in transit do.
UPLOAD_DELAY_MOCK = """(phase) => {
    const realFetch = fetch;
    const hold = () => new Promise((resolve) => (self.releaseUpload = resolve));
    self.fetch = async (url, options) => {
        if (!(options?.body instanceof FormData)) return realFetch(url, options);
        if (phase === "request") await hold();
        const response = await realFetch(url, { ...options, signal: undefined });
        if (phase === "response") await hold();
        self.uploadStatus = response.status;
        return response;
    };
}"""


@pytest.fixture
def phone_page(open_page):
    """Return a phone-sized page with geolocation and without a service worker."""
    page = open_page(**PHONE, **GEOLOCATION, service_workers="block")
    page.set_default_timeout(TIMEOUT_MS)
    return page


def select_photo(page, content=GEOTAGGED_PHOTO):
    page.locator("[type=file]").set_input_files({"name": "IMG_0042.jpg", "mimeType": "image/jpeg", "buffer": content})


def expect_text(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text, timeout=TIMEOUT_MS)


def fill_report(page):
    """Return the report's note, which is unique."""
    select_photo(page)
    expect_text(page, "#place-said", "from the photo")
    page.get_by_text("Add your estimate").click()
    page.get_by_label("Note").fill(note := uuid4().hex)
    return note


def get_stored_reports(server, note):
    """Return (taken_at, latitude, longitude) for each stored report that has `note`."""
    tables = "reports_report JOIN submissions_submission ON id = submission_id"
    return server.query_rows(f"SELECT taken_at, latitude, longitude FROM {tables} WHERE note = '{note}'")


def trigger_retry(page):
    page.evaluate("dispatchEvent(new Event('online'))")


def open_with_service_worker(visitor):
    """Open the report form and return the page once the service worker controls it."""
    page = visitor(**PHONE, timezone_id="America/Santiago")
    page.set_default_timeout(TIMEOUT_MS)
    page.goto("/report/")
    page.wait_for_function("() => navigator.serviceWorker.controller")
    return page


def test_private_link_shows_depth_and_overlay_from_the_real_worker(open_page):
    page = open_with_service_worker(open_page)
    select_photo(page, SAMPLE.read_bytes())
    page.get_by_label("Just now").check()
    page.get_by_label("Street, landmark").fill("-33,45; -70,66")
    page.locator(".send").click()
    depth_text = page.locator("#value").inner_text()
    assert int(depth_text.split()[0]) == pytest.approx(TRUE_CM[SAMPLE.name], abs=12)
    expect(page.locator("#overlay text")).to_have_text(f"at least {depth_text}")  # the car is deep enough to float
    expect_text(page, ".facts", "-33.45000, -70.66000")

    def count_pixels(rgb):
        image = np.asarray(Image.open(io.BytesIO(page.locator("#overlay").screenshot())).convert("RGB"), int)
        return (np.abs(image - rgb).max(axis=2) < 12).sum()

    wait_until(lambda: count_pixels((0x0B, 0x25, 0x36)) < 10_000)  # the photo has covered the background
    assert count_pixels((0xFF, 0xD2, 0x3F)) > 200, "outline"
    assert count_pixels((0x22, 0xD3, 0xEE)) > 200, "waterline"
    assert_accessible(page, "own-overlay")

    private_url = page.url
    page.context.set_offline(True)
    page.reload()
    expect(page.get_by_role("heading")).to_have_text("No connection")
    assert page.url == private_url
    assert_accessible(page, "own-offline")
    page.context.set_offline(False)
    expect_text(page, "#value", depth_text)


def test_offline_back_keeps_the_photo_and_reopening_shows_it_first(server, open_page):
    page = open_with_service_worker(open_page)
    page.context.set_offline(True)
    note = fill_report(page)
    page.get_by_role("link", name="Map", exact=True).click()
    wait_until(lambda: page.wait_for_timeout(50) or "/report/" not in page.url)
    page.go_back()
    page.locator(".send").click()
    expect_text(page, "#outcome", "Not sent yet")
    page.reload()
    expect(page.locator("#mine .badge")).to_be_in_viewport(ratio=1, timeout=TIMEOUT_MS)
    expect(page.locator("[type=file]")).to_have_value("")
    assert_accessible(page, "report-unsent")
    page.context.set_offline(False)
    expect_text(page, "#mine .badge", "Sent")
    assert get_stored_reports(server, note) == [("2026-06-13 21:45:10", -33.45, -70.66)]


def test_language_units_and_back_keep_the_draft(server, phone_page):
    phone_page.goto("/report/")
    note = fill_report(phone_page)
    phone_page.get_by_role("button", name="Use my position").click()
    expect_text(phone_page, "#place-said", "from this device")
    for link_name, expected_url in (("Español", "/report/"), ("Usar pies y pulgadas", "/report/"), ("Mapa", "/map/")):
        with phone_page.expect_navigation(url=re.compile(expected_url)):
            phone_page.get_by_role("link", name=link_name, exact=True).click()
    phone_page.go_back()
    expect_text(phone_page, "#place-said", "según este dispositivo (39.4699, -0.3763)")
    expect(phone_page.locator(".chooser canvas")).to_be_visible(timeout=TIMEOUT_MS)
    phone_page.get_by_role("button", name="Usar mi ubicación").click()
    expect_text(phone_page, "#place-said", "±39 pies")
    assert_accessible(phone_page, "report-draft-spanish")
    phone_page.locator(".send").click()
    phone_page.wait_for_url(re.compile("/own/"))
    ((taken_at, *position),) = get_stored_reports(server, note)
    assert (taken_at[:7], position) == ("2026-06", [39.4699, -0.3763])


def test_outbox_survives_closed_and_unavailable_indexed_db(server, phone_page):
    phone_page.add_init_script(INDEXED_DB_MOCK)
    phone_page.goto("/report/")
    phone_page.context.set_offline(True)
    note = fill_report(phone_page)
    phone_page.locator(".send").click()
    expect_text(phone_page, "#outcome", "Not sent yet")
    for is_database_down in (True, False):
        phone_page.evaluate("(isDown) => { closeConnections(); self.isDatabaseDown = isDown; }", is_database_down)
        assert phone_page.evaluate("outbox.flush()") > 0, "the delay before a retry"
        phone_page.evaluate("import('/static/js/report/local-reports.js').then(({ showMine }) => showMine())")
        expect(phone_page.locator("#mine .badge")).to_have_text("Not sent yet")
        expect_text(phone_page, "#outcome", "Not sent yet")
    phone_page.context.set_offline(False)
    expect_text(phone_page, "#mine .badge", "Sent")
    assert len(get_stored_reports(server, note)) == 1


def test_outbox_stored_by_the_previous_release_is_sent(server, phone_page):
    phone_page.goto("/map/list/")
    store_record = """([note, base64]) => new Promise((resolve) => {
        const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)).buffer;
        const fields = { token: "page", when: "now", answered_at: "2026-01-02T10:00:00.000Z", note };
        const record = { token: note, madeAt: 1767348000000, url: `${location.origin}/report/`, tooLarge: "", fields };
        const request = indexedDB.open("waterline", 1);
        request.onupgradeneeded = () => request.result.createObjectStore("reports", { keyPath: "token" })
            .put({ ...record, photo: { name: "a.jpg", bytes } });
        request.onsuccess = () => resolve();
    })"""
    phone_page.evaluate(store_record, [note := uuid4().hex, b64encode(encode_image()).decode()])
    phone_page.goto("/report/")
    expect_text(phone_page, "#mine .badge", "Sent")
    assert get_stored_reports(server, note) == [("2026-01-02 10:00:00", None, None)]


@pytest.mark.parametrize("phase", ["request", "response"])
def test_discard_needs_confirmation_and_cancels_upload_in_progress(server, phone_page, phase):
    phone_page.goto("/report/")
    phone_page.evaluate(UPLOAD_DELAY_MOCK, phase)
    note = fill_report(phone_page)
    phone_page.locator(".send").click()
    phone_page.wait_for_function("() => self.releaseUpload")
    phone_page.once("dialog", lambda dialog: dialog.dismiss())
    phone_page.get_by_role("button", name="Discard").click()
    assert phone_page.evaluate("outbox.all().then((records) => records.filter((record) => record.photo).length)") == 1
    phone_page.once("dialog", lambda dialog: dialog.accept())
    with phone_page.expect_response("**/discard/"):
        phone_page.get_by_role("button", name="Discard").click()
    phone_page.evaluate("releaseUpload()")
    expect(phone_page.locator(".send")).to_be_enabled(timeout=TIMEOUT_MS)
    assert phone_page.evaluate("uploadStatus") == {"request": 410, "response": 201}[phase]
    assert get_stored_reports(server, note) == phone_page.evaluate("outbox.flush().then(outbox.all)") == []
    expect(phone_page.locator("#mine")).to_be_hidden()


def test_rate_limit_and_server_errors_are_displayed_and_report_is_retained(server, phone_page):
    phone_page.goto("/report/")
    note = fill_report(phone_page)
    phone_page.route(
        "**/report/", lambda route: route.fulfill(status=429, headers={"Retry-After": "600"}, json={"error": "Limit"})
    )
    phone_page.locator(".send").click()
    expect_text(phone_page, "#outcome", "Many reports have come from here, so yours goes in about 10 min")
    expect(phone_page.locator("#outcome")).not_to_contain_text("signal")
    phone_page.route("**/report/", lambda route: route.fulfill(status=502, json={"error": "Bad gateway"}))
    trigger_retry(phone_page)
    expect_text(phone_page, "#outcome", "The service is not answering")
    phone_page.unroute("**/report/")
    trigger_retry(phone_page)
    expect_text(phone_page, "#mine .badge", "Sent")
    assert len(get_stored_reports(server, note)) == 1


def test_pin_needs_street_zoom_and_is_removed_by_its_button_or_a_geotagged_photo(phone_page):
    phone_page.goto("/report/")
    phone_page.get_by_role("button", name="Put a pin on the map").click()
    pin_map = phone_page.locator("#map.leaflet-container:has(.leaflet-control-scale)")
    for _ in range(3):
        pin_map.click(delay=300)
        expect_text(phone_page, "#pin-hint", "Tap again")
        expect(phone_page.locator("[name=latitude]")).to_have_value("")
    assert_accessible(phone_page, "report-pin-hint")
    pin_map.click(delay=300)
    expect_text(phone_page, "#place-said", "your pin")
    phone_page.get_by_role("button", name="Remove this place").click()
    expect(phone_page.locator("[name=latitude]")).to_have_value("")
    expect(phone_page.get_by_label("Street, landmark")).to_be_visible()
    pin_map.click(delay=300)
    expect_text(phone_page, "#place-said", "your pin")
    select_photo(phone_page)
    expect_text(phone_page, "#place-said", "from the photo (-33.4500, -70.6600)")


@pytest.fixture
def uncertain_report(server):
    """Publish an unsure, lower-bound report, and delete it afterwards, as other tests share the server's public map."""
    server.run_python(
        """
from tests.factories.reports import *
from webapp.accounts.models import User
from webapp.review.decisions import accept_reading
client = Client(SERVER_NAME="localhost")
result = make_flood_observation(make_vehicle(45, expected_error_cm=12, tilt_chance=0.9))
report = create_measured_report(
    flood_observation=result, client=client, latitude=10.5, longitude=20.5, exact="true", estimate="waist"
)
accept_reading(get_reading(report), User.objects.get(username="admin"))
"""
    )
    yield
    server.run_python(
        """
from webapp.reports.deletion import delete_report
from webapp.reports.models import Report
delete_report(Report.objects.get(submission__latitude=10.5).submission_id)
"""
    )


def test_map_keeps_its_view_across_languages_and_marks_uncertainty(uncertain_report, phone_page):
    phone_page.goto("/map/?bbox=20.49,10.49,20.51,10.51")
    marker = phone_page.locator(".leaflet-marker-icon")
    expect(marker).to_have_attribute("title", re.compile("at least this deep, uncertain"), timeout=TIMEOUT_MS)
    for _ in range(3):
        with phone_page.expect_response(re.compile("clusters")):
            phone_page.get_by_role("button", name="Zoom in").click()
    zoomed_url = phone_page.url
    with phone_page.expect_navigation():
        phone_page.get_by_role("link", name="Español").click()
    marker.wait_for()
    bounds = [[float(edge) for edge in url.partition("bbox=")[2].split("%2C")] for url in (zoomed_url, phone_page.url)]
    assert bounds[1] == pytest.approx(bounds[0], abs=1e-4)
    marker.click()
    expect_text(phone_page, ".leaflet-popup", re.compile(r"al menos 45\scm.*dudoso.*cintura", re.DOTALL))
    expect(phone_page.get_by_role("button", name="Cerrar")).to_be_visible()
    expect(phone_page.locator(".leaflet-popup")).to_have_css("opacity", "1")
    assert_accessible(phone_page, "map-uncertain")
    phone_page.goto("/map/list/?bbox=20.49,10.49,20.51,10.51")
    assert_accessible(phone_page, "list-uncertain")
    phone_page.goto("/no-such-page/")
    assert_accessible(phone_page, "not-found")


def test_browser_uses_only_the_offset_tag_of_the_clock_that_it_reads(phone_page):
    phone_page.goto("/report/")
    stale_gps_tags = {7: (13, 15, 0), 29: "2024:05:31"}
    for tags, gps_tags, expected_time in (
        ({0x9003: "2024:05:31 14:30:00", 0x9010: "-07:00"}, {}, "2024-05-31T14:30:00"),
        ({0x9003: "2024:05:31 14:31:00"}, stale_gps_tags, "2024-05-31T14:31:00"),
        ({0x9004: "2024:05:31 14:32:00", 0x9012: "+02:00"}, {}, "2024-05-31T14:32:00+02:00"),
        ({}, stale_gps_tags, "2024-05-31T13:15:00.000Z"),
        ({0x9003: "2000:01:01 00:03:00"}, {}, ""),
    ):
        select_photo(phone_page, encode_image(exif=make_exif(tags, gps_tags)))
        expect(phone_page.locator("[name=photo_time]")).to_have_value(expected_time, timeout=TIMEOUT_MS)
