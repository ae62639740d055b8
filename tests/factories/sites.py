"""Creates a team's sites, photos and readings through the API, with stubbed observations instead of model output."""

import csv
import io
from datetime import timedelta

from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from ml.kinds import KINDS
from tasks.dispatch import run_job
from tests.factories.gauge import make_gauge_observation, make_staff, make_waterline
from tests.factories.meter import make_counter_observation
from tests.factories.reports import make_unique_photo, read_body
from webapp.jobs.queue import claim_next_job
from webapp.submissions.models import Reading

JSON_CONTENT_TYPE = "application/json"
SINGLE_STAFF_SETTINGS = {"staffs": [{"base_elevation": 20, "highest": 1}]}


class StubPipeline:
    """A pipeline stub that solves a fixed observation for each kind, without running a model."""

    def __init__(self, **observations):
        self.observations = observations

    def run(self, _photo, kind, site, _tap):
        return self.observations[kind], KINDS[kind].solve(self.observations[kind], site)


def make_meter_showing(text, serial=None):
    """Return an observation of a drum counter in m3 with the digits of `text`, the last three being decimals."""
    return make_counter_observation([int(digit) for digit in text.replace(".", "")], 3, units=["m3"], serial=serial)


def make_gauge_showing(level, is_confident=True):
    """Return a gauge observation at `level` meters. Unless `is_confident`, the waterline's interval is wide."""
    return make_gauge_observation(
        make_staff(level) if is_confident else make_staff(level, foot=make_waterline(above=30, below=30))
    )


def run_jobs_with_observations(**observations):
    """Run all queued jobs with a StubPipeline. `observations` are keyed by kind."""
    while claim := claim_next_job("worker"):
        run_job(claim, StubPipeline(**observations))


def get_json(response):
    """Assert that `response` has status 200, and return its JSON."""
    assert response.status_code == 200, response.text
    return response.json()


def create_site(client, name="Weir", kind="gauge", **fields):
    """Create a site through the API, and return its ID."""
    fields.setdefault("settings", SINGLE_STAFF_SETTINGS if kind == "gauge" else {})
    return get_json(client.post("/api/sites", {"name": name, "kind": kind} | fields, JSON_CONTENT_TYPE))["id"]


def post_photo(client, name="photo.jpg", content=None, url="/api/photos", **fields):
    """Post `content`, or a unique photo, to `url`. Return the response."""
    return client.post(url, {"photo": SimpleUploadedFile(name, content or make_unique_photo()), **fields})


def format_hours_ago(hours):
    """Return the time `hours` before now in ISO 8601 format."""
    return (timezone.now() - timedelta(hours=hours)).isoformat()


def create_reading(client, site, displayed_value, taken_at, is_confident=True):
    """Upload and process a photo, and return its Reading.

    `displayed_value` is a gauge's level, or a meter's digits as a string.
    """
    pk = get_json(post_photo(client, site=site, taken_at=taken_at))["id"]
    run_jobs_with_observations(
        **{"meter": make_meter_showing(displayed_value)}
        if isinstance(displayed_value, str)
        else {"gauge": make_gauge_showing(displayed_value, is_confident)}
    )
    return Reading.objects.get(pk=pk)


def import_table(client, holds, content, **options):
    """Upload `content` as a CSV file of the type `holds`, and import its rows. Return the import's response."""
    file = SimpleUploadedFile("table.csv", content.encode() if isinstance(content, str) else content)
    pk = get_json(client.post("/api/imports", {"file": file, "holds": holds}))["id"]
    return client.post(f"/api/imports/{pk}/rows", query_params=options)


def parse_csv_response(response):
    """Return the rows of a CSV response as dictionaries."""
    return list(csv.DictReader(io.StringIO(read_body(response).decode("utf-8-sig"), newline="")))


def build_site_form(staffs=(), marks=(), **fields):
    """Return POST data for the gauge site form, with formset rows for `staffs` and `marks`."""
    form = {"name": "Weir", "unit": "m"} | fields
    for prefix, rows in (("staffs", staffs), ("marks", marks)):
        form |= {f"{prefix}-TOTAL_FORMS": len(rows), f"{prefix}-INITIAL_FORMS": 0}
        form |= {f"{prefix}-{index}-{name}": value for index, row in enumerate(rows) for name, value in row.items()}
    return form
