"""Records reviewers' decisions with optimistic locking: each fails if the reading changed since it was shown."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import transaction

from webapp.accounts.models import User
from webapp.review.drafts import PictureSettings
from webapp.review.models import RejectionReason, Review, get_detected_blurs
from webapp.submissions.models import Reading, Submission
from webapp.submissions.readings import apply_review, lock_reading, populate_reading, save_reading


class StaleReadingError(Exception):
    """The reading was changed or deleted after the reviewer loaded it."""

    pass


class DuplicateRequestError(Exception):
    """The submission's last review was saved by an identical request, as after a double click."""


def hash_request(reviewer: User, path: str, data: dict[str, Any]) -> str:
    """Return a SHA-256 digest that is equal for repeats of one POST, ignoring the CSRF token."""
    payload = {name: value for name, value in data.items() if name != "csrfmiddlewaretoken"}
    return hashlib.sha256(json.dumps([reviewer.pk, path, payload], sort_keys=True).encode()).hexdigest()


@contextmanager
def lock_unchanged_reading(
    pk: UUID, state_token: str, request_hash: str, *, for_decision: bool = False
) -> Iterator[Reading]:
    """Open a transaction and yield the locked reading `pk`, if it still has `state_token`.

    With `for_decision`, a citizen's report whose only change is its first result is yielded without that result, as
    the reviewer saw it. `record_decision` then restores the result.
    Raises DuplicateRequestError if the request `request_hash` itself changed it, or else StaleReadingError.
    """
    with transaction.atomic():
        try:
            reading = lock_reading(pk)
        except Submission.DoesNotExist as error:
            raise StaleReadingError("Its reporter has deleted it.") from error
        if for_decision and reading.state_token != state_token and hasattr(reading.submission, "report"):
            reading.run = None
            populate_reading(reading, reading.submission.report)
        if reading.state_token != state_token:
            last_review = reading.submission.reviews.order_by("pk").last()
            if last_review and last_review.request_hash == request_hash:
                raise DuplicateRequestError
            change = (
                f"{last_review.get_decision_display()} by {last_review.reviewer}"
                if last_review
                else "Its measurement or details have changed"
            )
            raise StaleReadingError(f"{change} since you opened it, so your decision was not saved.")
        yield reading


def record_decision(reading: Reading, reviewer: User, decision: str, **fields: Any) -> Review:
    """Create a review that replaces the current one, apply it to the locked `reading`, and return it."""
    review = _create_review(reading, reviewer, decision, replaces=reading.review, **fields)
    apply_review(reading, review)
    return review


def accept_reading(reading: Reading, reviewer: User, **fields: Any) -> Review:
    """Accept `reading` and return the review. An existing correction is retained unless `fields` replaces it."""
    if reading.review:
        fields = {"observation": reading.review.observation, "measurement": reading.review.measurement} | fields
    decision = Review.Decision.CORRECTED if fields.get("measurement") else Review.Decision.ACCEPTED
    return record_decision(reading, reviewer, decision, **fields)


def decide_with_picture(
    reading: Reading, reviewer: User, picture: PictureSettings, rejection_reason: str = "", **fields: Any
) -> Review:
    """Accept, or reject for `rejection_reason`. A picture that is not screened yet is published once it is."""
    is_screened = get_detected_blurs(reading.submission) is not None
    publish = False if rejection_reason == RejectionReason.PRIVATE else picture.publish
    fields |= {"blurs": picture.blurs, "is_screened": is_screened, "publish_requested": publish}
    if rejection_reason:
        return record_decision(reading, reviewer, Review.Decision.REJECTED, reason=rejection_reason, **fields)
    return accept_reading(reading, reviewer, shows_picture=bool(publish) and is_screened, **fields)


def undo_review(reading: Reading, reviewer: User, request_hash: str) -> None:
    """Revert `reading` to the review that its current one replaced."""
    if reading.review:
        _create_review(reading, reviewer, Review.Decision.UNDONE, request_hash=request_hash)
        apply_review(reading, reading.review.replaces)


def mark_receded(reading: Reading, reviewer: User, request_hash: str, *, receded: bool) -> bool:
    """Set or clear a flood's receded state, and return whether it changed. Other kinds are ignored."""
    if reading.kind != "flood" or receded == bool(reading.receded_at):
        return False
    decision = Review.Decision.RECEDED if receded else Review.Decision.STANDING
    review = _create_review(reading, reviewer, decision, request_hash=request_hash)
    reading.receded_at = review.created_at if receded else None
    save_reading(reading)
    return True


def _create_review(reading: Reading, reviewer: User, decision: str, **fields: Any) -> Review:
    return Review.objects.create(
        submission=reading.submission, run_id=reading.run_id, reviewer=reviewer, decision=decision, **fields
    )
