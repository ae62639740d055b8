"""Playwright helpers for browser tests."""

import os
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe

TIMEOUT_MS = 180_000
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1366, "height": 860}}


def to_screen_coordinates(page, x, y, image_index=0):
    """Return the viewport coordinates of the pixel (x, y) of the page's image at `image_index`."""
    image_element = page.locator(".picture").nth(image_index)
    image_element.scroll_into_view_if_needed()
    point = image_element.evaluate(
        "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()", [x, y]
    )
    return point["x"], point["y"]


def click_photo(page, x, y, image_index=0):
    """Click the pixel (x, y) of the page's image at `image_index`."""
    page.mouse.click(*to_screen_coordinates(page, x, y, image_index))


def drag_mouse(page, start, end):
    """Drag the mouse from `start` to `end`, in viewport coordinates."""
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def sign_in(page, server, name="admin"):
    """Sign in as the user `name`, wait for the home page, and return `page`."""
    page.goto(server.url)
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(server.password)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_text("Choose a photo").wait_for()
    page.wait_for_load_state()
    return page


def assert_accessible(page, name):
    """Assert that axe reports no serious or critical violation, and that the page does not overflow horizontally.

    If the SCREENSHOTS variable names a directory, a screenshot is saved there.
    """
    page.wait_for_load_state()
    width = page.viewport_size["width"]
    if screenshot_directory := os.getenv("SCREENSHOTS"):
        page.wait_for_timeout(400)
        page.screenshot(path=Path(screenshot_directory, f"{width}-{name}.png"), full_page=True)
    # Preloading stylesheet imports makes axe add an inline style, which the Content Security Policy forbids.
    violations = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
    serious_violations = [violation for violation in violations if violation["impact"] in ("serious", "critical")]
    nodes = [
        f"{node['html']}: {node['failureSummary']}" for violation in serious_violations for node in violation["nodes"]
    ]
    assert not nodes, "\n".join([name, *nodes])
    assert page.evaluate("document.documentElement.scrollWidth") <= width, name
