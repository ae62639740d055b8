"""Views that label a study's photos and show its results. Participants see no other value until they finish."""

import random
from collections import defaultdict
from statistics import fmean
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.db.models import Count, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ml.flood.schema import FloodObservation
from webapp.accounts.models import Role, User
from webapp.core.streaming import build_streaming_response, stream_csv
from webapp.review.views.queue import STUDY_SELECTION_KEY
from webapp.review.views.reference_vehicles import get_matched_pose, list_reference_vehicles
from webapp.studies.agreement import compute_agreement_fraction, compute_krippendorff_alpha, compute_mean_difference
from webapp.studies.forms import LabelForm, RenameForm, StudyForm
from webapp.studies.models import Label, Study
from webapp.submissions.models import Reading, Submission
from webapp.submissions.permissions import get_current_user


def _get_visible_studies(user: User) -> QuerySet[Study]:
    """Return the studies that `user` owns or participates in."""
    return Study.objects.filter(Q(owner=user) | Q(pk__in=user.studies.all()))


def _list_shuffled_photos(study: Study, user: User) -> list[UUID]:
    """Return the photo IDs in a stable random order per user, to spread fatigue and learning effects."""
    pks = sorted(
        Submission.objects.filter_visible_to(user).filter(pk__in=study.photos.all()).values_list("pk", flat=True)
    )
    return sorted(pks, key=lambda pk: random.Random(f"{study.pk} {user.pk} {pk}").random())


def _get_latest_labels(study: Study, photos: list[UUID]) -> dict[tuple[UUID, User], Label]:
    """Return the latest label for each (photo ID, participant)."""
    labels = study.labels.filter(submission__in=photos).select_related("person").order_by("pk")
    return {(label.submission_id, label.person): label for label in labels}


def _list_unlabeled_photos(study: Study, user: User, photos: list[UUID]) -> list[UUID]:
    """Return those of `photos` that `user` has not labeled, or [] if `user` is not a participant."""
    labeled_pks = set(study.labels.filter(person=user).values_list("submission", flat=True))
    return [pk for pk in photos if pk not in labeled_pks] if study.people.contains(user) else []


@require_safe
def list_studies(request: HttpRequest) -> HttpResponse:
    """Render the studies that the user owns or participates in."""
    studies = (
        _get_visible_studies(get_current_user(request))
        .annotate(size=Count("photos"))
        .select_related("owner")
        .order_by("-pk")
    )
    return render(request, "studies/list.html", {"studies": studies})


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def label_photo(request: HttpRequest, pk: int) -> HttpResponse:
    """Render the next photo to label, or with `?back` the previous one. On POST, save a label."""
    user = get_current_user(request)
    study = get_object_or_404(user.studies, pk=pk)
    photos, form = _list_shuffled_photos(study, user), LabelForm(request.POST if request.method == "POST" else None)
    unlabeled_pks = _list_unlabeled_photos(study, user, photos)
    if not unlabeled_pks and (not photos or study.unblinded_people.contains(user)):
        return redirect(study)
    if form.is_valid():
        cleaned_data = form.cleaned_data
        if cleaned_data["photo"] in photos:
            label_fields = (
                {}
                if cleaned_data["unclear"]
                else {"body": cleaned_data["reference"], "depth_cm": cleaned_data["depth"]}
            )
            Label.objects.create(study=study, submission_id=cleaned_data["photo"], person=user, **label_fields)
        is_last = set(unlabeled_pks) <= {cleaned_data["photo"]}
        return redirect(reverse("label", args=[pk], query={"finished": 1} if is_last else None))
    if not unlabeled_pks and request.method != "POST" and "back" not in request.GET:
        if "finished" not in request.GET:
            return redirect(study)
        # The results unblind the participant, so they are offered a redo of the last label first.
        return render(request, "studies/finished.html", {"study": study})
    labeled_pks = [photo_pk for photo_pk in photos if photo_pk not in unlabeled_pks]
    reading = get_object_or_404(
        Reading,
        pk=labeled_pks[-1] if labeled_pks and ("back" in request.GET or not unlabeled_pks) else unlabeled_pks[0],
    )
    observation = FloodObservation.model_validate(reading.observation) if reading.kind == "flood" else None
    context = {"study": study, "submission": reading.submission, "photo": reading.submission.photo, "form": form}
    context |= {"labeled_count": len(labeled_pks), "photo_count": len(photos), "references": list_reference_vehicles()}
    context |= {"pose": get_matched_pose(observation) if observation and observation.vehicles else None}
    return render(request, "studies/label.html", context, status=422 if form.errors else 200)


@require_safe
def show_study(request: HttpRequest, pk: int) -> HttpResponse:
    """Render a study's progress, and its results unless the user has photos left to label."""
    user = get_current_user(request)
    study = get_object_or_404(_get_visible_studies(user), pk=pk)
    photos, people = _list_shuffled_photos(study, user), list(study.people.order_by("username"))
    labels, unlabeled_pks = _get_latest_labels(study, photos), _list_unlabeled_photos(study, user, photos)
    _record_unblinding(study, user, unlabeled_pks)
    progress = [(person, sum(labeler == person for _, labeler in labels)) for person in people]
    context = {"study": study, "photo_count": len(photos), "unlabeled_count": len(unlabeled_pks), "progress": progress}
    context |= {"can_manage": _get_managed_studies(user).contains(study)}
    return render(request, "studies/study.html", context | ({} if unlabeled_pks else _compute_results(labels, people)))


