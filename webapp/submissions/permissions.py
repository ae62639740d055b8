"""Looks up objects for views, enforcing the current user's permissions."""

from typing import cast
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from webapp.accounts.models import User
from webapp.sites.models import Site
from webapp.submissions.models import Media, Reading, Submission


def get_current_user(request: HttpRequest) -> User:
    """Return the authenticated user of `request`."""
    return cast(User, request.user)  # the middleware has already rejected anonymous requests


def get_visible_submission(request: HttpRequest, pk: UUID) -> Submission:
    """Return submission `pk`. Raise Http404 if the user cannot view it or it is an imported row."""
    return get_object_or_404(Submission.objects.filter_visible_to(get_current_user(request)), pk=pk, sheet=None)


def get_requested_media(request: HttpRequest, pk: UUID) -> Media:
    """Return the submission's first media or, with the query parameter `front`, a recording's front clip."""
    media = list(get_visible_submission(request, pk).media.all())
    return media[-1] if "front" in request.GET else media[0]


def get_team_site(request: HttpRequest, pk: int, **filters: str) -> Site:
    """Return site `pk` of the user's team. Raise Http404 if there is none that matches `filters`."""
    return get_object_or_404(get_current_user(request).team.sites, pk=pk, **filters)


def get_visible_reading(request: HttpRequest, pk: UUID) -> Reading:
    """Return reading `pk`. Raise Http404 if the user cannot view it or it is an imported row."""
    return get_object_or_404(
        Reading.objects.filter_visible_to(get_current_user(request)), pk=pk, submission__sheet=None
    )
