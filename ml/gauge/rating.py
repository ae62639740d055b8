"""Converts stage (water level) to discharge with a site's rating table."""

import math
from bisect import bisect_right
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

MAX_RATING_ROWS = 5000
DischargeUnit = Literal["m3/s", "l/s", "ft3/s"]
Interpolation = Literal["linear", "logarithmic"]
MAX_BREAKPOINTS = 20
BELOW_RATING_MESSAGE, ABOVE_RATING_MESSAGE = (
    "The level is below the rating table.",
    "The level is above the rating table.",
)


class Rating(BaseModel, frozen=True, extra="forbid"):
    """A table of (stage, discharge) rows and its interpolation method."""

    stage: Literal["reading", "elevation"] = "reading"  # the quantity in the table's first column
    unit: DischargeUnit = "m3/s"
    table: list[tuple[FiniteFloat, Annotated[FiniteFloat, Field(ge=0)]]] = Field(
        min_length=2, max_length=MAX_RATING_ROWS
    )
    interpolation: Interpolation = "linear"
    offset: FiniteFloat = 0  # logarithmic interpolation is linear in log(stage - offset) and log(discharge)
    breakpoints: list[tuple[FiniteFloat, FiniteFloat]] = Field([], max_length=MAX_BREAKPOINTS)  # stage, offset above it

    @model_validator(mode="after")
    def _validate_table(self) -> Self:
        """Require unique stages, non-decreasing discharge, and offsets below every stage that has flow."""
        for lower, higher in pairwise(sorted(self.table)):
            if lower[0] == higher[0]:
                raise ValueError(f"the rating table has the stage {lower[0]:g} twice")
            if lower[1] > higher[1]:
                raise ValueError(f"the rating table's discharge falls between {lower[0]:g} and {higher[0]:g}")
        if self.interpolation == "linear" and (self.offset or self.breakpoints):
            raise ValueError("a rating's offset and breakpoints need logarithmic interpolation")
        for stage, discharge in self.table if self.interpolation == "logarithmic" else ():
            if discharge > 0 and stage <= (offset := self._get_offset(stage)):
                raise ValueError(f"the rating's offset, {offset:g}, must be below the stage {stage:g}, which has flow")
        return self

    def compute_discharge_details(self, stage: float, lower_margin: float, upper_margin: float) -> dict[str, Any]:
        """Return the discharge result fields for `stage` and its interval, `stage - lower_margin` to `stage +
        upper_margin`.

        Outside the table the discharge is None, not extrapolated, as the river may have left its banks.
        """
        table = sorted(self.table)
        stages = np.round([stage, stage - lower_margin, stage + upper_margin], 6)
        discharges = [self._interpolate_discharge(table, float(level)) for level in stages]
        value, low, high = (
            None if np.isnan(discharge + discharges[0]) else float(f"{discharge:.4g}") for discharge in discharges
        )
        return {
            "discharge": value,
            "discharge_low": low,
            "discharge_high": high,
            "discharge_unit": self.unit,
            "discharge_flag": None
            if value is not None
            else BELOW_RATING_MESSAGE
            if stage < table[0][0]
            else ABOVE_RATING_MESSAGE,
        }

    def _get_offset(self, stage: float) -> float:
        """Return the offset of the highest breakpoint at or below `stage`, or `self.offset` if there is none."""
        return max((pair for pair in self.breakpoints if pair[0] <= stage), default=(stage, self.offset))[1]

    def _interpolate_discharge(self, table: list[tuple[float, float]], stage: float) -> float:
        """Return NaN outside the sorted `table`. A segment that starts at zero flow has no logarithm, and is linear."""
        if not table[0][0] <= stage <= table[-1][0]:
            return math.nan
        index = min(bisect_right(table, stage, key=lambda row: row[0]), len(table) - 1)
        (low_stage, low_discharge), (high_stage, high_discharge) = table[index - 1 : index + 1]
        if self.interpolation == "linear" or low_discharge == 0:
            return low_discharge + (high_discharge - low_discharge) * (stage - low_stage) / (high_stage - low_stage)
        offset = self._get_offset(low_stage)
        low_head = low_stage - offset
        fraction = math.log1p((stage - low_stage) / low_head) / math.log1p((high_stage - low_stage) / low_head)
        return low_discharge * math.pow(high_discharge / low_discharge, fraction)
