"""The single draft behind the desk: a reviewer's edits of one submission, stored until they decide on it.

Picture edits are stored as differences, so they merge with a late screening result, an undo or another's decision.
"""

import hashlib
import json
from typing import Any

from django import forms
from django.db import transaction
from django.http import QueryDict
from pydantic import BaseModel

from ml.errors import BadInputError
from webapp.accounts.models import User
from webapp.review.corrections import NormalizedBoxes, ValidatedJsonField, get_initial_unit
from webapp.review.models import Review, ReviewDraft, get_detected_blurs, merge_blurs
from webapp.submissions.models import Reading
from webapp.submissions.readings import lock_reading


class PictureSettings(BaseModel, frozen=True):
    """A photo's blur regions, as boxes in fractions of its size, and whether to publish it."""

    blurs: list[list[float]]
    publish: bool | None  # None: not published, though no reviewer has withheld it


class Baseline(BaseModel, frozen=True):
    """The saved state from which a desk page was rendered. The page posts it back with its fields."""

    picture: PictureSettings
    observation_hash: str
    last_review_id: int


class DraftForm(forms.Form):
    """Accepts any text as a correction, so that an invalid value is retained too. `CorrectionForm` validates it."""

    baseline = ValidatedJsonField(Baseline)
    blurs = ValidatedJsonField(NormalizedBoxes)
    picture = forms.BooleanField(required=False)
    comment = forms.CharField(required=False, max_length=2000)
    handles = forms.CharField(required=False, max_length=10_000)
    vehicle = forms.CharField(required=False, max_length=20)
    boxed = forms.CharField(required=False, max_length=20)
    value = forms.CharField(required=False, max_length=40)
    unit = forms.CharField(required=False, max_length=16)
    reference = forms.CharField(required=False, max_length=16)


def get_picture_settings(reading: Reading) -> PictureSettings:
    """Return the settings of the acceptance in force, which are the public's, or else those of the last decision."""
    submission, review = reading.submission, reading.review
    decisions = submission.reviews.filter(decision__in=Review.DECIDING).order_by("pk")
    source = review if review and review.is_accepted else decisions.last()
    if source is None:
        # A picture that the desk cannot display yet is not published by default.
        publish = True if submission.photo.working_copy else None
        return PictureSettings(blurs=get_detected_blurs(submission) or [], publish=publish)
    if source.is_screened:
        return PictureSettings(blurs=source.blurs, publish=source.publish_requested)
    screened = decisions.filter(is_screened=True).last()
    blurs = screened.blurs if screened else get_detected_blurs(submission) or []
    return PictureSettings(blurs=merge_blurs(blurs, source.blurs), publish=source.publish_requested)


def get_baseline(reading: Reading) -> Baseline:
    """Return the saved state of `reading`, against which posted edits are compared."""
    last_review_id = reading.submission.reviews.order_by("pk").values_list("pk", flat=True).last()
    return Baseline(
        picture=get_picture_settings(reading),
        observation_hash=_hash_observation(reading),
        last_review_id=last_review_id or 0,
    )


def get_draft(reading: Reading, reviewer: User) -> ReviewDraft:
    """Return the stored draft, or an empty unsaved one."""
    key = {"submission": reading.submission, "reviewer": reviewer}
    return ReviewDraft.objects.filter(**key).first() or ReviewDraft(**key)


def pin_unpublished_default(reading: Reading, reviewer: User) -> None:
    """Store the unchecked publish box in the draft, as its default becomes checked once the picture can be shown."""
    submission = reading.submission
    if submission.team_id or not submission.photo.original:
        return
    with transaction.atomic():
        draft = get_draft(lock_reading(reading.pk), reviewer)
        if draft.publish is None and not submission.reviews.filter(decision__in=Review.DECIDING).exists():
            draft.publish = False
            draft.save()


def apply_draft(draft: ReviewDraft, settings: PictureSettings) -> PictureSettings:
    """Return `settings` with the draft's blur edits and publication choice applied."""
    retained = [box for box in settings.blurs if box not in draft.removed_blurs]
    publish = settings.publish if draft.publish is None else draft.publish
    return PictureSettings(blurs=merge_blurs(retained, draft.added_blurs), publish=publish)


