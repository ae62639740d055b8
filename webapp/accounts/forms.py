"""The admin site's user forms."""

from typing import Any

from django.contrib.auth import forms as auth_forms
from django.core.exceptions import ValidationError

from webapp.accounts.last_admin import LAST_ADMIN_ERROR, includes_every_admin
from webapp.accounts.models import Role


class UserChangeForm(auth_forms.UserChangeForm):  # type: ignore[type-arg]
    """A user form that refuses to demote or deactivate the last active admin."""

    def clean(self) -> dict[str, Any] | None:
        is_active_admin = self.cleaned_data.get("role") == Role.ADMIN and self.cleaned_data.get("is_active")
        if not is_active_admin and includes_every_admin([self.instance]):
            raise ValidationError(LAST_ADMIN_ERROR)
        return super().clean()


class AdminPasswordChangeForm(auth_forms.AdminPasswordChangeForm):  # type: ignore[type-arg]
    """A password form that refuses to disable the last active admin's password."""

    def clean(self) -> dict[str, Any] | None:
        if self.cleaned_data.get("usable_password") == "false" and includes_every_admin([self.user]):
            raise ValidationError({"usable_password": LAST_ADMIN_ERROR})
        return super().clean()
