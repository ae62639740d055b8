"""Request every URL as each role, by GET and POST, and check that no private data leaks."""

import io
import re
from itertools import product

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import URLResolver, get_resolver
from PIL import Image

from ml.flood.solve import solve
from tasks.handlers.measure_photo import store_image_copies, store_run
from tasks.local_files import load_stored_photo
from tests.factories.common import make_exif, make_flood_observation, make_vehicle
from tests.factories.reports import (
    create_measured_report,
    get_map_features,
    get_reading,
    make_unique_photo,
    post_decision,
    read_body,
)
from webapp.alerts.evaluation import raise_alert
from webapp.jobs.models import Job
from webapp.sites.models import Site, SiteVersion
from webapp.studies.models import Study
from webapp.submissions.models import Reading, Submission

pytestmark = pytest.mark.django_db
_ROUTE_PARAMETER = re.compile(r"<(?:(\w+):)?(\w+)>")
PUBLIC_URL_PATTERN = re.compile(
    r"/(report/(choose/|discard/|offline/|app\.webmanifest|worker\.js)?|map/.*|sign-in/|password/reset/.*|admin/login/"
    r"|api/openapi\.json|api/docs|healthz|readyz)"
)


def iter_routes(patterns=None, prefix="/"):
    """Yield the route template of every URL pattern, recursively, except regex catch-alls."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            yield from iter_routes(pattern.url_patterns, prefix + str(pattern.pattern))
        elif not re.search(r"\(\?P|\^", route := prefix + str(pattern.pattern)):  # catch-alls
            yield route


def iter_urls(values):
    """Yield each route with every combination of its parameters' `values`. An unknown parameter raises KeyError."""
    for route in iter_routes():
        choices = [
            values.get(f"{converter}:{name}") or values[name] for converter, name in _ROUTE_PARAMETER.findall(route)
        ]
        for value_iterator in map(iter, product(*choices)):
            yield _ROUTE_PARAMETER.sub(lambda _, value_iterator=value_iterator: str(next(value_iterator)), route)


def read_media_files(submission):
    """Return the bytes of the submission's original, working copy and thumbnail."""
    media = submission.photo
    return {file.read() for file in (media.original, media.working_copy, media.thumbnail)}


