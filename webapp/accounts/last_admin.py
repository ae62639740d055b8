"""Keeps at least one active admin, without whom nobody could manage people or settings."""

from collections.abc import Iterable

from django.db import transaction

from webapp.accounts.models import Role, User

LAST_ADMIN_ERROR = "No active admin would be left. Make someone else an admin first."


@transaction.atomic
def includes_every_admin(users: Iterable[User]) -> bool:
    """Return whether `users` includes all active admins, as stored.

    Their rows stay locked until the caller's transaction ends, so two admins cannot remove each other concurrently.
    """
    admins = User.objects.select_for_update().filter(role=Role.ADMIN, is_active=True).order_by("pk")
    admin_ids = set(admins.values_list("pk", flat=True))
    return bool(admin_ids) and admin_ids <= {user.pk for user in users}
