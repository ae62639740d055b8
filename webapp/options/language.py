"""Localizes the public pages. Staff pages, and the number formats in their forms, stay in English."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.utils import translation
from django.utils.cache import patch_vary_headers
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_safe

from webapp.options.context_processors import UNITS_COOKIE
from webapp.options.models import Units

YEAR_SECONDS = 365 * 24 * 3600
View = Callable[..., HttpResponseBase]


def public_view(view: View) -> View:
    """Decorate `view` to allow anonymous access and to use the visitor's language."""

    @wraps(view)
    def localized_view(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        with translation.override(translation.get_language_from_request(request)):
            response = view(request, **kwargs)
        patch_vary_headers(response, ["Accept-Language", "Cookie"])
        return response

    return login_not_required(localized_view)


@public_view
def render_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Render the 404 page: the staff's for a signed-in user, and otherwise the translated public one."""
    is_signed_in = hasattr(request, "user") and request.user.is_authenticated
    return render(request, "404.html" if is_signed_in else "reports/not_found.html", status=404)


@public_view
@require_safe
def set_preferences(request: HttpRequest) -> HttpResponse:
    """Store the `language` and `units` parameters in cookies, and redirect to the local URL in `next`."""
    next_url = request.GET.get("next", "")
    response = HttpResponseRedirect(
        next_url if next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, None) else "/report/"
    )
    choices = (
        ("language", settings.LANGUAGE_COOKIE_NAME, dict(settings.LANGUAGES)),
        ("units", UNITS_COOKIE, Units.values),
    )
    for name, cookie, allowed_values in choices:
        if request.GET.get(name) in allowed_values:
            response.set_cookie(cookie, request.GET[name], YEAR_SECONDS, samesite="Lax")
    return response
