"""Views and API endpoints that create, list and revoke a user's API tokens."""

import secrets
from datetime import datetime
from typing import Any, cast

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.crypto import salted_hmac
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST
from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from webapp.accounts.models import User
from webapp.api.models import Token, hash_secret
from webapp.api.schemas import Page, PaginationQuery, PathId, RequestSchema
from webapp.core.absolute_urls import get_root_url
from webapp.core.validation import JsonId, NulFreeText
from webapp.sites.models import Site
from webapp.submissions.permissions import get_current_user, get_team_site

router = Router(tags=["tokens"])

_ISSUED_DIGESTS_KEY = "issued_token_digests"


def create_token(owner: User, name: str, site: Site | None) -> tuple[Token, str]:
    """Create a token and return it with its secret. With `site`, it is a camera token."""
    secret = secrets.token_urlsafe(32)
    return owner.tokens.create(name=name, site=site, digest=hash_secret(secret)), secret


def get_or_create_token_secret(request: HttpRequest, request_id: str, name: str, site: Site | None) -> str | None:
    """Return the same secret for each resubmission of a form, or None if its token has since been revoked.

    The secret is derived and not stored. `request_id` is random for each rendered form, and is not stored either.
    """
    submission = repr((request.session.session_key, request_id, name, site and site.pk))
    secret = salted_hmac("api token", submission, algorithm="sha256").hexdigest()
    digest, issued_digests = hash_secret(secret), request.session.get(_ISSUED_DIGESTS_KEY, [])
    if digest in issued_digests:
        return secret if Token.objects.filter(digest=digest).exists() else None
    get_current_user(request).tokens.get_or_create(digest=digest, defaults={"name": name, "site": site})
    request.session[_ISSUED_DIGESTS_KEY] = [*issued_digests, digest]
    return secret


class TokenForm(forms.Form):
    """The name and scope of a new token. `request_id` identifies resubmissions of one rendered form."""

    request_id = forms.CharField(widget=forms.HiddenInput, required=False, max_length=100)
    name = forms.CharField(label="What it is for", max_length=100)
    site = forms.ModelChoiceField(
        Site.objects.none(), label="It can", required=False, empty_label="Do all that you can"
    )

    def __init__(self, user: User, data: Any, site: str | None = None) -> None:
        super().__init__(data, initial={"site": site, "request_id": secrets.token_urlsafe()}, label_suffix="")
        sites = cast(Any, self.fields["site"])
        sites.queryset, sites.label_from_instance = user.team.sites.order_by("name"), "Only post photos to {}".format


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def manage_tokens(request: HttpRequest) -> HttpResponse:
    """List the user's tokens. On POST, create one and display its secret."""
    user = get_current_user(request)
    form = TokenForm(user, request.POST if request.method == "POST" else None, request.GET.get("site"))
    context = {
        "form": form,
        "tokens": user.tokens.select_related("site").order_by("-pk"),
        "root_url": get_root_url(request),
    }
    if form.is_valid():
        secret = get_or_create_token_secret(request, **form.cleaned_data)
        context |= {"form": TokenForm(user, None), "secret": secret, "is_revoked": secret is None}
    return render(request, "api/tokens.html", context, status=422 if form.errors else 200)


@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    """Delete the user's token `pk`, if it exists."""
    get_current_user(request).tokens.filter(pk=pk).delete()
    return redirect("tokens")


class CameraTokenRequest(RequestSchema):
    """The name of a camera token, and the site to which it can post."""

    name: NulFreeText = Field(min_length=1, max_length=100)
    site: JsonId


class TokenResponse(BaseModel, from_attributes=True):
    """A token without its secret."""

    id: int
    name: str
    site_id: int | None
    created_at: datetime


class CreatedTokenResponse(TokenResponse):
    """A new token with its secret."""

    secret: str = Field(description="Returned only once.")


@router.get("/tokens", response=Page[TokenResponse])
def list_tokens(request: HttpRequest, pagination: Query[PaginationQuery]) -> dict[str, Any]:
    """List the user's tokens, oldest first."""
    return pagination.paginate_rows(get_current_user(request).tokens.all(), TokenResponse.model_validate)


@router.post("/tokens", response=CreatedTokenResponse)
def create_camera_token(request: HttpRequest, payload: CameraTokenRequest) -> CreatedTokenResponse:
    """Create a token that can only post photos to one site.

    Full-access tokens can be created only in the web app, so that a leaked token cannot create its own replacement.
    """
    token, secret = create_token(get_current_user(request), payload.name, get_team_site(request, payload.site))
    return CreatedTokenResponse(**TokenResponse.model_validate(token).model_dump(), secret=secret)


@router.delete("/tokens/{int:pk}", response={204: None})
def delete_token(request: HttpRequest, pk: PathId) -> Status[None]:
    """Revoke a token."""
    get_object_or_404(get_current_user(request).tokens, pk=pk).delete()
    return Status(204, None)
