"""The stored observation, site settings and result details of a flood photo."""

from typing import Literal, NotRequired, TypedDict

from pydantic import BaseModel

from ml.flood.vehicles.body_types import BodyType
from ml.geometry import Box, Point
from ml.measurement import Observation, SiteSettings


class Render(BaseModel, frozen=True):
    """The parameters that reproduce one gallery image."""

    id: int
    body: BodyType
    car_seed: int
    azimuth_deg: float
    elevation_deg: float
    depth_cm: float


class Match(BaseModel, frozen=True):
    """A gallery render and its embedding distance from a vehicle."""

    render: Render
    distance: float


class Water(BaseModel, frozen=True):
    """The probabilities of water around a vehicle."""

    at_foot: float | None  # directly below the vehicle; None if that is outside the photo
    nearby: float  # anywhere else in the vehicle's crop


class Vehicle(BaseModel, frozen=True):
    """One vehicle in a photo, in original pixels, with its nearest renders."""

    box: Box
    outline: list[list[Point]]
    waterline: list[Point]
    body: BodyType
    matches: list[Match]  # nearest first; the first one's camera is the matched pose
    # (downward shift of the waterline in px, resulting depth change in cm), at the matched pose
    waterline_table: list[tuple[float, float]]
    waterline_shift_px: float = 0  # a reviewer's correction, positive downward
    expected_error_cm: float  # the error that the embedder predicts
    disagreement_cm: float  # standard deviation across ensemble heads and test-time flips
    tilt_chance: float  # probability that the vehicle is tilted, and so may be afloat
    water: Water
    cut_off_below: bool  # by the edge of the photo


class FloodObservation(Observation, frozen=True):
    """The models' output for one flood photo."""

    vehicles: list[Vehicle]  # largest first
    too_small: int = 0  # number of detected vehicles with too few pixels to read
    chosen: int | None = None  # index of the vehicle that a reviewer selected
    water_fraction: float | None = None  # of the whole photo; computed only if a vehicle reads as dry


class FloodSite(SiteSettings, frozen=True):
    """A flood site has no settings, as the vehicles provide the scale."""

    kind: Literal["flood"] = "flood"


class MatchDetails(TypedDict):
    """One matched render in a result."""

    id: int
    body: BodyType
    depth_cm: float
    distance: float


class VehicleDetails(TypedDict):
    """The depth estimate of one vehicle in a result."""

    box: list[float]  # x0, y0, x1, y1 in original pixels
    depth_cm: float
    low: float  # the 90% interval, in cm
    high: float
    body: BodyType
    level: int  # 1 to 9
    lower_bound: str | None  # why the water may be deeper
    doubt: str | None  # why the estimate is unsure
    matches: list[MatchDetails]


class FloodDetails(TypedDict):
    """`Measurement.details` of a flood. A refusal has an empty `vehicles` and no depth range."""

    vehicles: list[VehicleDetails]  # the first determines the photo's depth
    shallowest_cm: NotRequired[float]
    deepest_cm: NotRequired[float]
