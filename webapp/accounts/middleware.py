"""Requires authentication for every view that is not marked as public."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    """Redirects anonymous requests to the sign-in page, and makes htmx reload the page instead."""

    def process_view(
        self, request: HttpRequest, view_func: Callable[..., HttpResponseBase], view_args: Any, view_kwargs: Any
    ) -> HttpResponseBase | None:
        """Return None if the view may run, else a redirect to the sign-in page, or a 401 for an htmx request."""
        redirect = super().process_view(request, view_func, view_args, view_kwargs)
        if redirect and request.headers.get("HX-Request"):
            # htmx would follow the redirect and swap the sign-in page into the current page.
            return HttpResponse(status=401, headers={"HX-Refresh": "true"})
        return redirect
