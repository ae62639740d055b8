"""Ground truth of a drawn meter, in canvas pixels."""

from dataclasses import dataclass, field

import numpy as np

from ml.affine_frame import Frame
from ml.arrays import FloatArray
from ml.meter.schema import CounterStyle


@dataclass(frozen=True)
class DigitRow:
    """A counter's digits or, if `style` is None, a printed number."""

    style: CounterStyle | None
    frame: Frame  # its center, pitch and height
    xs: FloatArray
    positions: FloatArray  # as they appear: 3.5 is half-way from 3 to 4
    decimals: int | None = None  # None where they are not marked reliably
    text: str = ""

    @property
    def centers(self) -> FloatArray:
        return np.column_stack([self.xs, np.full(len(self.xs), self.frame.center[1])])


@dataclass(frozen=True)
class ClockDial:
    """One dial of a register, or a water meter's fraction dial."""

    frame: Frame
    hand: float  # revolutions clockwise from the top
    clockwise: bool


@dataclass(frozen=True)
class NeedleTruth:
    """The geometry of a needle gauge."""

    frame: Frame  # the hub, and the radius of the graduations
    needle: float  # revolutions clockwise from the top, as are `span` and `ticks`
    span: tuple[float, float]
    ticks: FloatArray  # those with a numeral
    numerals: list[tuple[Frame, float]]  # each with its tick


@dataclass
class MeterTruth:
    """A meter's reading, and the locations of its parts."""

    text: str = ""  # empty for a blank display
    unit: str = ""
    tolerance: float = 0
    serial: str = ""
    rows: list[DigitRow] = field(default_factory=list)
    clocks: list[ClockDial] = field(default_factory=list)
    gauge: NeedleTruth | None = None
    blank: Frame | None = None
