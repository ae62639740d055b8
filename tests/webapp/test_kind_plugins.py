"""The kind plugins, and the `reading_saved` signal."""

from dataclasses import replace
from typing import Literal

import pytest
from django import forms
from django.db import transaction
from django.template.loader import get_template

from ml.kinds import KINDS, UNKNOWN_KIND
from ml.measurement import SiteSettings
from tests.factories.sites import create_reading, create_site, format_hours_ago
from webapp.alerts.models import AlertType
from webapp.core.kind_registry import KindLabels, KindPlugin, ManualLimits, get_plugin, get_plugins, list_site_kinds
from webapp.site_pages.forms import SiteForm
from webapp.submissions.models import Reading
from webapp.submissions.readings import reading_saved, save_reading


def test_registries_have_the_same_kinds():
    from ml.training.registry import TRAINING_KINDS  # loads PyTorch, which collecting the web tests must not do

    assert list(get_plugins()) == list(KINDS) == list(TRAINING_KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_kind_has_its_templates(kind):
    plugin = get_plugin(kind)
    names = [f"submissions/{kind}/details.html", plugin.interval_template, plugin.table_cell_template]
    if plugin.site_form:
        names += [f"sites/{kind}/fields.html", f"sites/{kind}/site.html"]
    for name in filter(None, names):
        assert get_template(name).origin.template_name == name


def test_undetected_kind_has_the_unknown_plugin():
    assert get_plugin("").name == get_plugin(UNKNOWN_KIND).name == UNKNOWN_KIND


def test_alert_types_apply_to_the_expected_site_kinds():
    level_kinds = ("gauge", "meter", "tank")
    assert {alert_type: list_site_kinds(alert_type) for alert_type in AlertType.values} == {
        "flood": (),
        "above": level_kinds,
        "below": level_kinds,
        "rise": level_kinds,
        "leak": ("meter",),
        "fish": ("tank",),
        "silent": ("gauge", "meter", "plane", "tank"),
    }


class SnowSite(SiteSettings, frozen=True):
    kind: Literal["snow"] = "snow"
    pole_cm: float


class SnowSiteForm(SiteForm):
    pole_cm = forms.FloatField()
    change_description = "the pole"

    def build_settings(self):
        return {"pole_cm": self.cleaned_data["pole_cm"]}


class SnowPlugin(KindPlugin):
    name = "snow"
    labels = KindLabels("A snow pole", "Snow depth", "No depth", 0, "Reading the pole.", {})
    manual_limits = ManualLimits(("cm",), 0, 1000)
    site_form = SnowSiteForm
    alert_types = (AlertType.RISE,)


def test_new_kind_needs_only_its_registry_entries_and_templates(analyst_client, monkeypatch, settings, tmp_path):
    monkeypatch.setitem(KINDS, "snow", replace(KINDS["gauge"], site_class=SnowSite))
    monkeypatch.setitem(get_plugins(), "snow", SnowPlugin())
    template_directory = tmp_path / "templates" / "sites" / "snow"
    template_directory.mkdir(parents=True)
    (template_directory / "fields.html").write_text("")
    (template_directory / "site.html").write_text("Pole of {{ version.settings.pole_cm }} cm")
    [engine] = settings.TEMPLATES
    settings.TEMPLATES = [engine | {"DIRS": [*engine["DIRS"], tmp_path / "templates"]}]

    assert "New snow site" in analyst_client.get("/sites/").text
    page = analyst_client.post("/sites/new/?kind=snow", {"name": "Summit", "pole_cm": 250}, follow=True).text
    assert "Pole of 250.0 cm" in page
    assert "watch=rise" in page
    assert "Summit" in analyst_client.get("/alerts/rules/new/?watch=rise").text
    assert "Summit" not in analyst_client.get("/alerts/rules/new/?watch=above").text


def test_exception_in_a_reading_saved_receiver_rolls_back_the_save(analyst_client):
    create_reading(analyst_client, create_site(analyst_client), 0.5, format_hours_ago(1))
    reading = Reading.objects.get()
    reading.submission.latitude = 40

    def raise_error(reading, **_):
        raise RuntimeError(Reading.objects.get(pk=reading.pk).latitude)

    reading_saved.connect(raise_error)
    try:
        with pytest.raises(RuntimeError, match="40"), transaction.atomic():
            save_reading(reading)
    finally:
        reading_saved.disconnect(raise_error)
    assert Reading.objects.get().latitude is None
