"""Unpacks, serves and verifies the archives in tests/compatibility."""

import hashlib
import json
import re
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

from tests.harness.server import Installation, build_clean_environment, find_free_port, wait_until
from tests.harness.services import is_listening

ARCHIVES = sorted((Path(__file__).parents[1] / "compatibility").glob("[0-9]*.tar.xz"))
PASSWORD = "a stored password"
LIST_ENDPOINTS = ("readings", "sites", "rules", "alerts", "batches", "imports")


def export_contents(client):
    """Return the API's lists, the map's features and the originals' hashes, with the server's origin removed from URLs.

    This also checks that the main pages load.
    """
    contents = {name: client.get(f"api/{name}").raise_for_status().json()["items"] for name in LIST_ENDPOINTS}
    contents["map"] = client.get("map/reports.geojson?hours=0").json()["features"]
    page_urls = [reading["page"] for reading in contents["readings"] if reading["page"]]
    contents["originals"] = [hashlib.sha256(client.get(f"{page}original/").content).hexdigest() for page in page_urls]
    site_urls = (f"sites/{site['id']}/" for site in contents["sites"])
    for url in ("", "review/", "alerts/", *site_urls, *page_urls, *(f"{page}photo.jpg" for page in page_urls)):
        client.get(url).raise_for_status()
    return json.loads(re.sub(r"http://127.0.0.1:\d+", "", json.dumps(contents)))


def is_json_subset(expected, actual):
    """Return whether `actual` recursively contains `expected`. Later versions may add keys, and tests may add rows."""
    if isinstance(expected, dict):
        return all(key in actual and is_json_subset(value, actual[key]) for key, value in expected.items())
    if isinstance(expected, list):
        return all(
            any(is_json_subset(expected_item, actual_item) for actual_item in actual) for expected_item in expected
        )
    return expected == actual


class ArchivedInstallation(Installation):
    """An installation whose data directory was extracted from an archive."""

    password = PASSWORD

    def __init__(self, directory):
        self.directory, self.data_directory = directory, directory / "data"
        self.environment = build_clean_environment(WATERLINE_DATA=self.data_directory)

    def assert_contents_intact(self, client):
        """Assert that `client` can retrieve everything that was recorded when the archive was created."""
        actual = export_contents(client)
        for name, expected in json.loads((self.directory / "holdings.json").read_text()).items():
            assert expected, name
            assert is_json_subset(expected, actual[name]), (expected, actual[name])


def unpack_archive(directory, archive=None):
    """Extract `archive` (by default the last of ARCHIVES) into `directory`, and return its installation."""
    with tarfile.open(archive or ARCHIVES[-1]) as tar_file:
        tar_file.extractall(directory)
    return ArchivedInstallation(directory)


@contextmanager
def serve_archive(directory):
    """Migrate the data in `directory`, start the web server without a worker, and yield a signed-in client."""
    installation, port = ArchivedInstallation(directory), find_free_port()
    installation.url = f"http://127.0.0.1:{port}/"
    installation.run_command("migrate", "-v0")
    with subprocess.Popen(
        [sys.executable, "-m", "webapp", "web", f"--port={port}"], env=installation.environment
    ) as web_process:
        try:
            wait_until(lambda: is_listening(port))
            yield installation.sign_in()
        finally:
            web_process.terminate()
