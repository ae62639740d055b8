"""Forms for a tank's settings, for a site, a photo or a recording."""

from typing import Any

from django import forms

from ml.tank.site import TankSite
from webapp.site_pages.forms import SiteForm
from webapp.sites.form_fields import LensField, PointsField, set_lens_choices
from webapp.sites.models import Site
from webapp.submissions.forms import SetupForm
from webapp.submissions.models import Media, Submission

VIEWS = ("top", "front")


class TankFields(forms.Form):
    """The fields that a tank's site form and setup form share."""

    shape = forms.ChoiceField(choices=[("box", "Box"), ("cylinder", "Upright cylinder")])
    width_cm = forms.FloatField(label="Width or diameter, in cm", required=False)
    length_cm = forms.FloatField(label="Front to back, in cm", required=False)
    height_cm = forms.FloatField(label="Height, in cm", required=False)
    lens = LensField(label="Lens of photos")
    corners = PointsField(label="Corners in photos", required=False)
    water_cm = forms.FloatField(label="Water's depth, in cm", required=False, help_text="In recordings.")
    fish = forms.IntegerField(label="Number of fish", required=False, help_text="Empty, they are counted.")
    view = forms.ChoiceField(label="A single clip is from", choices=[("top", "Above"), ("front", "The front")])
    top_lens = LensField(label="Lens from above")
    top_corners = PointsField(label="Corners from above", required=False)
    front_lens = LensField(label="Lens from the front")
    front_corners = PointsField(label="Corners from the front", required=False)

    def build_tank_settings(self) -> dict[str, Any]:
        """Return the remaining fields' cleaned data, with `top_*` and `front_*` nested as in a site file."""
        settings: dict[str, Any] = {}
        for name in self.fields.keys() & TankFields.base_fields.keys():
            view, _, key = name.partition("_")
            target, key = (settings.setdefault(view, {}), key) if view in VIEWS else (settings, name)
            target[key] = None if self.cleaned_data[name] == [] else self.cleaned_data[name]
        return settings


def flatten_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with each nested view's keys added as form field names, such as `top_lens`."""
    return settings | {f"{view}_{key}": value for view in VIEWS for key, value in settings.get(view, {}).items()}


class TankSiteForm(TankFields, SiteForm):
    """Edits a tank site's settings, including its alarm thresholds."""

    window_s = forms.IntegerField(label="Window, in seconds", help_text="Features are worked out for each.")
    alarm_features = forms.IntegerField(
        label="Features for an alarm", help_text="That must leave the baseline at once."
    )
    alarm_after_s = forms.IntegerField(label="Seconds for an alarm", help_text="For which behaviour must be abnormal.")
    least_baseline_s = forms.IntegerField(
        label="Least baseline, in seconds", help_text="A short one gives false alarms."
    )
    change_description = "the tank or a camera"

    def __init__(self, site: Site, photo: Media | None, *args: Any) -> None:
        super().__init__(site, photo, *args)
        set_lens_choices(self, site.team)
        photo_setup = photo.submission.setup if photo and not site.pk else {}
        self.initial = flatten_settings(TankSite().model_dump() | dict(self.initial) | photo_setup)

    def build_settings(self) -> dict[str, Any]:
        """Return the tank's settings with its alarm thresholds."""
        alarm_fields = ("window_s", "alarm_features", "alarm_after_s", "least_baseline_s")
        return self.build_tank_settings() | {name: self.cleaned_data[name] for name in alarm_fields}


class TankSetupForm(TankFields, SetupForm):
    """The setup form for a tank, with only the fields that apply to a photo, one clip or two clips."""

    front_delay_s = forms.FloatField(
        label="Front clip starts later by, in s", required=False, help_text="Empty, it is found."
    )
    corner_instructions = {
        "corners": (
            "For a fixed camera or a basin: click the wall's top left, top right, bottom right and bottom "
            "left. On a cylinder, click where its two sides end. Leave them empty to have the vessel found."
        ),
        "top_corners": (
            "Click the corners of the water's surface: back left, back right, front right, front left. For a"
            " round tank, click a square drawn round it."
        ),
        "front_corners": (
            "Click the corners of the water on the front glass: the surface's left and right ends, then the "
            "floor's right and left."
        ),
    }

    def __init__(self, submission: Submission, data: Any = None) -> None:
        super().__init__(submission, data)
        self._media = list(submission.media.all())
        unused_fields = [
            "water_cm",
            "fish",
            "view",
            "front_delay_s",
            "top_lens",
            "top_corners",
            "front_lens",
            "front_corners",
        ]
        if len(self._media) > 1:
            unused_fields = ["lens", "corners", "view"]
        elif submission.is_recording:
            other_view = "top" if self.initial.get("view") == "front" else "front"
            unused_fields = ["lens", "corners", "front_delay_s", "view", f"{other_view}_lens", f"{other_view}_corners"]
        for name in unused_fields:
            del self.fields[name]

    def list_corner_fields(self) -> list[tuple[str, Media]]:
        return list(zip((name for name in self.fields if name.endswith("corners")), self._media, strict=True))

    def build_settings(self) -> dict[str, Any]:
        return self.build_tank_settings() | {
            name: self.cleaned_data[name] for name in ("front_delay_s",) if name in self.fields
        }

    def build_initial(self, settings: dict[str, Any]) -> dict[str, Any]:
        return flatten_settings(settings)

    def build_site_settings(self, merged: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
        """Keep the `stored` view where no corners were clicked, and omit the delay, which is one recording's."""
        provided = self.build_settings()
        preserved_views = {view: stored[view] for view in VIEWS if view in provided and not provided[view]["corners"]}
        return merged | preserved_views | {"front_delay_s": None}
