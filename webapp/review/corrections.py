"""Turns dragged handles, a selected vehicle or a typed value into a measurement. No inference runs."""

from dataclasses import dataclass
from typing import Annotated, Any

from django import forms
from pydantic import Field, TypeAdapter, ValidationError

from ml.errors import BadInputError
from ml.flood.schema import FloodObservation
from ml.flood.vehicles.body_types import BODY_TYPES
from ml.geometry import Point
from ml.kinds import KINDS, apply_site
from ml.measurement import Measurement, Observation, Status, format_value
from ml.optics.plane_map import FinitePoint
from ml.parsing.quantities import parse_quantity_in_unit
from webapp.jobs.models import Job
from webapp.submissions.models import Reading

UnitFraction = Annotated[float, Field(ge=0, le=1)]
NormalizedBoxes = Annotated[list[tuple[UnitFraction, UnitFraction, UnitFraction, UnitFraction]], Field(max_length=1000)]


def get_initial_unit(reading: Reading) -> str:
    """Return the unit that the desk's unit field holds until the reviewer changes it."""
    units, unit = reading.plugin.get_manual_limits(reading).units, str(reading.measurement.get("unit", ""))
    return unit if not units or unit in units else units[0]


class ValidatedJsonField(forms.CharField):
    """A hidden field with JSON from the page's script, validated against a type."""

    def __init__(self, json_type: Any) -> None:
        super().__init__(required=False, widget=forms.HiddenInput)
        self._adapter = TypeAdapter[Any](json_type)

    def clean(self, value: Any) -> Any:
        try:
            return self._adapter.validate_json(value) if value else None
        except ValidationError as error:
            raise forms.ValidationError("What was drawn could not be read. Reload the page.") from error


@dataclass(frozen=True)
class CorrectionDraft:
    """The unsaved result of a correction. `handles` are the draggable points, in photo pixels."""

    observation: Observation | None
    measurement: Measurement | None
    handles: dict[str, Point]
    is_changed: bool

    def to_review_fields(self) -> dict[str, Any]:
        """Return the Review fields that store this correction, or {} if nothing was changed."""
        if not self.is_changed or not self.measurement:
            return {}
        observation = self.observation and self.observation.model_dump(mode="json")
        return {"observation": observation, "measurement": self.measurement.model_dump(mode="json")}