@pytest.fixture
def private_data(create_user_client, reviewer_client):
    """Create three reports (pending, rejected, accepted with a coarse location) and another team's objects.

    Return the URLs to request, the secret byte strings by access group, and a client of the team's owner.
    """
    exif = make_exif({0xA431: "camera-serial-77"})
    report_fields = {"note": "note-of-ana", "whereabouts": "door-of-ana", "latitude": 40.416775, "longitude": -3.703791}
    accepted = create_measured_report(
        50, photo=make_unique_photo(exif=exif) + b"a motion photo's video", **report_fields
    )
    pending, rejected = (
        create_measured_report(depth_cm, **report_fields | {"exact": "true"}) for depth_cm in (61.7, 72.3)
    )
    post_decision(reviewer_client, accepted, comment="comment-of-staff")
    post_decision(reviewer_client, rejected, reject="private")
    owner = create_user_client("owner-of-upload", "analyst")
    site = Site.objects.create(team=owner.user.team, kind="meter", name="site-of-team")
    SiteVersion.objects.create(site=site, valid_from="2020-01-01T00:00Z", settings={"kind": "meter"}, author=owner.user)
    owner.post("/", {"photo": SimpleUploadedFile("file-of-team.jpg", make_unique_photo())})
    upload, flood_observation = Submission.objects.get(team=owner.user.team), make_flood_observation(make_vehicle(83.9))
    Submission.objects.filter(pk=upload.pk).update(latitude=12.345678, longitude=23.456789, taken_at=upload.created_at)
    store_image_copies(upload.photo, load_stored_photo(upload.photo.original.name))
    upload.jobs.update(state="done")
    store_run(upload.jobs.get(), flood_observation, solve(flood_observation), 1)
    post_decision(owner, upload)
    study = Study.objects.create(name="study-of-reviewers", owner=reviewer_client.user)
    study.people.add(reviewer_client.user)
    study.photos.add(pending.pk)
    team = owner.user.team
    batch = team.batches.create(name="batch-of-team")
    batch.items.create(path="item-of-team", size=1, submission=upload)
    csv_import = team.sheets.create(
        author=owner.user, name="sheet-of-team", holds="sites", content=b"name\nrow-of-team"
    )
    rule = team.rules.create(author=owner.user, name="rule-of-team", watch="leak", secret="whsec_of-team")
    flood_rule = reviewer_client.user.team.rules.create(author=reviewer_client.user, name="Floods", watch="flood")
    raise_alert(rule, "alert-of-team", site, get_reading(upload))
    raise_alert(flood_rule, "61.7", None, get_reading(pending))
    token = owner.user.tokens.create(name="token-of-team", digest="digest")
    reports = (accepted, pending, rejected)
    submissions = list(Submission.objects.all())
    values = {
        "uuid:pk": [submission.pk for submission in submissions],
        "pk": sorted({site.pk, study.pk, batch.pk, csv_import.pk, rule.pk, flood_rule.pk, token.pk}),
        "form": ["csv", "geojson", "zip"],
        "number": [0],
        "key": [key for report in reports for key in (report.public_id.hex, report.pk.hex)],
        "public_id": [public_id for report in reports for public_id in (report.public_id, report.pk)] + [upload.pk],
        "run_pk": sorted(Reading.objects.values_list("run", flat=True)),
        "job_pk": [Job.objects.first().pk],
        "kind": ["flood"],
        "body": ["none"],
    } | {
        name: [1]
        for name in (
            "version_pk",
            "day",
            "render_id",
            "size",
            "object_id",
            "id",
            "content_type_id",
            "name",
            "uidb64",
            "token",
        )
    }
    texts = {
        "keys": [report.key for report in reports],
        "reports": [
            "note-of-ana",
            "door-of-ana",
            "comment-of-staff",
            "ana_garcia",
            "camera-serial-77",
            "motion photo",
            "40.4167",
            "40.4168",
            "3.7037",
            "3.7038",
            "61.7",
            "72.3",
            "study-of-reviewers",
            *(str(report.pk) for report in reports),
        ],
        "team": ["-of-team", "12.3456", "83.9", str(upload.pk)],
    }
    files = {
        "keys": set(),
        "reports": set().union(*(read_media_files(report.submission) for report in reports)),
        "team": read_media_files(upload),
    }
    secrets = {group: [text.encode() for text in texts[group]] + list(files[group]) for group in texts}
    return {"urls": list(iter_urls(values)), "secrets": secrets, "owner": owner}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("role", "allowed"),
    [("anonymous", ()), ("analyst", ()), ("owner", ("team",)), ("reviewer", ("reports",)), ("admin", ("reports",))],
)
def test_no_url_leaks_private_data(private_data, create_user_client, role, allowed):
    client = (
        Client()
        if role == "anonymous"
        else private_data["owner"]
        if role == "owner"
        else create_user_client("visitor", role)
    )
    readings_before = list(Reading.objects.order_by("pk").values_list("pk", "review", "receded_at"))
    visible_groups = set()
    for url, send_request in product(private_data["urls"], (client.get, client.post)):
        if url.endswith(("/sign-out/", "/logout/")):
            continue
        response = send_request(url, {"hours": 0})
        content = read_body(response) + str(response.headers).encode()
        assert response.status_code < 500, url
        if role == "anonymous" and not PUBLIC_URL_PATTERN.fullmatch(url):
            assert response.status_code in (401, 404, 405) or re.search(
                "sign-in|admin/login", response.get("Location", "")
            ), url
        for group, secrets in private_data["secrets"].items():
            # A response may echo a value from its own URL.
            if leaked := [secret[:40] for secret in secrets if secret in content and secret not in url.encode()]:
                assert group in allowed, f"{url} shows {role} {leaked}"
                visible_groups.add(group)
    assert visible_groups == set(allowed), "the crawl must find secrets of every allowed group"
    assert readings_before == list(Reading.objects.order_by("pk").values_list("pk", "review", "receded_at"))


def test_public_image_has_no_metadata(private_data):
    (feature,) = get_map_features()
    content = Client().get(feature["picture"]).content
    assert not Image.open(io.BytesIO(content)).getexif()
    assert content.endswith(b"\xff\xd9")


@pytest.mark.parametrize("role", ["analyst", "reviewer"])
def test_users_cannot_review_readings_they_cannot_view(private_data, create_user_client, role):
    client = create_user_client("visitor", role)
    hidden = Reading.objects.exclude(pk__in=Reading.objects.filter_visible_to(client.user))
    rows_before = list(hidden.values())
    assert {post_decision(client, reading, value="1").status_code for reading in hidden} == {404}
    client.post(
        "/review/",
        {
            "action": "reject",
            "reason": "private",
            "chosen": [f"{reading.pk} {reading.state_token}" for reading in hidden],
        },
    )
    assert list(hidden.values()) == rows_before
