"""Browser tests of the review page and the result page. The tests run the jobs themselves to control their timing."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from django.conf import settings
from django.db import transaction
from django.test import Client
from playwright.sync_api import expect

from ml.plane.site import PlaneSite
from ml.plane.solve import solve
from tasks.local_files import load_stored_photo
from tests.factories.plane import BOARD, BOARD_SITE
from tests.factories.reports import (
    FACE_BOX,
    create_measured_report,
    create_report,
    get_map_features,
    get_reading,
    post_decision,
)
from tests.factories.review import finish_measuring, finish_screening, store_result
from tests.factories.sites import create_site, import_table
from tests.harness.browser import DESKTOP, assert_accessible, drag_mouse, to_screen_coordinates
from webapp.jobs.models import Job
from webapp.review.models import Review
from webapp.sites.models import Site
from webapp.submissions.models import Reading, Submission

TIMEOUT_MS = 60_000


@pytest.fixture
def server(live_server, monkeypatch):
    """Replace the server subprocess with Django's live server, which has no worker."""
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright runs an event loop in the test's thread
    return live_server


@pytest.fixture
def page(transactional_db, server, open_page, reviewer_client):
    """Return a desktop page in the Asia/Tokyo time zone that is signed in as the reviewer."""
    expect.set_options(timeout=TIMEOUT_MS)
    page, cookie = open_page(**DESKTOP, timezone_id="Asia/Tokyo"), reviewer_client.cookies[settings.SESSION_COOKIE_NAME]
    page.context.add_cookies([{"name": cookie.key, "value": cookie.value, "url": server.url}])
    page.route(re.compile("^(?!http://localhost)"), lambda route: route.abort())  # Block map tile requests.
    yield page
    expect.set_options(timeout=5000)


def press_and_wait_for_page(page, key):
    page.evaluate("document.activeElement.blur()")
    with page.expect_navigation(timeout=TIMEOUT_MS):
        page.keyboard.press(key)


def add_blur(page):
    page.get_by_role("button", name="Add a blur").click()
    page.locator(".boxing").wait_for()
    drag_mouse(page, to_screen_coordinates(page, 48, 2), to_screen_coordinates(page, 60, 9))


def assert_draft(page, value="70"):
    """Assert that the page's draft has two blurs, a withheld image and the given `value`."""
    expect(page.locator("#blurs rect")).to_have_count(2)
    expect(page.locator("[name=picture]")).not_to_be_checked()
    expect(page.locator("[name=value]")).to_have_value(value)


def test_draft_survives_every_secondary_action(page):
    report, next_report = create_measured_report(50, 30), create_measured_report(20)
    page.goto(f"/review/{report.pk}/")
    add_blur(page)
    page.locator("[name=picture]").uncheck()
    page.locator("[name=value]").fill("70")
    page.get_by_role("link", name="Set the time and place").click()
    page.locator("#time-and-place").wait_for()
    page.go_back()
    assert_draft(page)
    press_and_wait_for_page(page, "e")
    assert_draft(page)
    expect(page.locator("#corrected .big")).to_have_text("70 cm")
    assert_accessible(page, "desk-draft")

    press_and_wait_for_page(page, "a")
    assert [(feature["depth_cm"], feature["picture"]) for feature in get_map_features()] == [(70, None)]
    assert str(next_report.pk) in page.url
    press_and_wait_for_page(page, "z")
    assert_draft(page)
    page.keyboard.press("r")
    press_and_wait_for_page(page, "4")
    page.get_by_role("link", name="the last one").click()
    assert_draft(page)
    press_and_wait_for_page(page, "u")
    assert_draft(page)

    page.keyboard.press("v")
    page.keyboard.type("95")
    assert_draft(page, value="95")
    page.get_by_role("button", name="Start over").click()
    expect(page.locator("#corrected")).to_be_hidden()
    page.reload()
    assert_draft(page, value="")
    page.keyboard.press("2")
    expect(page.locator("#shapes text.main")).to_have_text("2: 30 cm")
    expect(page.locator("#vehicles [aria-pressed=true]")).to_have_text("2: sedan, 30 cm")
    review_count = Review.objects.count()
    page.locator("#accept").dblclick()
    expect(page.locator(".last")).to_contain_text("Corrected the last one: 30 cm")
    assert (Review.objects.count(), len(get_reading(report).review.blurs)) == (review_count + 1, 2)


def test_a_second_key_press_does_not_accept_the_next_report(page):
    report, _ = create_measured_report(50), create_measured_report(20)
    page.clock.install(time=0)
    page.clock.pause_at(60)
    page.goto(f"/review/{report.pk}/")
    press_and_wait_for_page(page, "a")
    page.keyboard.press("a")
    expect(page.locator("#accept")).to_be_disabled()
    assert Review.objects.count() == 1
    page.clock.run_for(2000)
    press_and_wait_for_page(page, "a")
    assert Review.objects.count() == 2


