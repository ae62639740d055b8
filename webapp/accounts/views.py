"""Password reset by an e-mailed link."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import views as auth
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse_lazy

from webapp.accounts.mail_check import is_mail_server_available
from webapp.core.absolute_urls import get_root_url
from webapp.core.rate_limit import RateLimitError, enforce_rate_limit

MAX_RESET_LINKS_PER_HOUR = 3
MAIL_UNAVAILABLE_MESSAGE = "The mail server is unavailable, so no link was sent. Try again later, or ask an admin."


class ResetView(auth.PasswordResetView):
    """The form that requests a password reset link."""

    template_name = "registration/reset.html"
    email_template_name = "registration/reset_email.txt"
    subject_template_name = "registration/reset_subject.txt"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(can_email=settings.CAN_EMAIL, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        """Send a reset link, subject to a rate limit per address. Return 503 if the mail server is unavailable."""
        if not settings.CAN_EMAIL:
            return self.form_invalid(form)
        if not is_mail_server_available():
            form.add_error(None, MAIL_UNAVAILABLE_MESSAGE)
            return self.render_to_response(self.get_context_data(form=form), status=503)
        self.extra_email_context = {"root_url": get_root_url(self.request)}
        self.success_url = reverse_lazy("login")
        # The response is identical for unknown and rate-limited addresses, to prevent account enumeration.
        messages.success(
            self.request, "If an account has that address, a link is on its way. It works for three hours."
        )
        with suppress(RateLimitError):
            enforce_rate_limit(
                f"reset {form.cleaned_data['email'].casefold()}", 1, MAX_RESET_LINKS_PER_HOUR, timedelta(hours=1)
            )
            super().form_valid(form)
        return redirect("login")


class NewPasswordView(auth.PasswordResetConfirmView):
    """The form that sets a new password from a reset link."""

    template_name = "registration/new_password.html"
    success_url = reverse_lazy("login")

    def form_valid(self, form: Any) -> HttpResponse:
        messages.success(self.request, "Your password is set. Sign in with it.")
        return super().form_valid(form)
