"""The stored observation of a gauge photo, and the details of its measurement.

Field names are JSON keys. Each `along` is an axis position: pixels down the staff's axis from its top.
"""

from typing import NotRequired, TypedDict

from pydantic import BaseModel

from ml.arrays import FloatArray
from ml.gauge.scale import Scale
from ml.gauge.strip import Axis
from ml.gauge.styles import StyleName
from ml.geometry import Point
from ml.measurement import Observation

NO_DIGIT = 10


class Numeral(BaseModel, frozen=True):
    """A numeral on a staff. Each digit has probabilities for 0 to 9, then for NO_DIGIT."""

    along: float  # the axis position of the numeral's center
    tenths: list[float]
    ones: list[float]
    tens: list[float]

    @property
    def has_integer_part(self) -> bool:
        """Whether the numeral includes whole meters or feet."""
        return self.ones[NO_DIGIT] < 0.5


class OcrValue(BaseModel, frozen=True):
    """A scale value read by OCR, including its integer part."""

    along: float
    value: float
    score: float

    @property
    def weight(self) -> float:
        """The weight in the numeral vote: `score` sharpened, because even illegible text scores above 0.5."""
        return self.score**4


class WaterlineEstimate(BaseModel, frozen=True):
    """The lower end of a staff's visible part, where it meets water or ground."""

    water: float  # the probability that the staff ends in water
    ground: float  # the probability that it ends on dry ground
    along: float  # the axis position; a reviewer's correction changes it
    above: float  # the extent of the 90% interval in pixels, upward and downward
    below: float


class Staff(BaseModel, frozen=True):
    """A staff read from its own graduations and numerals."""

    axis: Axis
    foot: WaterlineEstimate  # the waterline
    style: StyleName
    tenths: Scale  # in tenths from an arbitrary origin, which the numerals resolve
    agreement: float  # of the graduations with that scale
    clearness: float  # the median phase magnitude (reader confidence) of the legible rows
    marked: tuple[float, float]  # the top and bottom axis positions of the legible graduations
    numerals: list[Numeral]
    written: list[OcrValue] = []  # values read by OCR

    def scale_to_original(self, homography: FloatArray) -> Staff:
        """Return the staff in the pixels of a resized image. `homography` must be a uniform scaling."""
        axis = self.axis.apply_homography(homography)
        factor, waterline, tenths = axis.length / self.axis.length, self.foot, self.tenths
        return self.model_copy(
            update={
                "axis": axis,
                "foot": waterline.model_copy(
                    update={name: factor * getattr(waterline, name) for name in ("along", "above", "below")}
                ),
                "tenths": Scale(
                    middle=factor * tenths.middle,
                    value=tenths.value,
                    rate=tenths.rate / factor,
                    bend=tenths.bend / factor,
                ),
                "marked": (factor * self.marked[0], factor * self.marked[1]),
                "numerals": [numeral.model_copy(update={"along": factor * numeral.along}) for numeral in self.numerals],
                "written": [
                    ocr_value.model_copy(update={"along": factor * ocr_value.along}) for ocr_value in self.written
                ],
            }
        )


class MarkedStaff(BaseModel, frozen=True):
    """A staff whose scale comes from a site's marks. Its coordinates are in the reference photo's pixels."""

    name: str
    axis: Axis
    foot: WaterlineEstimate  # the waterline
    bend: float | None  # the perspective coefficient from the reference's graduations, if they are legible


class CameraAlignment(BaseModel, frozen=True):
    """The alignment of a fixed camera's frame to its reference photo."""

    from_reference: list[list[float]] | None  # a homography; None if the two could not be matched
    shift_px: float = 0  # the largest displacement of a marked staff


class StaffChoice(BaseModel, frozen=True):
    """A reviewer's choice of staff and integer offset for an ambiguous reading."""

    staff: str
    whole: int  # meters or feet to add to the reading


class GaugeObservation(Observation, frozen=True):
    """The model outputs for one gauge photo, from which `solve` computes the level."""

    staffs: list[Staff] = []
    marked: list[MarkedStaff] = []  # staffs measured by the site's marks
    camera: CameraAlignment | None = None
    tap: Point | None = None
    answer: StaffChoice | None = None

    @property
    def camera_moved(self) -> bool:
        """Whether the frame could not be registered to the reference photo."""
        return self.camera is not None and self.camera.from_reference is None


class NumeralDetails(TypedDict):
    """A recognized numeral, and whether it agrees with the fitted scale."""

    text: str
    agrees: bool


class ChoiceDetails(TypedDict):
    """One candidate interpretation of an ambiguous reading, in the site's unit."""

    staff: str
    elevation: float | None
    whole: int  # meters or feet added to the reading
    reading: float


class SiteDetails(TypedDict, total=False):
    """The details that depend on the site. The discharge keys are present only with a rating table."""

    staff: str | None
    elevation: float | None
    choices: list[ChoiceDetails]  # present only if a reviewer must choose
    discharge: float | None
    discharge_low: float | None
    discharge_high: float | None
    discharge_unit: str
    discharge_flag: str | None


class GaugeDetails(SiteDetails):
    """`Measurement.details` of a gauge photo. A refusal has only `camera_moved`."""

    style: NotRequired[StyleName | None]
    style_title: NotRequired[str | None]
    waterline: NotRequired[list[float]]  # x and y in original pixels
    numerals: NotRequired[list[NumeralDetails]]
    camera_moved: bool
    camera_shift_px: NotRequired[float | None]
