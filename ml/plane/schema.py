"""The stored observation of a plane, and the `details` of its measurement."""

from typing import Literal, NotRequired, TypedDict

from pydantic import BaseModel

from ml.geometry import Point
from ml.measurement import Observation
from ml.optics.plane_map import PlaneMap
from ml.plane.site import MarkType


class Registration(BaseModel, frozen=True):
    """The plane's location in the photo, and how it was determined."""

    source: MarkType | Literal["given"]
    marks: list[Point]  # in the photo's pixels
    map: PlaneMap  # in cm
    corrected_by: Literal["lens", "marks"] | None  # the source of the distortion correction
    misfit_cm: float = 0  # the largest residual of any mark
    mark_cm: float = 0  # the side length of a printed marker
    fisheye: bool = False  # the photo has a fisheye's vignette
    rival: bool = False  # a second rectangle could also be the sheet


class PlaneObject(BaseModel, frozen=True):
    outline: list[Point]  # in the photo's pixels
    name: str | None = None
    cut: bool = False  # truncated by the plane's border


class PlaneObservation(Observation, frozen=True):
    registration: Registration | None = None
    things: list[PlaneObject] = []
    patterned: bool = False  # the surface is too textured for objects to be segmented
    marked: bool = False  # set only when there is no site: printed markers or a chessboard are visible


class ObjectDetails(TypedDict):
    """The position and size of one object on the plane."""

    number: int  # 1-based, from top to bottom
    name: str | None
    cut: bool  # truncated by the plane's border
    x_cm: float  # the centroid
    y_cm: float
    length_cm: float  # the sides of the minimum-area bounding rectangle
    breadth_cm: float
    width_cm: float  # the extents along the plane's axes
    height_cm: float
    area_cm2: float


class PlaneDetails(TypedDict):
    """The public `details` of a plane's measurement. The optional keys are absent if no point could be mapped."""

    points: list[list[float]]  # in cm: the site's points, or else the objects' centroids
    objects: list[ObjectDetails]
    distances_cm: NotRequired[list[list[float]] | None]  # between the objects; None if there are too many
    error_cm: NotRequired[float]  # the half-width of a distance's 90% interval
    marks: NotRequired[MarkType | Literal["given"]]
    corners: NotRequired[list[Point]]  # in the photo's pixels
    corrected_by: NotRequired[Literal["lens", "marks"] | None]
    patterned: NotRequired[bool]
