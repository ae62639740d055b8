"""The user, role and team models."""

from typing import Any, ClassVar

from axes.utils import reset as reset_lockout
from django.contrib.auth.models import AbstractUser
from django.contrib.auth.models import UserManager as DjangoUserManager
from django.db import models


class Team(models.Model):
    """A group of users who share sites and uploads."""

    name = models.CharField(max_length=150, unique=True)

    def __str__(self) -> str:
        return self.name


class Role(models.TextChoices):
    ANALYST = "analyst"  # works with their own team's uploads
    REVIEWER = "reviewer"  # also decides on citizens' reports
    ADMIN = "admin"  # also manages people and settings


class UserManager(DjangoUserManager["User"]):
    def create_superuser(self, *args: Any, **fields: Any) -> User:
        return super().create_superuser(*args, role=Role.ADMIN, **fields)


class User(AbstractUser):
    """An account with a role and a team."""

    role = models.CharField(max_length=16, choices=Role, default=Role.ANALYST)
    team = models.ForeignKey(
        Team,
        models.PROTECT,
        related_name="members",
        blank=True,
        help_text="Members see each other's uploads. Left empty, the person gets a team of their own.",
    )

    objects: ClassVar[UserManager] = UserManager()

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Derive the admin flags from `role`, create a team if needed, and clear lockouts on a new password."""
        self.is_staff = self.is_superuser = self.role == Role.ADMIN
        if not hasattr(self, "team"):
            self.team = _create_team(self.username)
        has_new_password = getattr(self, "_password", None) is not None  # Django's marker, cleared by save()
        super().save(*args, **kwargs)
        if has_new_password:
            reset_lockout(username=self.username)


def _create_team(name: str) -> Team:
    """Create a team called `name`, with a numeric suffix if that name is taken."""
    # Reusing an existing team with this name would expose its uploads to the new user.
    unique_name, suffix = name, 1
    while Team.objects.filter(name=unique_name).exists():
        suffix += 1
        unique_name = f"{name[:140]} {suffix}"
    return Team.objects.create(name=unique_name)
