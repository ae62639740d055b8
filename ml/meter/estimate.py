"""The result of assessing a counter or a needle gauge."""

from dataclasses import dataclass

from ml.meter.schema import CounterDetails, NeedleDetails
from ml.overlay import Shape


@dataclass(frozen=True)
class MeterAssessment:
    """A reading as text, with its interval in `unit`. Any warning makes the measurement unsure."""

    text: str
    low: float
    high: float
    unit: str
    warnings: list[str]
    details: CounterDetails | NeedleDetails
    overlay: list[Shape]
