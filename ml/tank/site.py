"""The site settings of a tank: its dimensions, its cameras, and its models of normal behavior."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, FiniteFloat, model_validator

from ml.file_reference import FileReference, LensOrFileReference
from ml.measurement import SiteSettings
from ml.optics.plane_map import Corners, Length

MAX_FISH = 30
MAX_RANGES = 200
Label = Literal["baseline", "normal", "abnormal"]
ViewName = Literal["top", "front"]


class CameraSettings(BaseModel, frozen=True, extra="forbid"):
    corners: Corners | None = None  # of the water's surface (top view) or front face (front view)
    lens: LensOrFileReference = None


class LabeledRange(BaseModel, frozen=True, extra="forbid"):
    """A labeled time range of a recording, in seconds."""

    start_s: FiniteFloat = Field(ge=0)
    end_s: FiniteFloat
    label: Label

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.end_s <= self.start_s:
            raise ValueError("a range must end after it starts")
        return self


class Baseline(BaseModel, frozen=True, extra="forbid"):
    measure: str  # the `Recording.measure` that it applies to
    seconds: FiniteFloat
    middles: dict[str, FiniteFloat]  # the mean of each feature's square root; `spreads` has the standard deviations
    spreads: dict[str, Annotated[FiniteFloat, Field(gt=0)]]


class Classifier(BaseModel, frozen=True, extra="forbid"):
    format: Literal[1] = 1
    measure: str
    features: list[str]
    trees: dict[str, Any]  # XGBoost's own JSON


class TankSite(SiteSettings, frozen=True):
    """A tank site's settings: its shape and size, its cameras, and its behavior alarm."""

    kind: Literal["tank"] = "tank"
    shape: Literal["box", "cylinder"] = "box"
    width_cm: Length | None = None  # a cylinder's diameter
    length_cm: Length | None = None  # from front to back
    height_cm: Length | None = None
    water_cm: Length | None = None  # the water depth during recordings
    corners: Corners | None = None  # of the wall that faces a fixed camera, in its photos
    lens: LensOrFileReference = None
    view: ViewName = "top"  # of a recording with a single clip
    top: CameraSettings = CameraSettings()
    front: CameraSettings = CameraSettings()
    fish: int | None = Field(None, ge=1, le=MAX_FISH)
    front_delay_s: FiniteFloat | None = None  # how much later the front clip starts; None estimates it from the tracks
    ranges: list[LabeledRange] = Field([], max_length=MAX_RANGES)
    window_s: int = Field(5, ge=2, le=600)
    alarm_features: int = Field(3, ge=1, le=9)
    alarm_after_s: int = Field(30, ge=0)
    least_baseline_s: int = Field(120, ge=0)  # shorter baselines raised false alarms on real, undisturbed fish
    baseline: Annotated[Baseline | None, FileReference] = None
    classifier: Annotated[Classifier | None, FileReference] = None

    def get_camera(self, view: ViewName) -> CameraSettings:
        """Return the settings of the camera that records `view`."""
        return self.top if view == "top" else self.front

    def get_face_size_cm(self, view: ViewName) -> tuple[float, float] | None:
        """Return (width, height) of the water face that `view` shows, or None if a dimension is missing."""
        length = self.width_cm if self.shape == "cylinder" else self.length_cm
        face_height = length if view == "top" else self.water_cm or self.height_cm
        return (self.width_cm, face_height) if self.width_cm and face_height else None

    def get_observation_inputs(self) -> object:
        """Return the settings that `observe` depends on."""
        return self.corners and (self.corners, self.lens, self.shape)

    def compute_derived_details(self, value: float, unit: str, details: Mapping[str, Any]) -> dict[str, Any]:
        """Return `level_cm` and `litres` for a level of `value` percent; None where a dimension is missing."""
        level_cm = value / 100 * self.height_cm if unit == "%" and self.height_cm else None
        floor = self.get_face_size_cm("top")
        floor_cm2 = floor and math.prod(floor) * (math.pi / 4 if self.shape == "cylinder" else 1)
        return {
            "level_cm": None if level_cm is None else round(level_cm, 2),
            "litres": float(f"{level_cm * floor_cm2 / 1000:.4g}") if level_cm is not None and floor_cm2 else None,
        }

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        """Reject a reference photo, water deeper than the tank, and an abnormal range that overlaps another label."""
        if self.reference:
            raise ValueError("a tank needs no reference photo")
        if self.water_cm and self.height_cm and self.water_cm > self.height_cm:
            raise ValueError("the water can't be deeper than the tank is high")
        for first in self.ranges:
            for other in self.ranges:
                if (
                    first.label == "abnormal" != other.label
                    and first.start_s < other.end_s
                    and other.start_s < first.end_s
                ):
                    raise ValueError(f"an abnormal range overlaps a {other.label} one")
        return self
