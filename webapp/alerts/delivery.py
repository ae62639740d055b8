"""Sends due deliveries, and retries them for about a day. Delivery is at least once, with a stable message ID."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from functools import partial
from http.client import HTTPException
from itertools import count, takewhile

from django.db.models import Max, Q, QuerySet
from django.db.models.functions import Coalesce, Now
from django.utils import timezone

from ml.errors import BadInputError
from webapp.alerts import webhook
from webapp.alerts.emails import compose_email
from webapp.alerts.failures import describe_failure
from webapp.alerts.models import Alert, AlertType, Delivery

logger = logging.getLogger(__name__)

DELIVERY_INTERVAL_SECONDS = 1
MAX_ATTEMPTS = 30
INITIAL_RETRY_DELAY, MAX_RETRY_DELAY = timedelta(seconds=30), timedelta(hours=1)
DIGEST_INTERVAL = timedelta(seconds=30)  # the minimum between one flood rule's e-mails to one address
MAX_DIGEST_SIZE = 200
# Each channel has its own threads, so e-mail never waits for a webhook, and no single URL can occupy them all.
MAX_CONCURRENT_EMAILS, MAX_CONCURRENT_WEBHOOKS, MAX_CONCURRENT_PER_URL = 8, 64, 4
_POLL_SECONDS = 0.25
_CLOCK_TOLERANCE = timedelta(seconds=5)

type Message = list[Delivery]  # one delivery, or the several that an e-mail digest combines


def create_deliveries(alert: Alert) -> None:
    """Queue `alert` for each recipient. A flood e-mail that closely follows another waits to join a digest."""
    rule, now = alert.rule, timezone.now()
    due_times: dict[str, datetime | Now] = dict.fromkeys([*rule.emails, *([""] if rule.webhook else [])], Now())
    if alert.message["type"] == AlertType.FLOOD and rule.emails:
        earlier = Delivery.objects.filter(alert__rule=rule, alert__latitude__isnull=False)  # not tests
        earlier = earlier.filter(email__in=rule.emails, alert__raised_at__range=(now - 2 * DIGEST_INTERVAL, now))
        for email, queued_for, last_sent_at in earlier.values_list("email").annotate(
            queued_for=Max("due_at", filter=Q(attempts=0)),
            last_sent_at=Max(Coalesce("sent_at", "alert__raised_at")),
        ):
            due_times[email] = queued_for or min(last_sent_at, now) + DIGEST_INTERVAL
    Delivery.objects.bulk_create(Delivery(alert=alert, email=email, due_at=due) for email, due in due_times.items())


def send_due_deliveries() -> None:
    """Send until nothing is due or in progress. What becomes due meanwhile does not wait for slow receivers."""
    in_progress: dict[Future[object], Message] = {}
    with ThreadPoolExecutor(MAX_CONCURRENT_EMAILS + MAX_CONCURRENT_WEBHOOKS) as pool:
        while True:
            for claim_message in (_claim_email, _claim_webhook):
                while message := claim_message(in_progress.values()):
                    try:
                        in_progress[pool.submit(_prepare_sender(message))] = message
                    except Exception as error:  # one unusable message must not stop the others
                        _record_attempt(message, error)
            if not in_progress:
                return
            for future in wait(in_progress, _POLL_SECONDS, FIRST_COMPLETED).done:
                _record_attempt(in_progress.pop(future), future.exception())


def _claim_email(in_progress: Collection[Message]) -> Message:
    """Claim and return the next due e-mail or flood digest. It is empty if none is due or no slot is free."""
    if sum(bool(message[0].email) for message in in_progress) >= MAX_CONCURRENT_EMAILS:
        return []
    due = _get_due_deliveries(in_progress).exclude(email="")
    while first := due.first():
        candidates = [first]
        if first.alert.message["type"] == AlertType.FLOOD:
            same_rule = due.filter(email=first.email, alert__rule=first.alert.rule_id)
            candidates = list(same_rule.filter(alert__message__type=AlertType.FLOOD.value)[:MAX_DIGEST_SIZE])
        if claimed := [delivery for delivery in candidates if _claim_delivery(delivery)]:
            return claimed
    return []


def _claim_webhook(in_progress: Collection[Message]) -> Message:
    """Claim and return the next due webhook delivery within the concurrency limits, or an empty list."""
    url_counts = Counter(message[0].alert.rule.webhook for message in in_progress if not message[0].email)
    if url_counts.total() >= MAX_CONCURRENT_WEBHOOKS:
        return []
    busy_urls = [url for url, request_count in url_counts.items() if request_count >= MAX_CONCURRENT_PER_URL]
    due = _get_due_deliveries(in_progress).filter(email="").exclude(alert__rule__webhook__in=busy_urls)
    while delivery := due.first():
        if _claim_delivery(delivery):
            return [delivery]
    return []


def _get_due_deliveries(in_progress: Collection[Message]) -> QuerySet[Delivery]:
    """Return the due deliveries that are not `in_progress`, with first attempts before retries."""
    # A due time that is further ahead than its delay allows was set before the clock stepped back.
    is_due = Q(due_at__lte=Now()) | Q(due_at__gt=Now() + MAX_RETRY_DELAY + _CLOCK_TOLERANCE)
    is_due |= Q(attempts=0, due_at__gt=Now() + DIGEST_INTERVAL + _CLOCK_TOLERANCE)
    for attempt in takewhile(lambda attempt: _get_retry_delay(attempt) < MAX_RETRY_DELAY, count(1)):
        is_due |= Q(attempts=attempt, due_at__gt=Now() + _get_retry_delay(attempt) + _CLOCK_TOLERANCE)
    due = Delivery.objects.filter(is_due, due_at__isnull=False, sent_at=None)
    due = due.exclude(pk__in=[delivery.pk for message in in_progress for delivery in message])
    return due.select_related("alert__rule", "alert__site").order_by("attempts", "due_at", "pk")


def _claim_delivery(delivery: Delivery) -> bool:
    """Claim `delivery` by compare-and-swap, and return whether that succeeded.

    The retry is scheduled before sending, so an interrupted attempt needs no recovery.
    """
    unclaimed = Delivery.objects.filter(pk=delivery.pk, attempts=delivery.attempts, sent_at=None)
    delivery.attempts += 1
    return bool(unclaimed.update(attempts=delivery.attempts, due_at=Now() + _get_retry_delay(delivery.attempts)))


def _get_retry_delay(attempt: int) -> timedelta:
    """Return the exponential backoff that follows `attempt`, which counts from 1."""
    return min(INITIAL_RETRY_DELAY * (1 << min(attempt - 1, 10)), MAX_RETRY_DELAY)


def _prepare_sender(message: Message) -> Callable[[], object]:
    """Return a function that sends `message` without using the database."""
    alert, rule = message[0].alert, message[0].alert.rule
    if message[0].email:
        return compose_email(message).send
    if not rule.webhook:
        raise BadInputError("The rule no longer has a webhook.")
    return partial(webhook.post_webhook, rule.webhook, rule.secret, str(alert.pk), json.dumps(alert.message).encode())


def _record_attempt(message: Message, error: BaseException | None) -> None:
    """Mark `message` as sent if `error` is None. Otherwise store the failure, and stop after MAX_ATTEMPTS."""
    rows, first = Delivery.objects.filter(pk__in=[delivery.pk for delivery in message]), message[0]
    if error is None:
        rows.update(sent_at=Now(), due_at=None, failure="")
        return
    failure = describe_failure(error, is_email=bool(first.email))
    traceback = None if isinstance(error, OSError | HTTPException | BadInputError) else error
    logger.warning(
        "Attempt %d at sending alert %s failed: %s", first.attempts, first.alert_id, failure, exc_info=traceback
    )
    rows.update(failure=failure)
    rows.filter(attempts__gte=MAX_ATTEMPTS).update(due_at=None)
