"""The stored observation of a meter photo, and the details of its measurement. Field names are JSON keys."""

from typing import Literal, Self, TypedDict

from pydantic import BaseModel

from ml.affine_frame import Frame
from ml.arrays import FloatArray
from ml.geometry import Point
from ml.measurement import Observation

CounterStyle = Literal["drum", "lcd", "dials"]
POSITION_BINS = 40  # per revolution of a drum or a dial


class Region(BaseModel, frozen=True):
    """A region of the photo."""

    frame: Frame

    def transform(self, homography: FloatArray) -> Self:
        """Return a copy with its coordinates mapped through the 3x3 `homography`."""
        return self.model_copy(update={"frame": self.frame.transform(homography)})


class Digit(Region, frozen=True):
    """One drum, LCD digit or clock dial."""

    positions: list[float]  # probability of each position bin, covering 0 to just under 10
    present: float  # log-odds that it is part of the counter
    decimal: float  # log-odds that it comes after the point


class Counter(BaseModel, frozen=True):
    """A row of digits, ordered left to right."""

    style: CounterStyle
    digits: list[Digit]
    genuine: float  # probability that it is a counter, not printed text
    right_way: float  # probability that the orientation and the dials' directions are correct

    def transform(self, homography: FloatArray) -> Counter:
        """Return a copy with its digits mapped through the 3x3 `homography`."""
        return self.model_copy(update={"digits": [digit.transform(homography) for digit in self.digits]})


class TextRegion(Region, frozen=True):
    """A text region with its OCR result and confidence score."""

    text: str
    score: float


class Numeral(TextRegion, frozen=True):
    """A number printed on a gauge's scale."""

    tick: float  # angle of its tick, in revolutions clockwise from the dial's top
    radius: float  # relative to the graduations' radius


class NeedleGauge(Region, frozen=True):
    """A needle gauge. The middle of its scale is at its frame's top."""

    needle: float  # angle in revolutions clockwise from the dial's top
    needle_chance: float  # probability that the needle is at that angle
    span: Point  # angles of the first and last graduations
    numerals: list[Numeral]

    def transform(self, homography: FloatArray) -> Self:
        """Return a copy with its dial and numerals mapped through the 3x3 `homography`."""
        numerals = [numeral.transform(homography) for numeral in self.numerals]
        return super().transform(homography).model_copy(update={"numerals": numerals})


class MeterObservation(Observation, frozen=True):
    """The model outputs for a meter photo. At most one of `counter`, `pointer` and `blank` is set."""

    counter: Counter | None = None
    pointer: NeedleGauge | None = None  # a needle gauge
    blank: Region | None = None
    units: list[TextRegion] = []
    serial: TextRegion | None = None
    tap: Point | None = None


class DigitDetails(TypedDict):
    """One digit of a counter's reading."""

    digit: int
    confidence: float
    doubtful: bool
    decimal: bool  # whether it follows the decimal point


class CounterDetails(TypedDict):
    """The details of a reading from drums, an LCD or clock dials."""

    style: CounterStyle
    digits: list[DigitDetails]


class ScaleValueDetails(TypedDict):
    """The needle's value on another scale of the same dial."""

    value: float
    unit: str


class NeedleDetails(TypedDict):
    """The details of a reading from a needle gauge."""

    style: Literal["needle"]
    scale: list[float]  # the values of the fitted numerals, clockwise
    scale_unit: str
    other_scales: list[ScaleValueDetails]


class MeterDetails(TypedDict):
    """A meter's `Measurement.details`. Unless refused, it also has the keys of CounterDetails or NeedleDetails."""

    text: str | None  # the reading as displayed, with leading zeros
    serial: str | None
