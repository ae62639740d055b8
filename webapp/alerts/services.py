"""Saves and tests alert rules, for both the web form and the API."""

from datetime import timedelta

from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from webapp.accounts.models import Team
from webapp.alerts.evaluation import raise_alert
from webapp.alerts.models import Alert, Rule

_CONDITION_FIELDS = ("watch", "site", "quantity", "threshold", "hours", "area", "active")
_REPEAT_WINDOW = timedelta(seconds=5)


@transaction.atomic
def save_rule(rule: Rule) -> None:
    """Save `rule`. If its condition changed, end its open alerts so that they do not suppress new ones."""
    condition_query = Rule.objects.filter(pk=rule.pk).values_list(*_CONDITION_FIELDS)
    old_condition = condition_query.first() if rule.pk else None
    rule.has_failed = False
    rule.save()
    if old_condition and old_condition != condition_query.first():
        rule.alerts.filter(ended_at=None).update(ended_at=Now())


@transaction.atomic
def save_submitted_rule(rule: Rule, *, with_test: bool) -> Rule:
    """Save `rule` from its form and return the stored rule. A repeated submission adds no second rule or test."""
    Team.objects.select_for_update(no_key=True).get(pk=rule.team_id)
    fields = {name: getattr(rule, name) for name in ("name", "webhook", "emails", *_CONDITION_FIELDS)}
    duplicate = None if rule.pk else rule.team.rules.filter(**fields).first()
    is_unchanged = bool(duplicate) or Rule.objects.filter(pk=rule.pk, **fields).exists()
    if duplicate:
        duplicate.author, rule = rule.author, duplicate
    save_rule(rule)
    now = timezone.now()
    recent_tests = rule.alerts.filter(message__type="test", raised_at__range=(now - _REPEAT_WINDOW, now))
    if with_test and not (is_unchanged and recent_tests.exists()):
        send_test_alert(rule)
    return rule


def send_test_alert(rule: Rule) -> Alert:
    """Queue a test alert to the rule's recipients, and return it."""
    return raise_alert(rule, "This is a test. Nothing is wrong.", rule.site, is_test=True)
