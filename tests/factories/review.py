"""Posts the review form as a browser does, and simulates the worker's results."""

import json
from types import SimpleNamespace

from ml.flood.solve import solve
from tasks.handlers.measure_photo import store_image_copies, store_run
from tasks.handlers.review_inference import detect_blur_regions
from tasks.local_files import load_stored_photo
from tests.factories.common import make_flood_observation, make_vehicle
from tests.factories.reports import FACE_BOX, get_reading
from webapp.jobs.models import Job
from webapp.jobs.queue import Claim
from webapp.submissions.models import Submission

ADDED_BLUR = [0.75, 0.0, 1.0, 0.5]


def get_desk_fields(client, report):
    """Return the fields that the freshly loaded desk would post."""
    context = client.get(f"/review/{report.pk}/").context
    fields = {"state": context["reading"].state_token, "baseline": context["baseline"], "blurs": context["blurs"]}
    return fields | {"picture": "on" if context["publishes_picture"] else "", "value": ""} | context["form_values"]


def post_desk(client, report, fields, action="", **changes):
    """Post the review form's `fields`, updated with `changes`, to `action`. Return the response."""
    data = fields | changes
    return client.post(f"/review/{report.pk}/{action}", data | {"blurs": json.dumps(data["blurs"])})


def post_bulk(client, action, reports, **fields):
    """Post the review queue's bulk `action` for `reports`. Return the response after redirects."""
    selected = [f"{report.pk} {get_reading(report).state_token}" for report in reports]
    return client.post("/review/", {"chosen": selected, "action": action, **fields}, follow=True)


def store_result(submission, stored_observation, measurement):
    """Complete the submission's measurement job with `stored_observation` and `measurement`."""
    photo = submission.photo
    store_image_copies(photo, load_stored_photo(photo.original.name))
    submission.jobs.filter(task=Job.Task.MEASURE).update(state=Job.State.DONE)
    store_run(submission.jobs.get_latest_measurement_job(), stored_observation, measurement, 1)


def finish_measuring(report, *depths_cm):
    """Complete the report's measurement job with one vehicle for each of `depths_cm`."""
    stored_observation = make_flood_observation(*map(make_vehicle, depths_cm))
    store_result(Submission.objects.get(pk=report.pk), stored_observation, solve(stored_observation))


def finish_screening(report):
    """Run the real screening task with a stub detector that returns FACE_BOX."""
    job = Job.objects.filter(submission=report.pk, task=Job.Task.SCREEN).latest("pk")
    Job.objects.filter(pk=job.pk).update(state=Job.State.RUNNING)
    detector = SimpleNamespace(find_private_regions=lambda photo: [FACE_BOX])
    detect_blur_regions(job, Claim(job.pk, job.attempt), SimpleNamespace(load_flood_observer=lambda: detector))
