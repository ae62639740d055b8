"""End-to-end tests of the analyst workflow, with a real browser, worker, and loopback mail and webhook servers."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.factories.common import SAMPLE
from tests.factories.gauge import E_TYPE, TRUE_LEVELS
from tests.factories.meter import DRUMS
from tests.harness.browser import DESKTOP, PHONE, TIMEOUT_MS, assert_accessible, sign_in
from tests.harness.mock_receivers import run_webhook_receiver
from tests.harness.server import wait_until

TRUE_LEVEL = TRUE_LEVELS[E_TYPE.name]
SITES_CSV = "Name;Kind;Time zone;Datum;Highest;Serial\nMill Weir;gauge;UTC;20,5;1;\nHouse 7;meter;UTC;;;0007\n"


@pytest.fixture
def batch_directory(tmp_path, unknown_kind_photo):
    """Return a directory of photos of several kinds, with a duplicate, a text file and a hidden file."""
    (directory := tmp_path / "Season 1").mkdir()
    for name in ("mill_weir", "House 7"):
        (directory / name).mkdir()
    for hours in (1, 2, 3):
        name = f"cam_{datetime.now(UTC) - timedelta(hours=hours):%Y%m%d_%H%M%S}.jpg"
        Image.open(E_TYPE).save(directory / "mill_weir" / name, quality=92 + hours)
    files = {"House 7/2024-05-01 1200.jpg": DRUMS, "street.jpg": SAMPLE, "street copy.jpg": SAMPLE, "which.jpg": E_TYPE}
    other_files = {"portrait.jpg": unknown_kind_photo, "notes.txt": b"Cold.", ".DS_Store": b"\0"}
    for name, content in ({name: path.read_bytes() for name, path in files.items()} | other_files).items():
        (directory / name).write_bytes(content)
    return directory


def test_mixed_batch_produces_chart_alert_and_export(server, open_page, batch_directory, mail_server):
    server.add_analyst("hydrologist")
    page = sign_in(open_page(**DESKTOP), server, "hydrologist")
    page.goto("/imports/")
    page.get_by_label("CSV, Excel or RDB file").set_input_files(
        {"name": "sites.csv", "mimeType": "text/csv", "buffer": SITES_CSV.encode()}
    )
    page.get_by_role("button", name="Preview").click()
    assert_accessible(page, "import")
    page.get_by_role("button", name="Import 2 sites").click()

    with run_webhook_receiver() as receiver:
        page.get_by_role("link", name="Alerts").click()
        page.get_by_role("link", name="A level above").click()
        page.get_by_label("Name").fill("High water")
        page.get_by_label("Site", exact=True).select_option(label="Mill Weir")
        page.get_by_label("Above").fill(f"{TRUE_LEVEL - 0.1:.2f}")
        page.get_by_label("E-mail to").fill("duty@example.org")
        page.get_by_label("Webhook").fill(receiver.url)
        assert_accessible(page, "rule")
        page.get_by_role("button", name="Save", exact=True).click()

        page.get_by_role("link", name="Folders").click()
        assert_accessible(page, "folders")
        page.route("**/files", lambda route: route.abort(), times=3)  # Simulate a dropped connection.
        page.locator("[name=folder]").set_input_files(batch_directory)
        expect(page.locator("#sent")).to_have_text("9 of 9 sent", timeout=TIMEOUT_MS)
        expect(page.locator("#measured")).to_have_text("7 of 7 measured", timeout=TIMEOUT_MS)
        expect(page.locator("#progress")).to_contain_text("notes.txt")
        assert_accessible(page, "folder")
        wait_until(lambda: receiver.messages and mail_server.messages)
    assert [json.loads(content)["reading"]["site"] for _, content in receiver.messages] == ["Mill Weir"]
    assert [message["Subject"][:34] for message in mail_server.messages] == ["High water: The level at Mill Weir"]

    page.get_by_role("link", name="1 to assign").click()
    assert_accessible(page, "waiting")
    page.get_by_label("Put at").select_option(label="Mill Weir (gauge)")
    page.get_by_role("button", name="Assign all 1").click()
    page.get_by_role("link", name="Results").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert sorted(row["kind"] for row in rows) == ["flood", *["gauge"] * 4, "meter", "unknown"]
    assert [float(row["elevation"]) for row in rows if row["elevation"]] == [
        pytest.approx(20.5 + TRUE_LEVEL, abs=0.01)
    ] * 4

    page.get_by_role("link", name="Mill Weir").first.click()
    expect(page.locator(".chart").first).to_have_attribute("data-points", "3")
    site_url = page.url
    page.locator(".u-over").first.click()
    expect(page.locator("#elevation")).to_be_visible()
    for device in (DESKTOP, PHONE):
        page.set_viewport_size(device["viewport"])
        pages = {"site": site_url, "results": "/results/", "gallery": "/results/?gallery=1", "sites": "/sites/"}
        for name, url in (pages | {"alerts": "/alerts/", "period": "/results/period/", "home": "/"}).items():
            page.goto(url)
            assert_accessible(page, name)


def test_flood_rule_polygon_can_be_drawn_and_api_docs_load_no_external_assets(page, server):
    page.goto("/alerts/rules/new/?watch=flood")
    page.get_by_label("Name").fill("Old town")
    page.get_by_label("Deeper than").fill("500")
    page.locator(".leaflet-container").wait_for()
    page.get_by_role("button", name="Draw an area").click()
    for x, y in [(300, 60), (500, 60), (400, 200)]:
        page.locator("#map").click(position={"x": x, "y": y})
    assert_accessible(page, "flood-rule")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("link", name="Old town")).to_be_visible()
    assert len(page.request.get("/api/rules").json()["items"][-1]["area"]) == 3
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto("/api/docs")
    page.get_by_text("Post Photo").wait_for()
    assert all(url.startswith((server.url, "data:")) for url in requested_urls)
