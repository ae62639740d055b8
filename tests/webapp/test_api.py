"""Tests for camera tokens and pagination in the REST API."""

import pytest
from django.test import Client

from tests.factories.reports import make_unique_photo
from tests.factories.sites import (
    JSON_CONTENT_TYPE,
    create_site,
    get_json,
    make_gauge_showing,
    post_photo,
    run_jobs_with_observations,
)
from webapp.accounts.models import Team
from webapp.submissions.models import Submission


@pytest.fixture
def camera_client(analyst_client):
    """Return a client that authenticates with a site-scoped token, whose JSON is in `client.token`."""
    token = get_json(
        analyst_client.post("/api/tokens", {"name": "Camera", "site": create_site(analyst_client)}, JSON_CONTENT_TYPE)
    )
    client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {token['secret']}"})
    client.token = token
    return client


def test_camera_upload_is_idempotent_and_uses_arrival_time(camera_client, analyst_client):
    frame = make_unique_photo()
    (pk,) = {get_json(post_photo(camera_client, content=frame))["id"] for _ in range(2)}
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    reading = get_json(analyst_client.get(f"/api/photos/{pk}"))["reading"]
    assert (reading["site"], reading["value"], reading["time_source"]) == ("Weir", 0.4, "arrival")
    assert get_json(post_photo(analyst_client, content=frame))["id"] == pk
    assert analyst_client.get(f"/api/photos/{pk}/overlay.jpg")["Content-Type"] == "image/jpeg"


def test_camera_token_is_scoped_to_site_and_revocable(camera_client, analyst_client):
    assert post_photo(camera_client, site=create_site(analyst_client, "Other")).status_code == 403
    assert {camera_client.get(f"/api/{path}").status_code for path in ("sites", "readings", "tokens", "rules")} == {403}
    assert analyst_client.delete(f"/api/tokens/{camera_client.token['id']}").status_code == 204
    assert post_photo(camera_client).status_code == 401
    assert not Submission.objects.exists()


def test_camera_token_is_invalid_after_owner_changes_team(camera_client, analyst):
    analyst.team = Team.objects.create(name="Another")
    analyst.save()
    assert post_photo(camera_client).status_code == 401


def test_list_endpoint_paginates_by_cursor(analyst_client):
    site_ids = [create_site(analyst_client, name) for name in "ABC"]
    first_page = get_json(analyst_client.get("/api/sites?limit=2"))
    second_page = get_json(analyst_client.get(f"/api/sites?limit=2&after={first_page['next']}"))
    assert ([site["id"] for site in first_page["items"] + second_page["items"]], second_page["next"]) == (
        site_ids,
        None,
    )