@require_POST
def rename_study(request: HttpRequest, pk: int) -> HttpResponse:
    """Rename a study that the user manages."""
    study = get_object_or_404(_get_managed_studies(get_current_user(request)), pk=pk)
    form = RenameForm(request.POST, instance=study)
    if form.is_valid():
        form.save()
    else:
        messages.error(request, f"The study was not renamed. {' '.join(map(str, form.errors['name']))}")
    return redirect(study)


@require_POST
def delete_study(request: HttpRequest, pk: int) -> HttpResponse:
    """Delete a study that the user manages, with its labels."""
    study = get_object_or_404(_get_managed_studies(get_current_user(request)), pk=pk)
    study.delete()
    messages.success(request, f"The study “{study}” and its labels were deleted.")
    return redirect("studies")


def _get_managed_studies(user: User) -> QuerySet[Study]:
    """Return the studies that `user` may rename or delete: their own, and for an admin all that they can see."""
    return _get_visible_studies(user) if user.role == Role.ADMIN else Study.objects.filter(owner=user)


def _record_unblinding(study: Study, user: User, unlabeled_photos: list[UUID]) -> None:
    """Record that a participant who has finished has seen the results, which freezes their labels."""
    if not unlabeled_photos and study.people.contains(user):
        study.unblinded_people.add(user)


def _compute_results(labels: dict[tuple[UUID, User], Label], people: list[User]) -> dict[str, Any]:
    """Return the template context of agreement statistics and per-photo rows, largest depth range first."""
    labels_by_photo = defaultdict[UUID, list[Label]](list)
    for (photo, _), photo_label in labels.items():
        labels_by_photo[photo] += [photo_label] if photo_label.depth_cm is not None else []
    depths = {
        photo: [photo_label.depth_cm or 0 for photo_label in photo_labels]
        for photo, photo_labels in labels_by_photo.items()
        if photo_labels
    }
    model_depths = dict(Reading.objects.filter(pk__in=labels_by_photo).values_list("pk", "run__measurement__value"))
    depth_ranges = {photo: max(depths_cm) - min(depths_cm) for photo, depths_cm in depths.items()}
    rows = [
        {"pk": photo, "mean": fmean(depths[photo]) if photo in depths else None, "range_cm": depth_ranges.get(photo)}
        | {"model": model_depths.get(photo), "labels": [labels.get((photo, person)) for person in people]}
        for photo in sorted(labels_by_photo, key=lambda photo: depth_ranges.get(photo, -1), reverse=True)
    ]
    body_agreement = compute_agreement_fraction(
        [[photo_label.body for photo_label in photo_labels] for photo_labels in labels_by_photo.values()]
    )
    return {
        "rows": rows,
        "unclear_count": len(labels_by_photo) - len(depths),
        "mean_difference_cm": compute_mean_difference(list(depths.values())),
        "alpha": compute_krippendorff_alpha(list(depths.values())),
        "body_agreement_percent": body_agreement and 100 * body_agreement,
        "model_difference_cm": compute_mean_difference(
            [
                (fmean(depths_cm), model_depths[photo])
                for photo, depths_cm in depths.items()
                if model_depths.get(photo) is not None
            ]
        ),
    }


@require_safe
def download_study_csv(request: HttpRequest, pk: int) -> StreamingHttpResponse:
    """Export the latest labels as CSV. Respond with 404 while the user has photos left to label."""
    user = get_current_user(request)
    study = get_object_or_404(_get_visible_studies(user), pk=pk)
    photos = _list_shuffled_photos(study, user)
    if unlabeled_pks := _list_unlabeled_photos(study, user, photos):
        raise Http404
    _record_unblinding(study, user, unlabeled_pks)
    rows = (
        [photo, person.username, photo_label.body, photo_label.depth_cm]
        for (photo, person), photo_label in _get_latest_labels(study, photos).items()
    )
    return build_streaming_response(
        stream_csv(("photo", "person", "body", "depth_cm"), rows), "text/csv; charset=utf-8", f"study-{pk}.csv"
    )


@require_http_methods(["GET", "HEAD", "POST"])
def create_study(request: HttpRequest) -> HttpResponse:
    """Render the form for a new study, or on POST create the study."""
    user, selected_pks = get_current_user(request), [UUID(pk) for pk in request.session.get(STUDY_SELECTION_KEY, [])]
    form = StudyForm(user, selected_pks, request.POST if request.method == "POST" else None)
    if not form.is_valid():
        return render(request, "studies/new.html", {"form": form}, status=422 if form.errors else 200)
    with transaction.atomic():
        study = Study.objects.create(name=form.cleaned_data["name"], owner=user)
        study.people.set(form.cleaned_data["people"])
        study.photos.set(Submission.objects.filter(pk__in=form.photos))
    request.session.pop(STUDY_SELECTION_KEY, None)
    return redirect(study)
