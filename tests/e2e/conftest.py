"""Fixtures for end-to-end tests: a mail server, a running application server and browser pages."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.harness.browser import sign_in
from tests.harness.mock_receivers import run_mail_server
from tests.harness.server import Server


@pytest.fixture(scope="session")
def mail_server():
    """Run an SMTP server on loopback for the test session."""
    with run_mail_server() as mail:
        yield mail


@pytest.fixture(scope="session")
def server(tmp_path_factory, mail_server):
    """Run the application server, with email and webhooks directed to loopback."""
    environment = {
        "WATERLINE_EMAIL_URL": f"smtp://127.0.0.1:{mail_server.port}",
        "WATERLINE_WEBHOOK_NETWORKS": "127.0.0.1",
    }
    server = Server(tmp_path_factory.mktemp("serve"), **environment)
    yield server
    server.interrupt()


@pytest.fixture
def open_page(server):
    """Yield a function that opens a page in a new browser context. Fail on JavaScript errors and CSP violations."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        browser, errors = playwright.chromium.launch(executable_path=chromium), []

        def visitor(**options):
            page = browser.new_context(base_url=server.url, **options).new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on(
                "console",
                lambda message: "Content Security" in message.text and errors.append((page.url, message.text)),
            )
            return page

        yield visitor
    assert not errors


@pytest.fixture
def page(server, open_page):
    """Return a browser page that is signed in to `server`."""
    return sign_in(open_page(), server)
