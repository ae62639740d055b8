"""Assigns submissions to sites, and reinterprets their capture times in the site's zone."""

from collections.abc import Iterable
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from webapp.accounts.models import Team
from webapp.core.kind_registry import list_site_kinds
from webapp.jobs.models import Priority
from webapp.sites.models import Site
from webapp.submissions.capture_time import reinterpret_capture_time
from webapp.submissions.models import SITE_FIELDS, Reading, SiteSource, Submission
from webapp.submissions.readings import lock_reading, save_reading
from webapp.submissions.reprocessing import enqueue_remeasurement
from webapp.submissions.site_matching import SiteMatch, SiteMatcher


def get_unassigned_submissions(team: Team) -> QuerySet[Submission]:
    """Return the team's measured submissions that have no site and have not been marked as having none."""
    return Submission.objects.filter(team=team, site_source="", kind__in=list_site_kinds(), reading__run__isnull=False)


def apply_site_match(submission: Submission, match: SiteMatch) -> None:
    """Set the submission's site fields from `match` and reinterpret its capture time, without saving."""
    submission.site, submission.site_source = match.site, match.source
    submission.candidates, submission.site_doubt = [site.pk for site in match.candidates], match.warning
    reinterpret_capture_time(submission)


def assign_site(pks: Iterable[UUID], site: Site | None) -> int:
    """Assign the submissions `pks` to `site`, or mark them as having no site if it is None.

    Returns the number assigned. Recordings, unmeasured photos and photos of another kind are skipped.
    """
    return sum(_reassign_submission(pk, SiteMatch(site, SiteSource.CHOSEN)) for pk in pks)


def move_photo(photo: Submission, kind: str, site: Site | None, priority: Priority = Priority.URGENT) -> bool:
    """Change the `kind` or `site` of `photo`. Return False if a review decision prevents the change."""
    if Reading.objects.filter(submission=photo, review__isnull=False).exists():
        return kind == photo.kind and assign_site([photo.pk], site) == 1
    enqueue_remeasurement(photo, kind, site, priority=priority)
    return True


def rematch_submissions(pks: Iterable[UUID]) -> int:
    """Repeat site matching for photos uploaded before their site existed. Return the number that matched."""
    return sum(_reassign_submission(pk, None) for pk in pks)


@transaction.atomic
def _reassign_submission(pk: UUID, selected_match: SiteMatch | None) -> bool:
    """Apply `selected_match`, or an automatic match if it is None. Return whether the submission was assigned."""
    reading = lock_reading(pk)
    submission = reading.submission
    serial = reading.plugin.get_serial(reading.details)
    match = selected_match or SiteMatcher(submission).match_site(submission.kind, serial)
    if not reading.run_id or submission.is_recording or (match.site and match.site.kind != submission.kind):
        return False
    apply_site_match(submission, match)
    submission.save(update_fields=SITE_FIELDS)
    reading.site = match.site
    save_reading(reading)
    return bool(selected_match or match.site)
