"""Fixed-window rate limits, counted in the database."""

import math
from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from webapp.core.models import RateLimitCounter

MAX_CLOCK_SKEW = timedelta(seconds=1)  # between web servers


class RateLimitError(Exception):
    """A rate limit was exceeded. The client may retry after `retry_after_seconds`."""

    def __init__(self, retry_after_seconds: int) -> None:
        self.retry_after_seconds = retry_after_seconds


@transaction.atomic
def enforce_rate_limit(client_key: str, weight: int, limit: int, window: timedelta) -> None:
    """Add `weight` to the counter of `client_key`, or raise RateLimitError if it has reached `limit` in `window`."""
    key_hash = salted_hmac("rate limit", client_key, algorithm="sha256").hexdigest()
    counter, _ = RateLimitCounter.objects.select_for_update().get_or_create(
        key_hash=key_hash, defaults={"expires_at": timezone.now() + window}
    )
    now = timezone.now()  # after the row lock, so that no concurrent request has opened a later window
    # A window that ends more than `window` from now was opened before the clock stepped back.
    if not now < counter.expires_at <= now + window + MAX_CLOCK_SKEW:
        counter.expires_at, counter.count = now + window, 0
    if counter.count >= limit:
        raise RateLimitError(math.ceil((counter.expires_at - now).total_seconds()))
    counter.count += weight
    counter.save()


def delete_expired_counters() -> None:
    """Delete the rate limit counters whose window has ended."""
    RateLimitCounter.objects.filter(expires_at__lt=timezone.now()).delete()
