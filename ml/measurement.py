"""The result, observation and site base types that all measurement kinds share."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, model_validator

from ml.overlay import Shape


class Status(StrEnum):
    """The outcome of a measurement: a confident value, a value that needs review, or no value."""

    MEASURED = "measured"
    UNSURE = "unsure"
    REFUSED = "refused"


class RefusalReason(NamedTuple):
    """The reason for a refusal, and advice on taking a photo that can be measured."""

    reason: str
    advice: str


class Observation(BaseModel, frozen=True):
    """The models' output for one photo, as plain geometry. Each kind adds its own fields."""

    format: Literal[1] = 1
    width: int  # of the upright original image; all coordinates are in its pixels
    height: int
    models: dict[str, str]  # each model's name and version, by role


class SiteSettings(BaseModel, frozen=True, extra="forbid"):
    """The configuration of a measurement site. Each kind adds its own fields."""

    format: Literal[1] = 1
    kind: str
    reference: Path | None = None  # a photo of the site, to which pixel coordinates in the settings refer

    def get_file_paths(self) -> dict[str, Path]:
        """Return the settings that are file paths, by field name."""
        return {name: value for name, value in self if isinstance(value, Path)}

    def get_observation_inputs(self) -> object:
        """Return the settings on which `observe` depends, or None.

        A stored observation is valid while they are equal.
        """
        return None

    def compute_derived_details(self, value: float, unit: str, details: Mapping[str, Any]) -> dict[str, Any]:
        """Return the details that follow from a result and the site, so that manual readings get them too.

        `value`, `unit` and `details` are the result's.
        """
        return {}


class Measurement(BaseModel, frozen=True):
    """The result for one photo or video: a value with its 90% interval, or a refusal with a reason."""

    kind: str
    status: Status
    reason: str | None = None
    advice: str | None = None  # how to take a better photo; for analysts, never for someone standing in a flood
    value: float | None = None
    unit: str
    low: float | None = None  # the 90% interval
    high: float | None = None
    modulo: int | None = None  # if set, `value` is known only modulo this
    details: dict[str, Any] = {}
    overlay: list[Shape] = []
    models: dict[str, str]

    @model_validator(mode="after")
    def _validate_status(self) -> Self:
        """Require a value unless the status is REFUSED, and a reason unless it is MEASURED."""
        if (self.value is None) != (self.status is Status.REFUSED):
            raise ValueError("a refusal has no value, and every other result has one")
        if self.status is not Status.MEASURED and not self.reason:
            raise ValueError("doubt and refusal need a reason")
        return self

    def as_verified(self) -> Self:
        """Return a copy with status MEASURED, for a result that a person has verified.

        A refusal is returned unchanged, and so is a result with several candidate values in `details["choices"]`.
        """
        if self.value is None or "choices" in self.details:
            return self
        return self.model_copy(update={"status": Status.MEASURED, "reason": None, "advice": None})


def format_value(value: float, decimals: int | None = None, modulo: int | None = None) -> str:
    """Format `value` with `decimals` places, or all that it has. With `modulo`, the integer part is shown as "?"."""
    digits = f"{value:.15g}" if decimals is None else f"{value:.{decimals}f}"
    return f"?{digits[1:]}" if modulo else digits


def format_summary(
    measurement: Measurement, *, value_text: str | None = None, suffix: str = "", omit_empty_interval: bool = False
) -> str:
    """Return one line with the value, unit, interval, `suffix`, status and reason of a result that has a value.

    `value_text` replaces the formatted value. With `omit_empty_interval`, an interval of zero width is left out.
    """
    reading = f"{value_text or format_value(measurement.value or 0)} {measurement.unit}".strip()
    if not (omit_empty_interval and measurement.low == measurement.high):
        reading += f" (90% interval {format_value(measurement.low or 0)} to {format_value(measurement.high or 0)})"
    return f"{reading}{suffix}, {measurement.status}. {measurement.reason or ''}".rstrip()