def test_a_double_click_creates_a_site_and_opens_it(page):
    page.goto("/sites/new/?kind=meter")
    page.locator("[name=name]").fill("Pump")
    post_urls = []
    page.on("request", lambda request: request.method == "POST" and post_urls.append(request.url))
    page.get_by_role("button", name="Save").dblclick(delay=20)
    expect(page.locator("h1")).to_have_text("Pump")
    assert len(post_urls) == 1


def test_a_chart_breaks_at_a_gap_and_names_exact_times(page, reviewer_client):
    site = create_site(reviewer_client, time_zone="UTC")
    rows = [f"{year}-01-01 01:{minute}0,0.{minute + 1}" for year in (2017, 2024) for minute in range(4)]
    import_table(reviewer_client, "readings", "\n".join(["time,value", *rows]), site=site)
    page.goto(f"/sites/{site}/")
    expect(page.locator(".chart").first).to_have_attribute("data-points", "8")
    expect(page.locator(".chart + p").first).to_be_hidden()
    plot, legend = page.locator(".u-over").first, page.locator(".u-legend").first
    plot.hover(position={"x": 2, "y": 50})
    expect(legend).to_contain_text(re.compile(r"Jan 1, 2017, 1:00\sAM UTC"))
    plot.hover()
    expect(legend).not_to_contain_text("UTC")


def test_the_map_counts_only_the_reports_in_view(page, reviewer_client):
    for latitude in (40.0, 40.2):
        post_decision(reviewer_client, create_measured_report(50, latitude=latitude, longitude=-3.5, exact="on"))
    page.goto("/map/?bbox=-3.6,39.9,-3.4,40.1")
    page.wait_for_url(re.compile("hours="))
    west, south, east, north = map(float, parse_qs(urlsplit(page.url).query)["bbox"][0].split(","))
    Reading.objects.filter(latitude=40.2).update(public_latitude=north + (north - south) / 20)
    page.goto(f"/map/?bbox={west},{south},{east},{north}")
    expect(page.locator(".leaflet-marker-icon")).to_have_count(2)
    expect(page.locator("#map-status")).to_have_text("Reports in view: 1")


def test_review_page_of_pending_report_updates_and_retains_draft(page):
    report = create_report()
    page.goto(f"/review/{report.pk}/")
    assert_accessible(page, "desk-waiting")
    page.locator("[name=value]").fill("70")
    with transaction.atomic():
        finish_measuring(report, 44)
    expect(page.locator("#model")).to_have_text("44 cm")
    expect(page.locator("[name=value]")).to_have_value("70")
    expect(page.locator("[name=value]")).to_be_focused()
    add_blur(page)
    expect(page.locator("#blurs rect")).to_have_count(1)
    finish_screening(report)
    expect(page.locator("#blurs rect")).to_have_count(2)
    expect(page.locator("[name=picture]")).not_to_be_checked()
    page.locator("[name=picture]").check()
    press_and_wait_for_page(page, "a")
    review = get_reading(report).review
    assert (review.shows_picture, review.blurs[0], len(review.blurs)) == (True, FACE_BOX, 2)

    failed = create_report()
    page.goto(f"/review/{failed.pk}/")
    Job.objects.filter(submission=failed.pk).update(state=Job.State.FAILED, failure="The file is truncated.")
    expect(page.locator("#model")).to_have_text("Measuring failed")
    assert_accessible(page, "desk-failed")
    page.goto("/review/")
    assert_accessible(page, "queue-failed")
    page.goto(f"/review/{failed.pk}/")
    Client().post(failed.get_absolute_url(), {"delete": ""})
    press_and_wait_for_page(page, "a")
    expect(page.locator("h1")).to_have_text("This report has been deleted")
    assert_accessible(page, "desk-deleted")


def test_detected_plane_gets_ruler_and_site_without_reload(page, reviewer_client, pipeline):
    with BOARD.open("rb") as photo:
        page.goto(reviewer_client.post("/", {"photo": photo})["Location"])
    submission, site_settings = Submission.objects.get(), PlaneSite.model_validate(BOARD_SITE)
    stored_observation, _ = pipeline.run(
        load_stored_photo(submission.photo.original.name), "plane", site_settings, None
    )
    stored_observation = stored_observation.model_copy(update={"patterned": True, "things": []})
    with transaction.atomic():
        site = Site.objects.create(team=reviewer_client.user.team, name="Bench", kind="plane")
        Submission.objects.update(kind="plane", site=site, site_source="name")
        store_result(Submission.objects.get(), stored_observation, solve(stored_observation, site_settings))
    expect(page.locator(".about .facts")).to_contain_text("Bench")
    expect(page.locator("#again select")).to_have_value(str(site.pk))
    page.get_by_text("Or type them").click()
    page.get_by_label("Two places").fill("0,0 30,40")
    page.locator("#ruler button").click()
    expect(page.locator("#ruler output")).to_contain_text("50.00 ±")
    assert_accessible(page, "plane-distances-only")
    expect(page.locator(".answer .badge")).to_have_text("distances only", timeout=1000)
