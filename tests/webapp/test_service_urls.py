"""Tests for parsing service URLs whose passwords contain special characters."""

import runpy
import subprocess
import sys
import traceback

import pytest
from django.core.exceptions import ImproperlyConfigured

from tests.factories.common import ROOT
from tests.harness.server import build_clean_environment

URL_TEMPLATES = {
    "WATERLINE_EMAIL_URL": "smtp+tls://user:{}@127.0.0.1:587",
    "WATERLINE_DATABASE_URL": "postgres://user:{}@127.0.0.1:5432/waterline",
    "WATERLINE_BROKER_URL": "redis://:{}@127.0.0.1:6379/0",
}


@pytest.fixture
def load_settings(monkeypatch):
    """Return a function that sets `variable` to a URL containing `password` and evaluates the settings module."""

    def load_settings(variable, password):
        monkeypatch.setenv(variable, URL_TEMPLATES[variable].format(password))
        return runpy.run_path(ROOT / "webapp" / "settings.py")

    return load_settings


@pytest.mark.parametrize("variable", URL_TEMPLATES)
@pytest.mark.parametrize("password", ["hunter/two", "hunter?two", "1234/hunter", "a@hunter/two", "hunter?a=two"])
def test_an_unescaped_delimiter_gives_an_error_without_the_password(load_settings, variable, password):
    with pytest.raises(ImproperlyConfigured, match=f"{variable}.*%2F") as raised:
        load_settings(variable, password)
    assert "hunter" not in "".join(traceback.format_exception(raised.value))


def test_escaped_and_unambiguous_passwords_are_accepted(load_settings):
    assert load_settings("WATERLINE_EMAIL_URL", "a%2Fb%23c@d")["MAILERS"]["default"]["OPTIONS"]["password"] == "a/b#c@d"
    assert load_settings("WATERLINE_DATABASE_URL", "a#b[c")["DATABASES"]["default"]["PASSWORD"] == "a#b[c"


def test_a_command_prints_one_line_for_an_invalid_url(tmp_path):
    url = URL_TEMPLATES["WATERLINE_EMAIL_URL"].format("hunter#two")
    environment = build_clean_environment(WATERLINE_DATA=tmp_path, WATERLINE_EMAIL_URL=url)
    result = subprocess.run([sys.executable, "-m", "webapp", "check"], env=environment, capture_output=True, text=True)
    (message,) = result.stderr.splitlines()
    assert (result.returncode, "WATERLINE_EMAIL_URL" in message, "hunter" in message) == (1, True, False)
