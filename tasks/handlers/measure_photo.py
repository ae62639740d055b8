"""Job handler that decodes a photo, measures it and stores the result."""

import logging
import time
from copy import copy
from typing import cast

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction

from ml.geometry import limit_image_size
from ml.kind_selection import PipelineResult
from ml.kinds import UNKNOWN_KIND
from ml.measurement import Measurement, Observation, SiteSettings
from ml.media.image import Photo, encode_jpeg
from ml.media.perceptual_hash import compute_perceptual_hash
from ml.pipeline import Pipeline
from tasks.local_files import get_local_site_file, load_stored_photo
from webapp.core.kind_registry import get_plugin
from webapp.jobs.models import Job
from webapp.jobs.queue import Claim
from webapp.sites.models import SiteVersion
from webapp.submissions.duplicates import store_perceptual_hash
from webapp.submissions.models import SITE_FIELDS, Media, Run, Submission
from webapp.submissions.readings import apply_run
from webapp.submissions.site_assignment import apply_site_match
from webapp.submissions.site_matching import SiteMatcher

logger = logging.getLogger(__name__)

THUMBNAIL_SIZE_PX = 480


def measure_photo(job: Job, claim: Claim, pipeline: Pipeline) -> None:
    """Measure the job's photo and store the run. Detect its kind and match its site if they are not set."""
    submission, start_time = cast(Submission, job.submission), time.perf_counter()
    photo = load_stored_photo(submission.photo.original.name)
    site_matcher = SiteMatcher(submission) if submission.team_id and not submission.site_source else None
    versions: dict[str, SiteVersion | None] = {}

    def measure_as(kind: str) -> PipelineResult:
        """Run the pipeline as `kind` on a copy of the submission, and record the site version in `versions`."""
        candidate = copy(submission)
        candidate.kind = kind
        if site_matcher:
            apply_site_match(candidate, site_matcher.match_site(kind))
        versions[kind] = candidate.get_site_version()
        return pipeline.run(
            photo, kind, _resolve_site_files(candidate.merge_settings(versions[kind])), job.tap and tuple(job.tap)
        )

    if submission.kind:
        observation, measurement = measure_as(submission.kind)
    else:
        observation, measurement = pipeline.run_with_kind_detection(
            photo, measure_as, {site.kind for site in site_matcher.matched_by_name} if site_matcher else ()
        )
    seconds, kind = time.perf_counter() - start_time, measurement.kind
    store_image_copies(submission.photo, photo)
    with transaction.atomic():
        locked_submission = Submission.objects.select_for_update().get(pk=submission.pk)
        if not claim.finish_job():
            return
        if not locked_submission.kind and kind != UNKNOWN_KIND:
            locked_submission.kind = kind
        # Unless a user selected a site during the job.
        if site_matcher and locked_submission.kind == kind and not locked_submission.site_source:
            serial = get_plugin(kind).get_serial(measurement.details)
            apply_site_match(locked_submission, site_matcher.match_site(kind, serial))
        locked_submission.save(update_fields=["kind", *SITE_FIELDS])
        if get_plugin(kind).detects_near_duplicates:
            store_perceptual_hash(locked_submission, compute_perceptual_hash(photo.image))
        store_run(job, observation, measurement, seconds, versions.get(kind))


def _resolve_site_files(site: SiteSettings | None) -> SiteSettings | None:
    """Return a copy of `site` with its storage names replaced by local paths."""
    files = {name: get_local_site_file(str(file)) for name, file in site.get_file_paths().items()} if site else {}
    return site and site.model_copy(update=files)


@transaction.atomic
def store_run(
    job: Job, observation: Observation, measurement: Measurement, seconds: float, version: SiteVersion | None = None
) -> None:
    """Create a Run for `job`, and make it the submission's current result. `seconds` is the processing time."""
    json_fields = {
        "observation": observation.model_dump(mode="json"),
        "measurement": measurement.model_dump(mode="json"),
    }
    apply_run(
        Run.objects.create(
            submission=cast(Submission, job.submission), job=job, seconds=seconds, version=version, **json_fields
        )
    )
    logger.info(
        "Job %d, of %s: %s, %s in %.2f s", job.pk, job.submission_id, measurement.kind, measurement.status, seconds
    )


def build_copy_prefix(media: Media) -> str:
    """Return the storage name, without an extension, of the files derived from `media`."""
    return f"copies/{media.submission.created_at:%Y/%m/%d}/{media.submission_id}-{media.pk}"


def store_image_copies(media: Media, photo: Photo) -> None:
    """Store a JPEG working copy and a thumbnail of `photo`, unless `media` already has them."""
    if media.working_copy:
        return
    thumbnail, prefix = limit_image_size(photo.image, THUMBNAIL_SIZE_PX), build_copy_prefix(media)
    copies = {
        "working_copy": default_storage.save(f"{prefix}.jpg", ContentFile(encode_jpeg(photo.image))),
        "thumbnail": default_storage.save(f"{prefix}-small.jpg", ContentFile(encode_jpeg(thumbnail))),
    }
    if not Media.objects.filter(pk=media.pk, working_copy="").update(**copies):  # deleted, or stored by another worker
        for name in copies.values():
            default_storage.delete(name)
