"""Admin pages for users and teams."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import NestedObjects
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group
from django.db import DEFAULT_DB_ALIAS, transaction
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.utils.text import capfirst

from webapp.accounts.forms import AdminPasswordChangeForm, UserChangeForm
from webapp.accounts.last_admin import LAST_ADMIN_ERROR, includes_every_admin
from webapp.accounts.models import Team, User

# The objects to delete, their counts by model, the missing permissions, and the objects that prevent deletion.
type DeletionSummary = tuple[list[Any], dict[str, int], set[str], list[str]]

admin.site.unregister(Group)  # roles take the place of groups


class RedactedDeletionAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Delete pages name only the types of related objects, because an admin may not see other teams' data."""

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> DeletionSummary:
        """Return the deletion summary, with related objects replaced by their model names."""
        selected = list(objs)
        collector = NestedObjects(using=DEFAULT_DB_ALIAS, origin=objs)
        collector.collect(selected)
        collected_models: Iterable[Any] = collector.model_objs  # django-stubs mistypes the keys as str
        cascaded_types = _list_model_names(set(collected_models) - {self.model})
        protected_types = _list_model_names(map(type, collector.protected))
        counts = {str(self.opts.verbose_name_plural): len(selected)}
        return [*map(str, selected), *cascaded_types], counts, set(), protected_types


def _list_model_names(models: Iterable[type[Model]]) -> list[str]:
    return sorted({capfirst(str(model._meta.verbose_name_plural)) for model in models})


admin.site.register(Team, RedactedDeletionAdmin)


@admin.register(User)
class UserAdmin(RedactedDeletionAdmin, DjangoUserAdmin):  # type: ignore[type-arg]
    """The user admin, which refuses to delete the last active admin."""

    form = UserChangeForm
    change_password_form = AdminPasswordChangeForm
    list_display = ["username", "email", "role", "team", "is_active"]
    list_filter = ["role", "team", "is_active"]
    fieldsets = [(None, {"fields": ["username", "password", "email", "role", "team", "is_active"]})]
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "email", "role", "team"]})]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> DeletionSummary:
        deleted, counts, missing_permissions, protected = super().get_deleted_objects(objs, request)
        return deleted, counts, missing_permissions, [LAST_ADMIN_ERROR] if includes_every_admin(objs) else protected

    def response_action(self, *args: Any, **kwargs: Any) -> HttpResponse | None:
        """Check and delete in one transaction, as Django does for a single object."""
        with transaction.atomic():
            return super().response_action(*args, **kwargs)
