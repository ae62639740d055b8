"""Site settings of a meter, including its replacements."""

from typing import Literal, Self

from pydantic import AwareDatetime, BaseModel, Field, FiniteFloat, field_validator, model_validator

from ml.measurement import SiteSettings
from ml.meter.units import parse_unit

MAX_REPLACEMENTS = 50


class Replacement(BaseModel, frozen=True, extra="forbid"):
    """The exchange of a site's meter for a new one."""

    time: AwareDatetime
    last_reading: FiniteFloat | None = Field(None, ge=0)  # of the meter that was taken out
    first_reading: FiniteFloat = Field(0, ge=0)


class MeterSite(SiteSettings, frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True):
    """A meter site's settings. Field names are site-file keys."""

    kind: Literal["meter"] = "meter"
    digits: int | None = Field(None, ge=1, le=12)  # before the point
    decimals: int | None = Field(None, ge=0, le=6)
    unit: str = Field("", max_length=16)
    most_per_day: FiniteFloat | None = Field(None, gt=0)  # the highest plausible rate, in the unit
    serial: str = Field("", max_length=32)
    replacements: list[Replacement] = Field([], max_length=MAX_REPLACEMENTS)

    @field_validator("unit")
    @classmethod
    def _normalize_unit(cls, unit: str) -> str:
        return parse_unit(unit) or unit

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        """Reject a reference photo, and replacements that share a time."""
        if self.reference:
            raise ValueError("a meter needs no reference photo")
        if len({replacement.time for replacement in self.replacements}) < len(self.replacements):
            raise ValueError("two replacements have the same time")
        return self
