"""The API token model."""

import hashlib

from django.db import models

from webapp.accounts.models import User


def hash_secret(secret: str) -> str:
    """Return the SHA-256 hex digest of `secret`."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Token(models.Model):
    """An API token. Only the digest of its secret is stored.

    It has its owner's permissions, unless `site` is set: a camera token can only post photos to that site.
    """

    owner = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    # Set for camera tokens.
    site = models.ForeignKey("sites.Site", models.CASCADE, null=True, blank=True, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name