def get_applicable_correction(draft: ReviewDraft, reading: Reading) -> dict[str, str]:
    """Omit `handles` and `vehicle` if they refer to an observation that has since been replaced."""
    if "boxed" in draft.correction or draft.correction.get("observation_hash") == _hash_observation(reading):
        return dict(draft.correction)
    return {name: value for name, value in draft.correction.items() if name not in ("handles", "vehicle")}


def parse_draft(reading: Reading, reviewer: User, data: QueryDict) -> ReviewDraft:
    """Return the draft that the desk's posted `data` describes, without saving it. Raises BadInputError."""
    payload, draft = _clean_payload(reading, data), get_draft(reading, reviewer)
    baseline: Baseline = payload["baseline"]
    blurs = baseline.picture.blurs if payload["blurs"] is None else [list(box) for box in payload["blurs"]]
    has_picture_choice = reading.submission.team_id is None
    publish = payload["picture"] if has_picture_choice else baseline.picture.publish
    _set_picture_edits(draft, baseline.picture, PictureSettings(blurs=blurs, publish=publish))
    correction = {name: payload[name] for name in ("handles", "vehicle", "boxed", "value") if payload[name]}
    if "unit" in data and (payload["value"] or payload["unit"] != get_initial_unit(reading)):
        correction["unit"] = payload["unit"]
    if payload["value"] and payload["reference"]:
        correction["reference"] = payload["reference"]
    draft.correction = correction | {"observation_hash": baseline.observation_hash} if correction else {}
    draft.comment = payload["comment"]
    return draft


@transaction.atomic
def save_posted_draft(reading: Reading, reviewer: User, data: QueryDict) -> ReviewDraft:
    """Store the desk's posted `data`, unless `reviewer` has decided since that page was rendered."""
    reading = lock_reading(reading.pk)
    last_review_id = _clean_payload(reading, data)["baseline"].last_review_id
    decisions = reading.submission.reviews.filter(reviewer=reviewer, decision__in=Review.DECIDING)
    if decisions.filter(pk__gt=last_review_id).exists():
        return get_draft(reading, reviewer)
    draft = parse_draft(reading, reviewer, data)
    _store_draft(draft)
    return draft


def clear_draft(draft: ReviewDraft, review: Review) -> None:
    """Drop the edits that `review` has saved. A rejection saves no correction, so that stays in the draft."""
    correction = {} if review.is_accepted else draft.correction
    _store_draft(ReviewDraft(draft.pk, submission=draft.submission, reviewer=draft.reviewer, correction=correction))


def restore_draft(reading: Reading, undone_review: Review) -> None:
    """Recreate the draft from which `undone_review` was saved."""
    draft = get_draft(reading, undone_review.reviewer)
    settings = get_picture_settings(reading)
    blurs = undone_review.blurs if undone_review.is_screened else merge_blurs(settings.blurs, undone_review.blurs)
    undone_settings = PictureSettings(blurs=blurs, publish=undone_review.publish_requested)
    _set_picture_edits(draft, settings, apply_draft(draft, undone_settings))
    draft.correction = draft.correction or undone_review.correction
    draft.comment = draft.comment or undone_review.comment
    _store_draft(draft)


def _clean_payload(reading: Reading, data: QueryDict) -> dict[str, Any]:
    """Return the validated DraftForm data. `baseline` defaults to the reading's current one."""
    form = DraftForm(data)
    if not form.is_valid():
        raise BadInputError(" ".join(f"{name}: {error}" for name, errors in form.errors.items() for error in errors))
    return form.cleaned_data | {"baseline": form.cleaned_data["baseline"] or get_baseline(reading)}


def _set_picture_edits(draft: ReviewDraft, saved: PictureSettings, edited: PictureSettings) -> None:
    """Store the differences between `saved` and `edited` on `draft`."""
    draft.added_blurs = [box for box in edited.blurs if box not in saved.blurs]
    draft.removed_blurs = [box for box in saved.blurs if box not in edited.blurs]
    # A choice stays explicit once made, even while it equals the default, because the default can change.
    if draft.publish is not None or bool(edited.publish) != bool(saved.publish):
        draft.publish = bool(edited.publish)


def _store_draft(draft: ReviewDraft) -> None:
    """Save `draft`, or delete it if it is empty."""
    if not draft.is_empty:
        draft.save()
    elif draft.pk:
        draft.delete()


def _hash_observation(reading: Reading) -> str:
    return hashlib.sha256(json.dumps(reading.observation, sort_keys=True).encode()).hexdigest()[:16]
