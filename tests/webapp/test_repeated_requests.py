"""Tests that a form which is posted twice reports what the first request did."""

from django.contrib.messages import get_messages
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.factories.sites import create_site


def test_a_repeated_import_reports_the_rows_of_its_file(analyst_client):
    site = create_site(analyst_client)
    file = SimpleUploadedFile("levels.csv", b"date,value\n2024-01-01,0.5\n2024-01-02,0.6")
    url = analyst_client.post("/imports/", {"holds": "readings", "file": file}).url
    for _ in range(2):
        response = analyst_client.post(f"{url}?site={site}", {"import": ""})
    assert [str(message) for message in get_messages(response.wsgi_request)] == ["2 imported."] * 2
