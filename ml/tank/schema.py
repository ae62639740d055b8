"""The stored observation of a tank's photo or recording, and the `details` of its measurement."""

from typing import Literal, NotRequired, TypedDict

from pydantic import BaseModel

from ml.geometry import Box, Point
from ml.measurement import Observation
from ml.optics.plane_map import PlaneMap
from ml.tank.site import Label, ViewName


class Level(BaseModel, frozen=True):
    """The rim, liquid and base (`foot`) lines on the near wall, in pixels. Points with one index share a column."""

    rim: list[Point]
    liquid: list[Point]
    foot: list[Point]
    wall: PlaneMap | None = None  # a unit square; set if the site's corners define a flat wall
    skew: float  # the perspective correction to add to the logit of the apparent fill fraction
    certainty: float
    disagreement: float  # the fill fraction's standard deviation across test-time crops
    moved: bool = False  # the vessel is no longer at the site's corners


class FeatureWindow(BaseModel, frozen=True):
    start_s: float
    end_s: float
    features: dict[str, float]  # only the features that were measurable


class StereoPairing(BaseModel, frozen=True):
    """How well the top and front clips of a recording match."""

    front_delay_s: float
    delay_is_clear: bool
    gap_cm: float  # the median closest distance between the two cameras' rays to one fish
    share: float  # the fraction of top-view detections with a front-view match


class Recording(BaseModel, frozen=True):
    """The tracking summary of a recording, and its behavior features for each time window."""

    seconds: float
    views: list[ViewName]
    unit: Literal["cm", "px"]
    window_s: int
    fish: int
    tracked: float  # the fraction of (frame, fish) pairs that have a position
    still: list[int] = []  # 1-based numbers of the fish that are stationary at the end
    windows: list[FeatureWindow] = []
    pairing: StereoPairing | None = None
    trails: list[list[Point]] = []  # the first seconds of each track, in the first clip's pixels
    camera_moved: bool = False

    @property
    def measure(self) -> str:
        """The views, unit and window length. Features are comparable only between recordings where this is equal."""
        return f"{' and '.join(self.views)}, in {self.unit}, {self.window_s} s"


class TankObservation(Observation, frozen=True):
    """The vessel, level and fish detected in a photo, or the summary of a recording."""

    vessel: Box | None = None
    level: Level | None = None
    cut_off: bool = False
    fish: list[Box] = []
    recording: Recording | None = None


class LevelDetails(TypedDict):
    """The public `details` of a photo's measurement."""

    fish: int
    fish_boxes: list[list[float]]  # x0, y0, x1, y1, in the photo's pixels
    level_cm: float | None  # None without the site's dimensions
    litres: float | None


class EpisodeDetails(TypedDict):
    start_s: float
    end_s: float
    features: list[str]  # the most influential first


class AlarmDetails(TypedDict):
    state: Literal["off", "quiet", "raised"]
    method: Literal["classifier", "baseline"] | None
    reason: str | None  # why the state is "off"
    episodes: list[EpisodeDetails]


class WindowDetails(TypedDict):
    """A feature window and its label. The optional keys are a `WindowAssessment`, if it was assessed."""

    start_s: float
    end_s: float
    features: dict[str, float]
    label: Label | None
    abnormal: NotRequired[bool]
    score: NotRequired[float]
    pushes: NotRequired[dict[str, float]]


class PairingDetails(TypedDict):
    """A `StereoPairing`, as JSON."""

    front_delay_s: float
    delay_is_clear: bool
    gap_cm: float
    share: float


class RecordingDetails(TypedDict):
    """The public `details` of a recording's measurement; see `Recording`. A refusal has no alarm or windows."""

    seconds: float
    views: list[ViewName]
    unit: Literal["cm", "px"]
    window_s: int
    fish: int
    tracked: float
    still: list[int]
    pairing: PairingDetails | None
    alarm: NotRequired[AlarmDetails]
    windows: NotRequired[list[WindowDetails]]
