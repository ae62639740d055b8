"""Creates and reviews citizens' reports for tests, with stubbed observations instead of model output."""

import json
from datetime import timedelta
from itertools import count

import numpy as np
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone
from PIL import Image

from ml.flood.solve import solve
from ml.media.perceptual_hash import compute_perceptual_hash
from tasks.handlers.measure_photo import store_image_copies, store_run
from tasks.local_files import load_stored_photo
from tests.factories.common import encode_image, make_flood_observation, make_vehicle
from webapp.jobs.models import Job
from webapp.reports.models import Report
from webapp.submissions.duplicates import store_perceptual_hash
from webapp.submissions.models import Reading

LOCATION_FIELDS = {"latitude": 40.416775, "longitude": -3.703791, "place_source": "device"}
FACE_BOX = [0.25, 0.25, 0.5, 0.5]
_seeds = count()


def make_unique_photo(**options):
    """Return an encoded noise image that differs on every call, so that it is not treated as a duplicate."""
    image = np.random.default_rng(next(_seeds)).integers(256, size=(48, 64, 3), dtype=np.uint8)
    return encode_image(Image.fromarray(image), **options)


def post_report(photo=None, client=None, address="192.0.2.1", accept="application/json", **fields):
    """Post `photo`, or a unique one, to the report form from the IP `address`. Return the response."""
    payload = {"photo": SimpleUploadedFile("IMG_ana_garcia.jpg", photo or make_unique_photo()), **fields}
    return (client or Client()).post("/report/", payload, headers={"Accept": accept}, REMOTE_ADDR=address)


def create_report(photo=None, **fields):
    """Post a report with a default location and time, and return its Report."""
    link = post_report(photo, **LOCATION_FIELDS | {"when": "now"} | fields).json()["link"]
    return Report.objects.get(key=link.split("/")[-2])


def create_measured_report(*depths_cm, flood_observation=None, hours_ago=0, **fields):
    """Return a screened and measured report with one vehicle for each of `depths_cm`.

    With none, the result is a refusal.
    """
    time_fields = {"photo_time": (timezone.now() - timedelta(hours=hours_ago)).isoformat()} if hours_ago else {}
    report = create_report(**time_fields | fields)
    submission, flood_observation = (
        report.submission,
        flood_observation or make_flood_observation(*map(make_vehicle, depths_cm)),
    )
    photo = load_stored_photo(submission.photo.original.name)
    store_image_copies(submission.photo, photo)
    store_perceptual_hash(submission, compute_perceptual_hash(photo.image))
    submission.jobs.update(state=Job.State.DONE)
    submission.jobs.filter(task=Job.Task.SCREEN).update(result=[FACE_BOX])
    store_run(submission.jobs.get_latest_measurement_job(), flood_observation, solve(flood_observation), 1)
    return Report.objects.get(pk=report.pk)


def get_reading(record):
    """Return the current Reading of `record`, which is a report, a submission or a reading."""
    return Reading.objects.get(pk=record.pk)


def post_decision(client, record, **fields):
    """Post the review form for `record`, and return the response. Without `fields`, this accepts it unchanged."""
    default_fields = {"state": get_reading(record).state_token, "picture": "on", "blurs": [FACE_BOX]}
    json_fields = {
        name: json.dumps(value) for name, value in (default_fields | fields).items() if isinstance(value, list | dict)
    }
    return client.post(f"/review/{record.pk}/", default_fields | fields | json_fields)


def post_amendment(client, record, action):
    """Post the review `action` for `record` with its current state. Return the response."""
    return client.post(f"/review/{record.pk}/{action}/", {"state": get_reading(record).state_token})


def read_body(response):
    """Return the bytes of a streaming or regular response."""
    return b"".join(response.streaming_content) if response.streaming else response.content


def get_map_features(client=None, url="/map/reports.geojson", **query):
    """Return the properties of each feature in the GeoJSON at `url`."""
    return [
        feature["properties"] for feature in json.loads(read_body((client or Client()).get(url, query)))["features"]
    ]