class CorrectionForm(forms.Form):
    """A reviewer's edits of one reading."""

    handles = ValidatedJsonField(dict[str, FinitePoint])
    vehicle = forms.IntegerField(required=False, min_value=0)
    # The ID of the job that observed a hand-drawn box.
    boxed = forms.IntegerField(required=False, min_value=0, max_value=2**62)
    value = forms.CharField(required=False, max_length=40)
    unit = forms.CharField(required=False, max_length=16)
    reference = forms.ChoiceField(required=False, choices=[(body, body) for body in BODY_TYPES])  # in the 3D view

    def __init__(self, reading: Reading, data: Any) -> None:
        super().__init__(data)
        self._reading, self._kind = reading, KINDS.get(reading.kind)
        self.units, *self._range = reading.plugin.get_manual_limits(reading)

    def build_draft(self) -> CorrectionDraft:
        """Apply the edits to the reading's observation and solve it. A typed value overrides the solved one.

        Raises BadInputError if the edits are invalid or give no value.
        """
        if not self.is_valid():
            raise BadInputError(" ".join(str(error) for errors in self.errors.values() for error in errors))
        cleaned_data, reading = self.cleaned_data, self._reading
        if self._kind is None:
            if cleaned_data["value"]:
                raise BadInputError("First say on its own page what this photo shows.")
            return CorrectionDraft(None, None, {}, is_changed=False)
        site = reading.submission.get_settings() if reading.kind == reading.submission.kind else None
        observation = self._load_observation()
        result = Measurement.model_validate(reading.measurement) if reading.measurement else None
        is_edited = bool(cleaned_data["handles"] or cleaned_data["boxed"] or cleaned_data["vehicle"] is not None)
        if observation and cleaned_data["handles"]:
            if set(cleaned_data["handles"]) != set(self._kind.corrector.get_handles(observation, site)):
                raise BadInputError("What was dragged is not in this photo. Reload the page.")
            clamped_handles = {
                name: (min(max(x, 0), observation.width), min(max(y, 0), observation.height))
                for name, (x, y) in cleaned_data["handles"].items()
            }
            observation = self._kind.corrector.apply_handles(observation, site, clamped_handles)
        if observation and is_edited:
            result = self._kind.solve(observation, site)
            if result.value is None and not cleaned_data["value"]:
                raise BadInputError(f"{result.reason} Type the value instead.")
            result = result.as_verified()
        typed_text = cleaned_data["value"] or self._get_relabeled_value(result)
        if typed_text:
            result = apply_site(self._parse_typed_value(typed_text, result), site)
        handles = self._kind.corrector.get_handles(observation, site) if observation else {}
        return CorrectionDraft(observation, result, handles, is_edited or bool(typed_text))

    def _get_relabeled_value(self, result: Measurement | None) -> str:
        """Return the digits of `result` if only a meter's unit was changed, or "" if the unit is unchanged."""
        unit, initial_unit = self.cleaned_data["unit"], get_initial_unit(self._reading)
        if "unit" not in self.data or unit == initial_unit or (self.units and not unit):
            return ""
        if self.units or result is None or result.value is None:  # it could mean converting or relabeling
            raise BadInputError(f"Only the unit was changed. Type the value in {unit or 'it'} too, or start over.")
        return self._reading.plugin.get_display_text(result.details) or format_value(result.value)

    def _load_observation(self) -> Observation | None:
        """Return the reading's observation, or that of the `boxed` job, with the selected vehicle set."""
        cleaned_data, serialized = self.cleaned_data, self._reading.observation
        if cleaned_data["boxed"]:
            job = self._reading.submission.jobs.filter(pk=cleaned_data["boxed"], task=Job.Task.BOX).first()
            if not job or not job.result:
                raise BadInputError((job and job.failure) or "The boxed vehicle has not been read yet.")
            serialized = job.result
        observation = KINDS[self._reading.kind].observation_class.model_validate(serialized) if serialized else None
        if cleaned_data["vehicle"] is None:
            return observation
        if not isinstance(observation, FloodObservation) or cleaned_data["vehicle"] >= len(observation.vehicles):
            raise BadInputError("There is no such vehicle in this photo.")
        return observation.model_copy(update={"chosen": cleaned_data["vehicle"]})

    def _parse_typed_value(self, text: str, previous: Measurement | None) -> Measurement:
        """Return a measurement with the value in `text`, and the outlines and models of `previous`."""
        cleaned_data, (min_value, max_value) = self.cleaned_data, self._range
        value, unit = parse_quantity_in_unit(text, cleaned_data["unit"] or next(iter(self.units), ""))
        if self.units and unit not in self.units:
            raise BadInputError(f"Give the value in {' or '.join(self.units)}.")
        if not min_value <= value <= max_value:
            raise BadInputError(f"{value:g} {unit} is not between {min_value:g} and {max_value:g}.")
        details: dict[str, Any] = {"typed": True, "reference": cleaned_data["reference"] or None}
        if previous and self._reading.submission.is_recording:
            details = previous.details  # its alarm and charts don't follow from the count
        else:
            details |= self._reading.plugin.build_manual_details(text, value, unit, previous)
        outlines = [shape for shape in previous.overlay if shape.layer == "outline"] if previous else []
        return Measurement(
            kind=self._reading.kind,
            status=Status.MEASURED,
            value=value,
            unit=unit,
            details=details,
            overlay=outlines,
            models=previous.models if previous else {},
        )
