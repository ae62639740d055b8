"""The alert list and the rule editor."""

import re
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from webapp.accounts.models import Role, User
from webapp.alerts.diagnostics import get_rule_warnings, get_unknown_level_error
from webapp.alerts.models import REQUIRED_FIELDS, Alert, AlertQuantity, AlertType, Rule
from webapp.alerts.services import save_submitted_rule
from webapp.core.kind_registry import list_site_kinds
from webapp.maps.filters import MAX_POLYGON_VERTICES, CoordinatesField
from webapp.submissions.permissions import get_current_user

PAGE_SIZE = 30
_LEVEL_FIELD_LABELS = {"site": "Site", "quantity": "Watch"}
# Each alert type's explanation, and the labels of the condition fields that it uses.
_FORM_TEXT_BY_ALERT_TYPE: dict[str, tuple[str, dict[str, str]]] = {
    AlertType.FLOOD: (
        "It is sent for each location, and again when the water there is markedly deeper, before anyone has reviewed "
        "the report. A reporter's estimate counts too.",
        {"threshold": "Deeper than, in cm", "area": ""},
    ),
    AlertType.ABOVE: (
        "It is sent when the newest reading is over the limit.",
        _LEVEL_FIELD_LABELS | {"threshold": "Above, in the site's unit"},
    ),
    AlertType.BELOW: (
        "It is sent when the newest reading is under the limit.",
        _LEVEL_FIELD_LABELS | {"threshold": "Below, in the site's unit"},
    ),
    AlertType.RISE: (
        "It compares the newest reading with the lowest in the hours before it.",
        _LEVEL_FIELD_LABELS | {"threshold": "Rises by, in the site's unit", "hours": "Within, in hours"},
    ),
    AlertType.LEAK: (
        "With no limit, it is sent when a meter counts twice its usual, or never stands still for a day and a night.",
        {"site": "Meter", "threshold": "Limit for a day's use, if any"},
    ),
    AlertType.FISH: ("It is sent when a new recording raises its tank's alarm.", {"site": "Tank"}),
    AlertType.SILENT: ("It is sent when no new photo has arrived.", {"site": "Site", "hours": "For, in hours"}),
}


class EmailsField(forms.CharField):
    """A text field that holds a list of addresses, separated by commas, semicolons or whitespace."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return re.findall(r"[^\s,;]+", super().clean(value))


class RuleForm(forms.ModelForm):  # type: ignore[type-arg]
    """The form for a rule, with only the condition fields that its alert type uses."""

    area = CoordinatesField(3, MAX_POLYGON_VERTICES, f"An area is 3 to {MAX_POLYGON_VERTICES} corners.")
    emails = EmailsField(label="E-mail to", required=False, help_text="Addresses, with commas between them.")

    class Meta:
        model = Rule
        fields = ["name", "site", "quantity", "threshold", "hours", "area", "emails", "webhook", "active"]
        labels = {"active": "Switched on"}
        help_texts = {"webhook": "An address that is sent each alert as signed JSON."}

    def __init__(self, rule: Rule, data: Any, site: str | None) -> None:
        corners = ",".join(str(degrees) for corner in rule.area for degrees in corner)
        super().__init__(data, instance=rule, initial={"area": corners, "site": rule.site_id or site}, label_suffix="")
        self.explanation, labels = _FORM_TEXT_BY_ALERT_TYPE[rule.watch]
        site_field = cast(Any, self.fields["site"])
        site_field.queryset = rule.team.sites.filter(kind__in=list_site_kinds(rule.watch)).order_by("name")
        site_field.empty_label = "Choose one" if "site" in REQUIRED_FIELDS[rule.watch] else "All of them"
        for name in ("site", "quantity", "threshold", "hours", "area"):
            if name in labels:
                self.fields[name].label = labels[name]
            else:
                del self.fields[name]

    def clean(self) -> None:
        """Reject an active level rule for a site whose absolute level cannot be determined."""
        super().clean()
        site, is_active = self.cleaned_data.get("site"), self.cleaned_data.get("active")
        if site and is_active and (error := get_unknown_level_error(self.instance.watch, site)):
            self.add_error("site", error)


def get_visible_rule(request: HttpRequest, pk: int) -> Rule:
    """Return the rule `pk` if the signed-in user may see it. Raise Http404 otherwise."""
    return get_object_or_404(Rule.objects.filter_visible_to(get_current_user(request)), pk=pk)


def get_visible_alerts(user: User) -> QuerySet[Alert]:
    """Return the alerts of the rules that `user` may see."""
    return Alert.objects.filter(rule__in=Rule.objects.filter_visible_to(user)).prefetch_related("deliveries")


@require_safe
def list_alerts(request: HttpRequest) -> HttpResponse:
    """Render a page of alerts, and the user's rules with their warnings."""
    user = get_current_user(request)
    alerts = get_visible_alerts(user).select_related("rule", "site", "submission__report").order_by("-raised_at")
    page = Paginator(alerts, PAGE_SIZE).get_page(request.GET.get("page"))
    alert_types = [choice for choice in AlertType.choices if choice[0] != AlertType.FLOOD or user.role != Role.ANALYST]
    rules = Rule.objects.filter_visible_to(user).prefetch_related("site__versions").order_by("name")
    warnings = get_rule_warnings(rules)
    rows = [(rule, _get_threshold_unit(rule), warnings.get(rule.pk)) for rule in rules]
    return render(request, "alerts/list.html", {"page": page, "rules": rows, "alert_types": alert_types})


def _get_threshold_unit(rule: Rule) -> str:
    """Return the unit of `rule.threshold`, or an empty string if the rule's site states none."""
    if rule.watch == AlertType.FLOOD:
        return "cm"
    if rule.site and rule.site.plugin.level_range:
        return rule.site.plugin.level_range[2]
    periods = rule.site.list_periods() if rule.site else []
    settings = periods[-1].settings if periods else {}
    source = settings.get("rating") or {} if rule.quantity == AlertQuantity.DISCHARGE else settings
    return str(source.get("unit", ""))


@require_http_methods(["GET", "HEAD", "POST"])
def edit_rule(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Render the rule form, or save, test or delete the rule. Without `pk`, create a rule."""
    user = get_current_user(request)
    if pk and "delete" in request.POST:  # also when a first click has deleted it already
        Rule.objects.filter_visible_to(user).filter(pk=pk).delete()
        return redirect("alerts")
    rule = (
        get_visible_rule(request, pk) if pk else Rule(team=user.team, watch=request.GET.get("watch", AlertType.ABOVE))
    )
    if rule.watch not in AlertType.values:
        raise Http404
    rule.author = user
    form = RuleForm(rule, request.POST if request.method == "POST" else None, request.GET.get("site"))
    if not form.is_valid():
        warnings = None if form.errors else get_rule_warnings(Rule.objects.filter(pk=rule.pk)).get(rule.pk)
        context = {"rule": rule, "form": form, "max_vertex_count": MAX_POLYGON_VERTICES, "warnings": warnings}
        return render(request, "alerts/rule.html", context, status=422 if form.errors else 200)
    rule = save_submitted_rule(rule, with_test="test" in request.POST)
    messages.success(request, "Saved. The webhook's secret is on the rule's page." if rule.webhook else "Saved.")
    return redirect("alerts")
