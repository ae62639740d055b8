"""The interface that each measurement kind implements in its `kind` module."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ml.geometry import Point
from ml.measurement import Measurement, Observation, SiteSettings, format_summary


class Corrector(Protocol):
    """The interface through which a reviewer corrects an observation by dragging handles."""

    def get_handles(self, observation: Any, site: Any) -> dict[str, Point]:
        """Return the position of each draggable handle by name, in the original photo's pixels."""

    def apply_handles(self, observation: Any, site: Any, handle_positions: dict[str, Point]) -> Observation:
        """Return a copy of `observation` with each handle moved to its entry in `handle_positions`."""


@dataclass(frozen=True, kw_only=True)
class Kind:
    """The components of a measurement kind: observer (inference), solver (geometry), corrector and data models."""

    subject: str  # what a photo shows, with its article, for the refusal that lists the kinds
    subject_order: int = 0  # the sort key in that list; ties keep the registry's order
    observer_path: str  # an import path: importing it loads the models, which the web process must not do
    solve: Callable[[Any, Any], Measurement]
    corrector: Corrector
    observation_class: type[Observation]
    site_class: type[SiteSettings]
    accepts_tap: bool = False  # whether a user can tap an object that was not detected
    format_text: Callable[[Measurement], str] = format_summary  # the `measure` command's text for a result with a value
    derived_detail_keys: tuple[str, ...] = ()  # the details that a site computes, removed before another site applies
    # Whether an observation has markers or site marks, which confirm the kind even if the measurement is refused.
    has_fiducials: Callable[[Any], bool] = lambda _observation: False
