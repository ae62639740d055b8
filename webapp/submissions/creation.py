"""Adds a team's photo from the upload page, a batch, the API or a camera."""

from datetime import tzinfo
from typing import Any

from django.core.files import File

from webapp.accounts.models import User
from webapp.jobs.models import Priority
from webapp.options.time_zones import detect_town_zone
from webapp.sites.models import Site
from webapp.submissions.ingest import ingest_photo
from webapp.submissions.models import Origin, SiteSource, Submission
from webapp.submissions.reprocessing import retry_failed_job
from webapp.submissions.site_assignment import move_photo


def build_photo_submission(author: User, path: str, kind: str = "", site: Site | None = None) -> Submission:
    """Return an unsaved staff submission. If `kind` or `site` is omitted, the worker detects it."""
    subject_fields = {"kind": site.kind, "site": site, "site_source": SiteSource.CHOSEN} if site else {"kind": kind}
    return Submission(origin=Origin.STAFF, team=author.team, author=author, path=path[-500:], **subject_fields)


class SiteConflictError(Exception):
    """A file was uploaded again for a different site or kind. Nothing was changed."""

    def __init__(self, photo: Submission) -> None:
        super().__init__(f"This photo is already at {photo.site}, and was left there.")
        self.photo = photo


def add_photo(
    file: File[Any], submission: Submission, priority: Priority, zone: tzinfo | None, scope: str = ""
) -> Submission:
    """Ingest `file` as `submission`, and return the stored submission.

    A duplicate file returns the existing submission, which takes the new kind or site if it has no site. Raises
    SiteConflictError if it has a site and the new kind or site differs.
    """
    if zone:
        detect_town_zone(str(zone))
    stored = ingest_photo(file, submission, priority, scope=scope, browser_zone=zone)
    if stored is not submission:
        if submission.kind in ("", stored.kind) and submission.site_id in (None, stored.site_id):
            retry_failed_job(stored, priority)
        elif stored.site_id:
            raise SiteConflictError(stored)
        else:
            move_photo(stored, submission.kind, submission.site, priority)
    return stored
