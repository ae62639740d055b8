"""The site settings of a plane."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, FiniteFloat, TypeAdapter, model_validator

from ml.file_reference import LensOrFileReference
from ml.measurement import SiteSettings
from ml.optics.chessboard import BoardSize, parse_board_size
from ml.optics.plane_map import Corners, FinitePoint, Length

MAX_POINTS = 1000
MarkType = Literal["printed", "chessboard", "sheet", "detector"]


def _normalize_grid(text: str) -> str:
    return "{}x{}".format(*parse_board_size(text))


class PlaneSite(SiteSettings, frozen=True):
    """A plane site's settings: its size, the marks that locate it, and its lens and detector."""

    kind: Literal["plane"] = "plane"
    width_cm: Length
    height_cm: Length
    marks: MarkType | None = None  # None tries each type in turn
    # Columns x rows of a chessboard, or of more than four `corners`.
    grid: Annotated[str, AfterValidator(_normalize_grid)] | None = None
    corners: list[FinitePoint] = Field([], max_length=MAX_POINTS)
    points: list[FinitePoint] = Field([], max_length=MAX_POINTS)
    lens: LensOrFileReference = None
    detector: Path | None = None
    object_height_cm: FiniteFloat = Field(0, ge=0)
    smallest_cm: Length | None = None

    @property
    def board(self) -> BoardSize | None:
        """`grid` as (columns, rows)."""
        return parse_board_size(self.grid) if self.grid else None

    def get_observation_inputs(self) -> object:
        """Return the settings that `observe` depends on."""
        return self.model_dump(exclude={"points", "object_height_cm"})

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        """Reject a reference photo, detector marks with no detector, an aspect ratio over 100, and invalid corners."""
        if self.reference:
            raise ValueError("a plane needs no reference photo")
        if self.marks == "detector" and not self.detector:
            raise ValueError("the site's own marks need a detector")
        if not 0.01 <= self.width_cm / self.height_cm <= 100:
            raise ValueError("one side may be at most 100 times the other")
        if self.corners:
            columns, rows = self.board if self.board and len(self.corners) > 4 else (2, 2)
            if len(self.corners) != columns * rows:
                raise ValueError("give four corners, or every mark of the grid, row by row")
            outer_indices = [0, columns - 1, -1, -columns] if columns > 2 else range(4)
            TypeAdapter(Corners).validate_python([self.corners[index] for index in outer_indices])
        return self
