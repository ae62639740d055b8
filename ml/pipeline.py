"""Runs a photo through a kind's observer and solver. Both the workers and the `measure` command use it."""

import time
from collections.abc import Callable, Collection
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Protocol, cast

from ml.cuda_self_test import is_cuda_selected, select_working_settings
from ml.errors import BadInputError
from ml.geometry import Box, Point
from ml.kind_selection import PipelineResult, build_unknown_kind_result, select_best_result
from ml.kinds import KINDS, VIDEO_KIND
from ml.measurement import Measurement, Observation, SiteSettings
from ml.media.image import Photo
from ml.settings import ModelSettings

if TYPE_CHECKING:
    from ml.flood.observe import FloodObserver
    from ml.networks.router import Router
    from ml.tank.observe import TankObserver


class Observer(Protocol):
    """The inference stage of a measurement kind. `versions` holds each model's version, by role."""

    versions: dict[str, str]

    def observe(self, photo: Photo, site: SiteSettings | None, tap: Point | None) -> Observation:
        """Run the models on `photo`. `tap` is the point that a user selected, in the upright original's pixels."""


class Pipeline:
    """Loads each kind's models on first use, and measures photos with them."""

    def __init__(self, settings: ModelSettings) -> None:
        self._requested_settings = settings
        self._observers: dict[str, Observer] = {}
        self.loading_seconds = 0.0

    @cached_property
    def settings(self) -> ModelSettings:
        """The requested settings, or their fallback if the GPU fails its self-test. The first access runs the test."""
        if not is_cuda_selected(self._requested_settings):
            return self._requested_settings
        started = time.perf_counter()
        observers: dict[ModelSettings, Observer] = {}

        def measure_flood(settings: ModelSettings, photo: Photo) -> Measurement:
            observers.clear()  # releases the GPU memory of the previous candidate
            observers[settings] = resolve_name(KINDS["flood"].observer_path)(settings)
            return KINDS["flood"].solve(observers[settings].observe(photo, None, None), None)

        settings = select_working_settings(self._requested_settings, measure_flood)
        if settings in observers:
            self._observers["flood"] = observers[settings]
        self.loading_seconds += time.perf_counter() - started
        return settings

    def load(self, kind: str) -> Observer:
        """Return the observer for `kind`, loading it on first use."""
        settings = self.settings  # first, as the self-test loads the flood observer
        if kind not in self._observers:
            self._observers[kind] = self._create_instance(KINDS[kind].observer_path, settings)
        return self._observers[kind]

    def load_tank_observer(self) -> TankObserver:
        return cast("TankObserver", self.load(VIDEO_KIND))

    def load_flood_observer(self) -> FloodObserver:
        return cast("FloodObserver", self.load("flood"))

    @cached_property
    def router(self) -> Router:
        """The classifier of measurement kinds, loaded on first use."""
        return cast("Router", self._create_instance("ml.networks.router:Router", self.settings))

    @cached_property
    def cpu_fallback(self) -> Pipeline:
        """A CPU pipeline that uses the GPU's choice of models, as those are already downloaded."""
        return Pipeline(self.settings.resolve_auto(on_gpu=True).model_copy(update={"device": "cpu"}))

    def load_all(self) -> dict[str, str]:
        """Load every model. Return their versions by role, and the device description."""
        versions = {role: version for kind in KINDS for role, version in self.load(kind).versions.items()}
        return versions | {"router": self.router.version, "device": str(self.router.backbone.device_config)}

    def run(
        self, photo: Photo, kind: str, site: SiteSettings | None = None, tap: Point | None = None
    ) -> PipelineResult:
        """Return the observation and measurement of `photo` as `kind`. Raises BadInputError if `tap` is outside it."""
        width, height = photo.header.width, photo.header.height
        if tap and not Box(0, 0, width, height).contains_point(tap):
            raise BadInputError(f"The point {tap[0]:g},{tap[1]:g} is outside the photo, which is {width} x {height}.")
        observation = self.load(kind).observe(photo, site, tap)
        return observation, KINDS[kind].solve(observation, site)

    def run_with_kind_detection(
        self, photo: Photo, measure_as: Callable[[str], PipelineResult], hinted_kinds: Collection[str] = ()
    ) -> PipelineResult:
        """Detect the kind of `photo` and return its result, or a refusal if none matches.

        `measure_as(kind)` measures the photo as one kind. `hinted_kinds` get a minimum prior probability.
        """
        result = select_best_result(self.router.predict_probabilities(photo.image), measure_as, hinted_kinds)
        return result or build_unknown_kind_result(
            photo.header.width, photo.header.height, {"router": self.router.version}
        )

    def _create_instance(self, import_path: str, settings: ModelSettings) -> Any:
        """Construct the class at `import_path` with `settings`, and add the elapsed time to `loading_seconds`."""
        started = time.perf_counter()
        instance = resolve_name(import_path)(settings)
        self.loading_seconds += time.perf_counter() - started
        return instance
