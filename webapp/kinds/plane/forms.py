"""Forms for a plane's settings, for a site or for one photo."""

import uuid
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from django import forms
from django.core.files.storage import default_storage

from ml.errors import BadInputError
from ml.networks.box_detector_metadata import BoxDetectorMetadata
from webapp.accounts.models import User
from webapp.site_pages.forms import SiteForm
from webapp.sites.form_fields import GridField, LensField, PointsField, set_lens_choices
from webapp.sites.models import Site
from webapp.submissions.forms import SetupForm
from webapp.submissions.models import Media

_MAX_DETECTOR_BYTES = 20 * 1024**2
_MARK_CHOICES = [
    ("", "Whichever it finds"),
    ("printed", "Printed marks"),
    ("chessboard", "A chessboard"),
    ("sheet", "A sheet's edges"),
    ("detector", "The detector's marks"),
]


class PlaneFields(forms.Form):
    """The fields that a plane's site form and setup form share."""

    width_cm = forms.FloatField(label="Width, in cm", help_text="Between the marks' middles, or of the sheet.")
    height_cm = forms.FloatField(label="Height, in cm")
    marks = forms.ChoiceField(label="Corners are found by", choices=_MARK_CHOICES, required=False)
    grid = GridField(required=False, help_text="Such as 9x6, for a chessboard or more than four clicked marks.")
    lens = LensField()
    object_height_cm = forms.FloatField(
        label="Objects' height, in cm", required=False, help_text="If they are not flat."
    )
    smallest_cm = forms.FloatField(label="Smallest object, in cm", required=False)
    corners = PointsField(required=False, help_text="Empty, they are found in each photo.")
    points = PointsField(label="Points to place", required=False)

    def build_plane_settings(self) -> dict[str, Any]:
        """Return these fields' cleaned data in the site file's format."""
        values = {name: self.cleaned_data[name] for name in PlaneFields.base_fields}
        return (
            values
            | {name: values[name] or None for name in ("marks", "grid")}
            | {"object_height_cm": values["object_height_cm"] or 0}
        )


class PlaneSiteForm(PlaneFields, SiteForm):
    """Edits a plane site's settings, including its optional object detector."""

    detector = forms.FileField(
        required=False, help_text="From `train plane-objects`, to name objects or find your own marks."
    )
    no_detector = forms.BooleanField(label="Remove the detector", required=False)
    change_description = "the area or the camera"

    def __init__(self, site: Site, photo: Media | None, *args: Any) -> None:
        super().__init__(site, photo, *args)
        set_lens_choices(self, site.team)
        self.initial = {**self.initial, "detector": None}
        if photo and not site.pk:
            self.initial = {**self.initial, **photo.submission.setup, "corners": [], "points": []}
        if not self.current_settings.get("detector"):
            del self.fields["no_detector"]
        self._stored_name = f"detectors/{uuid.uuid4()}.safetensors"

    def clean_detector(self) -> Any:
        """Return the uploaded detector file after validating its metadata."""
        if upload := self.cleaned_data["detector"]:
            with NamedTemporaryFile() as temporary_file:
                temporary_file.write(upload.read(_MAX_DETECTOR_BYTES))
                temporary_file.flush()
                try:
                    BoxDetectorMetadata.from_weights_file(Path(temporary_file.name))
                except BadInputError as error:
                    raise forms.ValidationError(str(error)) from error
        return upload

    def build_settings(self) -> dict[str, Any]:
        """Return the plane's settings, with the storage name of the uploaded or existing detector."""
        existing_detector = None if self.cleaned_data.get("no_detector") else self.current_settings.get("detector")
        return self.build_plane_settings() | {
            "detector": self._stored_name if self.cleaned_data["detector"] else existing_detector
        }

    def save_site_version(self, author: User) -> None:
        """Store the uploaded detector, if any, and then save the site."""
        if upload := self.cleaned_data["detector"]:
            default_storage.save(self._stored_name, upload)
        super().save_site_version(author)


class PlaneSetupForm(PlaneFields, SetupForm):
    """The setup form for a photo of a plane."""

    corner_instructions = {
        "corners": (
            "Click the corner that is the origin, then the one along the width, and so on round; or a grid's"
            " marks row by row. Leave them empty to have them found."
        )
    }

    def build_settings(self) -> dict[str, Any]:
        return self.build_plane_settings()
