"""Forms for printable marks, lens calibration and the ruler."""

import json
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from ml.optics.calibrate import MAX_PHOTOS, MIN_PHOTOS
from ml.optics.lens import Lens
from ml.plane.aruco import MARKERS_PER_SIDE_CHOICES
from webapp.sites.form_fields import GridField, PointsField

_MAX_LENS_FILE_BYTES = 10_000


class MarksForm(forms.Form):
    """The layout of the printed marks."""

    per_side = forms.TypedChoiceField(
        label="Marks", coerce=int, choices=[(n, f"{n} by {n}") for n in MARKERS_PER_SIDE_CHOICES]
    )
    side_cm = forms.FloatField(label="A mark's side, in cm", min_value=1, max_value=14)
    width_cm = forms.FloatField(label="The area's width, in cm", min_value=0.01)
    height_cm = forms.FloatField(label="Its height, in cm", min_value=0.01)


class _MultipleFileInput(forms.FileInput):
    """A file input that accepts several files."""

    allow_multiple_selected = True


class CalibrationForm(forms.Form):
    """Accepts either photos of a chessboard or one lens file."""

    name = forms.CharField(max_length=200, help_text="The camera, and its zoom or mode.")
    board = GridField(initial="9x6", required=False, help_text="The corners where four squares meet, across and down.")
    photos = forms.Field(
        label="Photos of the board, or a lens file", widget=_MultipleFileInput({"accept": "image/*,.heic,.heif,.json"})
    )

    def clean(self) -> None:
        """Parse a single JSON upload into `self.lens`. For photos, validate their count and require `board`."""
        files: list[UploadedFile[Any]] = self.cleaned_data.get("photos", [])
        self.lens = None
        if len(files) == 1 and (files[0].name or "").lower().endswith(".json"):
            try:
                self.lens = Lens.model_validate(json.loads(files[0].read(_MAX_LENS_FILE_BYTES)))
            except ValueError:
                self.add_error("photos", "This is not a lens file, as `calibrate` writes them.")
        elif files and not MIN_PHOTOS <= len(files) <= MAX_PHOTOS:
            self.add_error("photos", f"Choose {MIN_PHOTOS} to {MAX_PHOTOS} photos. 10 to 20 are best.")
        elif not self.errors and not self.cleaned_data["board"]:
            self.add_error("board", "Say how many inner corners the board has.")


class RulerForm(forms.Form):
    """The ruler's endpoints: `pixels` in photo coordinates, `places` in plane coordinates (cm)."""

    pixels = PointsField(required=False)
    places = PointsField(required=False)
