"""The base class of append-only models, and the rate limit counter."""

from typing import Any

from django.db import models


class AppendOnly(models.Model):
    """A model whose rows cannot be updated by `save`. A later row supersedes an earlier one."""

    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError(f"A {self._meta.verbose_name} is never changed. Add another.")
        super().save(*args, **kwargs)


class RateLimitCounter(models.Model):
    """A rate limit counter for one client. It identifies no device, address or account."""

    key_hash = models.CharField(max_length=64, primary_key=True)  # the HMAC of the client key
    expires_at = models.DateTimeField(db_index=True)  # the end of the current window
    count = models.IntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.count} until {self.expires_at}"
